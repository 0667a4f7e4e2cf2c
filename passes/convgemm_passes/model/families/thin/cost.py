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

# In cycles.
_LAUNCH, _LOAD_LATENCY, _BARRIER = 2100, 370, 75
_SUM_KERNEL, _PER_SPLIT, _PER_READER = 2600, 14, 3.5
_SECOND_POOLING, _JOINED_PART, _HEAD_WAIT, _HEAD_CHANNEL_WAIT = 5500, 8, 270, 7.5
_MMA, _HALF_MMA = 1.3, 0.8  # of a unit's matrix hardware
# In instructions, each of which takes `_ISSUE` of its slot, and `_DELAY` cycles of its warp.
_SETUP, _TILE, _COPY, _DRAIN, _TABLE = 280, 110, 14, 14.5, 8.6
_JOIN, _HEAD_ROW, _HEAD_TURN, _HEAD_CHANNEL, _HEAD_STEP = 20, 12, 36, 1.5, 6
_ISSUE, _DELAY = 0.59, 0.275
# In wavefronts, each of which takes `_WAVEFRONT` cycles: a line that is loaded, and one stored.
_LOADED_LINE, _STORED_LINE, _WAVEFRONT = 1.6, 3.2, 0.35


@dataclass
class _Work:
    """What a warp does."""

    instructions: Any = 0.0
    wavefronts: Any = 0.0  # of shared memory and the first cache
    matrix: Any = 0.0  # cycles of the unit's matrix hardware
    traffic: Any = 0.0  # bytes to and from the second cache
    waits: Any = 0.0  # cycles


def cycles(plan: Plan) -> float:
    schedule = plan.schedule
    return float(estimate(Geometry.of(plan), schedule.shares * schedule.splits))


def estimate(geometry: Geometry, shares: Any) -> Any:
    """`shares` workgroups hold each slice of the filter, and share its tiles."""
    chip, roles, held = geometry.target.chip, geometry.roles, geometry.block.held
    once, each = _Work(float(_SETUP)), _Work(float(_TILE))
    (_multiply_packed if geometry.packed else _multiply)(geometry, once, each)
    (_compute_image if geometry.head else _fetch)(geometry, 0, each)
    _fetch(geometry, 1, once if held == 1 else each)
    if geometry.head and geometry.head.uses_matrices:
        once.waits = once.waits + 3 * geometry.head.preloading(geometry.threads)
        once.traffic += geometry.head.bytes(0) / geometry.subgroups
    _finish(geometry, once if roles.sums_pixels else each)
    if geometry.tail:
        turns, instructions, wavefronts = geometry.tail.work(geometry.pixels, geometry.subgroups)
        each.instructions += turns * instructions
        each.wavefronts += turns * wavefronts
        each.waits = each.waits + 2 * _BARRIER + turns * geometry.tail.latency
        once.waits = once.waits + geometry.tail.preloading(geometry.threads)
        once.traffic += geometry.tail.bytes(0) / geometry.subgroups

    if geometry.pooling and geometry.pooling.outlet.is_global:
        joining = geometry.pooling.entries * geometry.pooling.parts / geometry.threads
        each.instructions += _JOIN + 3 * joining
        each.waits = each.waits + _BARRIER + _JOINED_PART * geometry.pooling.parts
    steps = ceil_div(geometry.typical_tiles, shares)
    resident = ceil_div(geometry.slices * shares, chip.units)
    rounds = ceil_div(resident, np.maximum(geometry.occupancy, 1))
    start, step = (_duration(geometry, work, resident / rounds) for work in (once, each))
    # Code is fetched as it first runs, and a long loop's again and again.
    start = start + 0.3 * each.instructions
    step = step * (1 + 0.2 * each.instructions / 2048)
    busy = rounds * (start + steps * step) - start
    sharpness = 1 + 1.3 / (1 + 0.17 * (rounds / resident) ** 2)
    total = _LAUNCH + start + overlapped(sharpness, busy, _streaming(geometry))
    if geometry.pooling:
        total = total + (geometry.pooling.tiles > 1) * _SECOND_POOLING
    if not roles.sums_pixels:  # The cache serves the readers of a filter's line one by one.
        return total + _PER_READER * shares / rounds
    problem = roles.problem
    partial = 4 * shares * volume(problem.batch + problem.m + problem.n)
    traffic = 1.2 * partial / (chip.dram_bytes * chip.units)
    return total + (shares > 1) * (_SUM_KERNEL + _PER_SPLIT * shares + traffic)


