"""Estimates a thin kernel's time, in cycles. The constants are fitted to timings on an H100."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...contraction import volume
from ...schedule import Plan
from ...size import ceil_div, divides
from ...types import BYTES
from ..overlap import overlapped
from .block import DIRECT, SHARED
from .geometry import AHEAD, Geometry

K = {
    "alone": 0.738,
    "warm": 0.692,
    "alone2": 0.209,
    "sector": 0.625,
    "conflict": 1.06,
    "launch": 2000.0,
    "sum": 2560.0,
    "split": 15.5,
    "partial": 1.21,
    "latency": 402.0,
    "barrier": 73.8,
    "serial": 0.351,
    "issue": 0.59,
    "lsu": 0.376,
    "matrix": 1.32,
    "half": 0.802,
    "cache": 0.65,
    "request": 1.6,
    "copy": 14.2,
    "drain": 12.7,
    "load": 0.103,
    "tile": 119.0,
    "dram": 0.886,
    "sharp": 0.409,
    "sharp2": 1.28,
    "setup": 296.0,
    "table": 9.13,
    "hidden": 0.349,
    "store": 3.34,
    "narrow": 0.0133,
    "hot": 3.48,
    "cold": 0.287,
    "code": 0.211,
    "convoy": 0.119,
    "mma": 0.689,
    "ragged": 0.253,
    "masked": 0.0491,
    "partsum": 0.972,
}


@dataclass
class _Work:
    """What a warp does."""

    instructions: Any = 0
    wavefronts: Any = 0  # of shared memory and the first cache
    matrix: Any = 0  # cycles of the unit's matrix hardware
    traffic: Any = 0  # bytes to and from the second cache
    waits: Any = 0  # cycles


def cycles(plan: Plan) -> float:
    schedule = plan.schedule
    return float(estimate(Geometry.of(plan), schedule.shares * schedule.splits))


def estimate(geometry: Geometry, shares: Any) -> Any:
    """`shares` workgroups hold each slice of the filter, and share its tiles."""
    chip, roles, held = geometry.target.chip, geometry.roles, geometry.block.held
    once, each = _Work(K["setup"]), _Work(K["tile"])
    (_multiply_packed if geometry.packed else _multiply)(geometry, once, each)
    for side in (0, 1):
        _fetch(geometry, side, once if side == held else each)
    _finish(geometry, once if roles.sums_pixels else each)

    steps = ceil_div(geometry.typical_tiles, shares)
    resident = ceil_div(geometry.slices * shares, chip.units)
    rounds = ceil_div(resident, np.maximum(geometry.occupancy, 1))
    start, step = (_duration(geometry, work, resident / rounds) for work in (once, each))
    # Code is fetched as it first runs, and a long loop's again and again.
    start = start + K["cold"] * each.instructions
    step = step * (1 + K["code"] * each.instructions / 2048)
    busy = rounds * (start + steps * step) - start
    total = (
        K["launch"]
        + start
        + overlapped(
            1 + K["sharp2"] / (1 + K["alone2"] * (rounds / resident) ** 2),
            busy,
            _streaming(geometry),
        )
    )
    if not roles.sums_pixels:  # The cache serves the readers of a filter's line one by one.
        return total + K["hot"] * shares / rounds
    problem = roles.problem
    partial = 4 * shares * volume(problem.batch + problem.m + problem.n)
    traffic = K["partial"] * partial / (chip.dram_bytes * chip.units)
    return total + (shares > 1) * (K["sum"] + K["split"] * shares + traffic)


def _duration(geometry: Geometry, work: _Work, workgroups: Any) -> Any:
    """Of some work that this many workgroups of a compute unit do side by side."""
    chip, warps = geometry.target.chip, workgroups * geometry.subgroups
    schedulers = ceil_div(warps, 4) * 4  # Each of a unit's four has whole warps.
    return overlapped(
        1 + K["sharp"] / (1 + K["alone"] / workgroups**2),
        schedulers * work.instructions * K["issue"] * geometry.target.subgroup / chip.fma_lanes,
        schedulers * work.matrix,
        warps * work.wavefronts * K["lsu"],
        warps * work.traffic * K["cache"] / chip.cache_bytes,
        work.waits + K["serial"] * work.instructions + K["mma"] * work.matrix,
    )


def _streaming(geometry: Geometry) -> Any:
    """Memory is slower for short pieces of a line, and for loads that come in bursts."""
    chip, roles = geometry.target.chip, geometry.roles
    line = geometry.tiles[0].counts[-1] * BYTES[roles.image.dtype]
    narrow = K["narrow"] * 64 / np.maximum(line, 16) * (geometry.slices > 1)
    bursts = K["convoy"] * (geometry.stages == 1 and geometry.block.copies[0] == SHARED)
    least = roles.problem.touched_bytes / (chip.dram_bytes * chip.units)
    if roles.problem.touched_bytes < chip.cache_size:
        least *= K["warm"]
    return least * (K["dram"] + narrow + bursts)


def _multiply(geometry: Geometry, once: _Work, each: _Work) -> None:
    block, roles = geometry.block, geometry.roles
    steps = ((block.sides[i] * roles.spacing[i], roles.dims[i].extent) for i in roles.pixels)
    masked = roles.sums_pixels and not all(divides(*step) for step in steps)
    each.instructions += len(block.products[0][0]) * (1 + K["masked"] * masked)
    for side, work in enumerate((each, once if block.held == 1 else each)):
        runs, words = block.runs[side], geometry.run_registers(side)
        loads, conversions = (
            len(runs.starts),
            runs.length
            * (words < runs.length or (runs.length == 1 and BYTES[roles.image.dtype] < 4)),
        )
        if block.copies[side] == SHARED:
            work.instructions += loads * (1 + conversions)
            work.wavefronts += loads * words * (1 + K["conflict"] * _conflicts(geometry, side))
        else:
            work.instructions += loads * (K["load"] + conversions)
            work.wavefronts += loads * _lines(geometry, side) * K["request"]
            batches = math.ceil(loads * words / AHEAD[DIRECT])
            work.waits = np.maximum(work.waits, K["latency"] * batches)


def _multiply_packed(geometry: Geometry, once: _Work, each: _Work) -> None:
    block, sums_pixels = geometry.block, geometry.roles.sums_pixels
    tables, instructions = block.matrix
    halves = 0 if sums_pixels else block.half_instructions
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
    extents = [span.axis.extent for span in tile.footprint.spans]
    requests, size = _requests(geometry, tile.counts, extents, tile.footprint.access.dtype)
    work.traffic += size
    if geometry.block.copies[side] == SHARED:
        passes, width = geometry.copy_passes(side), BYTES[tile.dtype] * geometry.copy_vector(side)
        by_threads = np.logical_not(geometry.is_asynchronous(side))
        work.instructions += passes * K["copy"] * (1 + 0.5 * by_threads)
        work.wavefronts += passes * np.maximum(width / 4, 2) + requests * K["request"]
        exposed = K["hidden"] ** (geometry.stages - 1) if side != geometry.block.held else 1
        work.waits = np.maximum(work.waits, K["latency"] * exposed + K["barrier"])


def _finish(geometry: Geometry, work: _Work) -> None:
    block, roles, staged = geometry.block, geometry.roles, geometry.stages_result
    runs, steps = block.runs[2], len(roles.problem.epilogue.steps)
    count, width = len(runs.starts), BYTES[block.staged_type]
    if not geometry.packed:
        direct = K["load"] + runs.length * (0.5 + steps / 2)
        work.instructions += count * np.where(staged, 1, direct)
        work.wavefronts += count * np.where(staged, runs.length, _lines(geometry, 2) * K["store"])
        work.traffic += count * np.where(staged, 0, K["sector"] * 32 * _lines(geometry, 2, 32))
    elif not roles.sums_pixels:
        paired = (
            roles.order(roles.problem.out)[-1] in roles.columns
            or block.sides[roles.pixels[-1]] >= 8
        )
        work.instructions += (6 if paired else 10) * count
        work.wavefronts += (width if paired else 6) * count
    dims = roles.order(roles.problem.out)
    box, extents = [geometry.box[i] for i in dims], [roles.dims[i].extent for i in dims]
    requests, size = _requests(geometry, box, extents, roles.problem.out.dtype)
    passes, vector = geometry.drain_passes * staged, geometry.drain_vector
    adding = (
        K["partsum"] * (geometry.parts - 1) * (vector + 1) + vector * (steps - (width == 2)) / 2
    )
    work.instructions += passes * (K["drain"] + adding)
    work.wavefronts += passes * geometry.parts * np.maximum(vector * width / 4, 1)
    work.wavefronts += np.maximum(requests, passes) * staged * K["store"]
    work.waits = work.waits + 2 * K["barrier"] * staged
    work.traffic += size


def _requests(geometry: Geometry, box: list[Any], extents: list[Any], dtype: str) -> Any:
    """A warp's share of the lines of the cache that a box touches, and of its whole sectors."""
    size, line, whole = BYTES[dtype], BYTES[dtype], True
    for side, extent in zip(box[::-1], extents[::-1], strict=True):
        real = np.minimum(side, extent) if isinstance(extent, int) else side
        size, line = size * real, line * np.where(whole, real, 1)
        whole = whole & (real == extent if isinstance(extent, int) else False)
    lines = size / line / geometry.subgroups
    line = ceil_div(line, 32) * 32 * (1 + K["ragged"] * (line % 32 != 0) * (line < 128))
    return lines * np.maximum(line / 128, 1), lines * line


def _conflicts(geometry: Geometry, side: int) -> Any:
    """Lanes that are spread along a line of a shared tile meet in banks, whatever its padding."""
    tile, fastest = geometry.tiles[side], geometry.order[-1]
    step = tile.footprint.spans[-1].moves[fastest] * BYTES[tile.dtype]
    ways = math.gcd(step, 128) / (4 * geometry.run_registers(side)) if step else 1
    return max(ways - 1, 0) * (geometry.workers[fastest] > 4)


def _lines(geometry: Geometry, side: int, size: int = 128) -> Any:
    """How many lines of the cache one access of a warp touches."""
    roles = geometry.roles
    access = (roles.image, roles.other, roles.problem.out)[side]
    lanes, lines = 1, 1
    span = geometry.block.runs[side].length * BYTES[access.dtype]
    for i in reversed(geometry.order):
        count = np.minimum(geometry.workers[i], geometry.target.subgroup / lanes)
        stride = access.pitch(roles.dims[i]) * geometry.block.sides[i] * roles.spacing[i]
        if stride < size:
            span = span + stride * (count - 1)
        else:
            lines = lines * count
        lanes = lanes * count
    return lines * np.maximum(span / size, 1)
