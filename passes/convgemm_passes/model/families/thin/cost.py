"""Estimates a thin kernel's time, in cycles. The constants are fitted to timings on an H100."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...contraction import volume
from ...schedule import Plan
from ...size import ceil_div
from ...types import BYTES
from .block import DIRECT, SHARED
from .geometry import AHEAD, WARP, Geometry

K = dict(
    launch=2600,
    sum=2200,
    split=12,
    partial=1.2,
    latency=700,
    barrier=60,
    serial=2.5,
    issue=1.15,
    lsu=1.1,
    matrix=0.8,
    half=0.55,
    cache=1.0,
    line=24,
    copy=5,
    drain=8,
    load=2.5,
    tile=40,
    dram=1.03,
    sharp=3.0,
    sharp2=4.0,
    setup=120,
    table=4,
    hidden=0.35,
    stream=1.0,
    store=1.0,
    narrow=0.05,
)


@dataclass
class _Work:
    """What a warp does, on average."""

    instructions: Any = 0
    wavefronts: Any = 0  # of shared memory and the first cache
    matrix: Any = 0  # cycles of the unit's matrix hardware
    traffic: Any = 0  # bytes to and from the second cache, of the whole workgroup
    waits: Any = 0  # cycles


def cycles(plan: Plan) -> float:
    schedule = plan.schedule
    return float(estimate(Geometry.of(plan), schedule.shares * schedule.splits))


def estimate(geometry: Geometry, shares: Any) -> Any:
    """`shares` workgroups hold each slice of the filter, and share its tiles."""
    chip, roles = geometry.target.chip, geometry.roles
    once, each = _Work(K["setup"]), _Work(K["tile"])
    (_multiply_packed if geometry.packed else _multiply)(geometry, once, each)
    for side in (0, 1):
        _fetch(geometry, side, once if side == geometry.block.held else each)
    _finish(geometry, once if roles.sums_pixels else each)

    warps, steps = ceil_div(geometry.threads, WARP), ceil_div(geometry.typical_tiles, shares)
    resident = ceil_div(geometry.slices * shares, chip.units)

    def busy(work: _Work) -> Any:
        return _overlapped(
            K["sharp"],
            warps * work.instructions * K["issue"] * WARP / chip.fma_lanes,
            warps * work.wavefronts * K["lsu"],
            warps * work.matrix,
            work.traffic * K["cache"] / chip.cache_bytes,
        )

    def alone(work: _Work) -> Any:
        return work.waits + K["serial"] * work.instructions

    rounds = ceil_div(resident, np.maximum(geometry.occupancy, 1))
    together = resident / rounds
    start, step = (
        _overlapped(K["sharp"], together * busy(x), alone(x) + K["stream"] * busy(x))
        for x in (once, each)
    )
    streaming = roles.problem.touched_bytes / (chip.dram_bytes * chip.units) * K["dram"]
    line = geometry.tiles[0].counts[-1] * BYTES[roles.image.dtype]
    streaming = streaming * (1 + K["narrow"] * 64 / np.maximum(line, 16) * (geometry.slices > 1))
    total = (
        K["launch"]
        + start
        + _overlapped(K["sharp2"], rounds * (start + steps * step) - start, streaming)
    )
    if roles.sums_pixels:
        problem = roles.problem
        partial = 4 * shares * volume(problem.batch + problem.m + problem.n)
        traffic = K["partial"] * partial / (chip.dram_bytes * chip.units)
        total = total + (shares > 1) * (K["sum"] + K["split"] * shares + traffic)
    return total


def _overlapped(sharpness: float, *times: Any) -> Any:
    return sum(np.power(1.0 * time, sharpness) for time in times) ** (1 / sharpness)


def _multiply(geometry: Geometry, once: _Work, each: _Work) -> None:
    block = geometry.block
    each.instructions += len(block.products[0][0])
    if geometry.roles.sums_pixels:  # A block that overhangs the image masks its products.
        roles = geometry.roles
        whole = all(
            roles.extents[i] % (block.sides[i] * roles.spacing[i]) == 0 for i in roles.pixels
        )
        each.instructions += len(block.products[0][0]) * 0.5 * (not whole)
    for side, work in enumerate((each, once if block.held == 1 else each)):
        runs, shared = block.runs[side], block.copies[side] == SHARED
        loads, dtype = (
            len(runs.starts),
            block.tile_type(side) if shared else block.roles.image.dtype,
        )
        work.instructions += loads * (
            (1 if shared else K["load"]) + runs.length * (BYTES[dtype] < 4)
        )
        if shared:
            work.wavefronts += loads * max(geometry.run_registers(side) * 0.75, 1)
        else:
            work.wavefronts += loads * _lines(geometry, side)
            batches = math.ceil(loads * geometry.run_registers(side) / AHEAD[DIRECT])
            work.waits = np.maximum(work.waits, K["latency"] * batches)


def _multiply_packed(geometry: Geometry, once: _Work, each: _Work) -> None:
    block, sums_pixels = geometry.block, geometry.roles.sums_pixels
    tables, instructions = block.matrix
    halves = 0 if sums_pixels else sum(len(x.images) == 1 for x in instructions)
    each.matrix += K["matrix"] * (len(instructions) - halves) + K["half"] * halves
    each.instructions += len(instructions)
    for side in (0, 1) if sums_pixels else (0,):
        alignment, runs = block.footprints[side].alignment, len(block.runs[side].starts)
        loads = 2 if alignment > 1 and not sums_pixels else 4
        each.instructions += runs * (0.6 if alignment == 8 else loads * 1.25)
        each.wavefronts += runs * (2 if alignment == 8 else loads * 1.2)
    held = 4 * len(block.fragments) if sums_pixels else 2 * len(tables)
    once.instructions += K["table"] * held
    once.wavefronts += held


def _fetch(geometry: Geometry, side: int, work: _Work) -> None:
    tile = geometry.tiles[side]
    work.traffic += _traffic(tile.counts, tile.footprint.access.dtype, geometry, side)
    if geometry.block.copies[side] == SHARED:
        passes, width = geometry.copy_passes(side), BYTES[tile.dtype] * geometry.copy_vector(side)
        by_threads = np.logical_not(geometry.is_asynchronous(side))
        work.instructions += passes * K["copy"] * (1 + 0.5 * by_threads)
        work.wavefronts += passes * np.maximum(width / 4, 2)
        exposed = K["hidden"] ** (geometry.stages - 1) if side != geometry.block.held else 1
        work.waits = np.maximum(work.waits, K["latency"] * exposed + K["barrier"])


def _finish(geometry: Geometry, work: _Work) -> None:
    block, problem, staged = geometry.block, geometry.roles.problem, geometry.stages_result
    runs, steps = block.runs[2], len(problem.epilogue.steps)
    width = BYTES[block.staged_type]
    if not geometry.packed:
        count, size = len(runs.starts), runs.length
        direct = count * (K["load"] + size * (0.5 + steps / 2))
        work.instructions += np.where(staged, count, direct)
        work.wavefronts += count * np.where(staged, size, _lines(geometry, 2) * K["store"])
    elif not geometry.roles.sums_pixels:
        work.instructions += 6 * len(runs.starts)
        work.wavefronts += width * len(runs.starts)
    passes, vector = geometry.drain_passes * staged, geometry.drain_vector
    adding = (geometry.parts - 1) * (vector + 1) + vector * (steps - (width == 2)) / 2
    work.instructions += passes * (K["drain"] + adding)
    work.wavefronts += passes * (geometry.parts + K["store"]) * np.maximum(vector * width / 4, 1)
    work.waits = work.waits + 2 * K["barrier"] * staged
    box = [geometry.box[i] for i in geometry.roles.order(problem.out)]
    work.traffic += _traffic(box, problem.out.dtype, geometry, 2)


def _traffic(counts: list[Any], dtype: str, geometry: Geometry, side: int) -> Any:
    """Lines cost whole sectors, and a request each. Padding costs nothing."""
    access = (geometry.roles.image, geometry.roles.other, geometry.roles.problem.out)[side]
    spans = geometry.block.footprints[side].spans
    extents = (
        [x.axis.extent for x in spans]
        if side < 2
        else [geometry.roles.dims[i].extent for i in geometry.roles.order(access)]
    )
    size, line, whole = 1, BYTES[dtype], True
    for count, extent in zip(counts[::-1], extents[::-1], strict=True):
        real = np.minimum(count, extent) if isinstance(extent, int) else count
        size, line = size * real, line * np.where(whole, real, 1)
        whole = whole & (real == extent if isinstance(extent, int) else False)
    return size * BYTES[dtype] / line * (ceil_div(line, 32) * 32 + K["line"])


def _lines(geometry: Geometry, side: int) -> Any:
    """How many lines of the cache one access of a warp touches."""
    roles = geometry.roles
    access = (roles.image, roles.other, roles.problem.out)[side]
    lanes, lines = 1, 1
    span = geometry.block.runs[side].length * BYTES[access.dtype]
    for i in reversed(geometry.order):
        count = np.minimum(geometry.workers[i], WARP / lanes)
        stride = access.pitch(roles.dims[i]) * geometry.block.sides[i] * roles.spacing[i]
        if stride < 128:
            span = span + stride * (count - 1)
        else:
            lines = lines * count
        lanes = lanes * count
    return lines * np.maximum(span / 128, 1)