def _duration(geometry: Geometry, work: _Work, workgroups: Any) -> Any:
    """Of some work that this many workgroups of a compute unit do side by side."""
    chip, warps = geometry.target.chip, workgroups * geometry.subgroups
    schedulers = ceil_div(warps, 4) * 4  # Each of a unit's four has whole warps.
    return overlapped(
        1 + 0.36 / (1 + 0.9 / workgroups**2),  # One workgroup's phases overlap least.
        schedulers * work.instructions * _ISSUE * geometry.target.subgroup / chip.fma_lanes,
        schedulers * work.matrix,
        warps * work.wavefronts * _WAVEFRONT,
        warps * work.traffic * 0.65 / chip.cache_bytes,
        work.waits + _DELAY * work.instructions + 0.6 * work.matrix,
    )


def _streaming(geometry: Geometry) -> Any:
    """Memory is slower for short pieces of a line, and for loads that come in bursts."""
    chip, roles = geometry.target.chip, geometry.roles
    line = geometry.tiles[0].counts[-1] * BYTES[roles.image.dtype]
    narrow = 0.014 * 64 / np.maximum(line, 16) * (geometry.slices > 1)
    bursts = 0.12 * (geometry.stages == 1 and geometry.block.copies[0] == SHARED)
    least = roles.problem.touched_bytes / (chip.dram_bytes * chip.units)
    if roles.problem.touched_bytes < chip.cache_size:
        least *= 0.69
    return least * (0.88 + narrow + bursts)


def _multiply(geometry: Geometry, once: _Work, each: _Work) -> None:
    block, roles = geometry.block, geometry.roles
    steps = ((block.sides[i] * roles.spacing[i], roles.dims[i].extent) for i in roles.pixels)
    masked = roles.sums_pixels and not all(divides(*step) for step in steps)
    each.instructions += len(block.products[0][0]) * (1 + 0.06 * masked)
    for side, work in enumerate((each, once if block.held == 1 else each)):
        runs, words = block.runs[side], geometry.run_registers(side)
        loads, conversions = len(runs.starts), runs.length * (BYTES[roles.image.dtype] < 4)
        if block.copies[side] == SHARED:
            work.instructions += loads * (1 + conversions)
            work.wavefronts += loads * words * (1 + _conflicts(geometry, side))
        else:
            work.instructions += loads * conversions
            work.wavefronts += loads * _lines(geometry, side) * _LOADED_LINE
            batches = math.ceil(loads * words / AHEAD[DIRECT])
            work.waits = np.maximum(work.waits, _LOAD_LATENCY * batches)


def _multiply_packed(geometry: Geometry, once: _Work, each: _Work) -> None:
    block, sums_pixels = geometry.block, geometry.roles.sums_pixels
    tables, instructions = block.packing.tables, block.packing.count
    halves = 0 if sums_pixels else block.packing.half_instructions
    each.matrix += _MMA * (instructions - halves) + _HALF_MMA * halves
    each.instructions += instructions
    for side in (0, 1) if sums_pixels else (0,):
        alignment, runs = block.footprints[side].alignment, len(block.runs[side].starts)
        loads = 2 if alignment > 1 and not sums_pixels else 4
        each.instructions += runs * (0.6 if alignment == 8 else loads * 1.25)
        each.wavefronts += runs * (2 if alignment == 8 else loads * 1.2)
    held = 4 * len(block.packing.fragments) if sums_pixels else 2 * len(tables)
    once.instructions += _TABLE * held
    once.wavefronts += held


def _fetch(geometry: Geometry, side: int, work: _Work) -> None:
    tile = geometry.tiles[side]
    extents = [span.axis.extent for span in tile.footprint.spans]
    requests, size = _requests(geometry, tile.counts, extents, tile.footprint.access.dtype)
    work.traffic += size
    if geometry.block.copies[side] == SHARED:
        passes, width = geometry.copy_passes(side), BYTES[tile.dtype] * geometry.copy_vector(side)
        by_threads = np.logical_not(geometry.is_asynchronous(side))
        work.instructions += passes * _COPY * (1 + 0.5 * by_threads)
        work.wavefronts += passes * np.maximum(width / 4, 2) + requests * _LOADED_LINE
        exposed = 0.33 ** (geometry.stages - 1) if side != geometry.block.held else 1
        work.waits = np.maximum(work.waits, _LOAD_LATENCY * exposed + _BARRIER)


def _compute_image(geometry: Geometry, side: int, work: _Work) -> None:
    """A head's own image is copied a tile ahead. Its products wait for a barrier."""
    head, rows, warps = geometry.head, geometry.head_rows, geometry.subgroups
    assert head
    size = rows * head.channels * BYTES[head.problem.a.dtype] / warps
    work.traffic += size
    if not head.uses_matrices:  # Each thread reads both factors from memory.
        turns, instructions, wavefronts = head.work(rows, warps)
        work.instructions += turns * instructions * 2
        work.wavefronts += turns * wavefronts * 2
        work.waits = work.waits + _BARRIER + turns * head.latency
        return
    blocks, across = ceil_div(ceil_div(rows, 16), warps), ceil_div(head.filters, head.columns)
    each = _HEAD_TURN + _HEAD_CHANNEL * head.channels + _HEAD_STEP * head.problem.finishing_steps
    work.instructions += blocks * (_HEAD_ROW + across * each) + size / 512 * _COPY
    work.wavefronts += blocks * across * (0.75 * head.channels + 16) + size / 64
    work.waits = (
        work.waits
        + 2 * _BARRIER
        + blocks * across * (_HEAD_WAIT + _HEAD_CHANNEL_WAIT * head.channels)
    )


def _finish(geometry: Geometry, work: _Work) -> None:
    block, roles, staged = geometry.block, geometry.roles, geometry.stages_result
    runs, steps = block.runs[2], roles.problem.finishing_steps
    count, width = len(runs.starts), BYTES[block.staged_type]
    if geometry.tail:  # The results go no further than shared memory.
        work.instructions += count * runs.length * (0.5 + steps / 2) * geometry.parts
        work.wavefronts += count * runs.length * geometry.parts
        return
    if not geometry.packed:
        direct = runs.length * (0.5 + steps / 2)
        work.instructions += count * np.where(staged, 1, direct)
        work.wavefronts += count * np.where(staged, runs.length, _lines(geometry, 2) * _STORED_LINE)
        work.traffic += count * np.where(staged, 0, 0.7 * 32 * _lines(geometry, 2, 32))
    elif not roles.sums_pixels:
        paired = (
            roles.order(roles.problem.out)[-1] in roles.columns
            or block.sides[roles.pixels[-1]] >= 8
        )
        work.instructions += (6 if paired else 10) * count
        work.wavefronts += (width if paired else 6) * count
    dims = roles.order(roles.problem.out)
    box, extents = [geometry.box[i] for i in dims], [roles.dims[i].extent for i in dims]
    passes, vector = geometry.drain_passes * staged, geometry.drain_vector
    stores = passes
    if geometry.pooling and any(roles.overlaps):
        box, stores = list(map(geometry.pooling.windows, dims)), passes / geometry.pooling.volume
    requests, size = _requests(geometry, box, extents, roles.problem.out.dtype)
    adding = (geometry.parts - 1) * (vector + 1) + vector * (steps - (width == 2)) / 2
    work.instructions += stores * _DRAIN + passes * adding
    work.wavefronts += passes * geometry.parts * np.maximum(vector * width / 4, 1)
    work.wavefronts += np.maximum(requests, stores) * staged * _STORED_LINE
    work.waits = work.waits + 2 * _BARRIER * staged
    work.traffic += size


def _requests(geometry: Geometry, box: list[Any], extents: list[Any], dtype: str) -> Any:
    """A warp's share of the lines of the cache that a box touches, and of its whole sectors."""
    size: Any = BYTES[dtype]
    line, whole = size, True
    for side, extent in zip(box[::-1], extents[::-1], strict=True):
        real = np.minimum(side, extent) if isinstance(extent, int) else side
        size, line = size * real, line * np.where(whole, real, 1)
        whole = whole & (real == extent if isinstance(extent, int) else False)
    lines = size / line / geometry.subgroups
    line = ceil_div(line, 32) * 32 * (1 + 0.25 * (line % 32 != 0) * (line < 128))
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
    lanes: Any = 1
    lines: Any = 1
    span: Any = geometry.block.runs[side].length * BYTES[access.dtype]
    for i in reversed(geometry.order):
        count = np.minimum(geometry.workers[i], geometry.target.subgroup / lanes)
        stride = access.pitch(roles.dims[i]) * geometry.block.sides[i] * roles.spacing[i]
        if stride < size:
            span = span + stride * (count - 1)
        else:
            lines = lines * count
        lanes = lanes * count
    return lines * np.maximum(span / size, 1)
