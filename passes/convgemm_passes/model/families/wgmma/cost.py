"""Estimates a wgmma kernel's time, in cycles. The constants are fitted to timings on an H100."""

from ...caching import LINE_BYTES
from ...pointwise import PointwiseTiles
from ...schedule import Plan, split_cycles
from ...size import ceil_div, typical
from ...types import BYTES
from ..overlap import overlapped
from .geometry import (
    SLAB,
    STRIP,
    WARPGROUP,
    element_bytes,
    gather,
    halo_in_use,
    held_residual_bytes,
    is_asynchronous,
    is_cached,
    lines_and_length,
    live_depths,
    residuals,
    run_length,
    staged_type,
    streamed,
    transposed,
    workgroups,
)

_LAUNCH, _TENSOR_MAP, _TILE, _STEP, _NARROW = 2500, 2300, 150, 27, 21
_STAGE_LATENCY, _LOAD_LATENCY = 990, 500
_TMA_BOX, _TMA_CLIPPED_LINE, _TMA_PADDING_LINE = 45, 2.3, 5.3
_GATHER, _GATHER_LOAD, _COMPUTED_LOAD, _CACHED_LOAD = 34, 25, 77, 20
_STAGED_BYTE, _RUN, _AWAITED = 5.5, 9.6, 6.9  # for each sum that a thread finishes
CLUSTER_CYCLES, _JOINED_SUM, _SECOND_LAUNCH = 650, 0.42, 230
# What the cache moves for a byte and for a line that TMA copies.
_TMA_BYTE, _TMA_LINE_BYTES = 1.3, 26

# Factors.
_FEW_STAGES, _HALO, _THREE, _KEPT, _PARTS = 0.55, 0.93, 1.04, 0.5, 0.75
_FROM_MEMORY, _FROM_CACHE, _CUT_LINES, _STRADDLING = 0.78, 0.42, 1.12, 2.2
_SHARED, _UNSHARED = 0.34, 0.11  # of the cache's time
_SHARP_STEP, _SHARP_TURNS, _SHARP_MEMORY = 3.8, 3.6, 2.7
# The share of a gather's issue time that the products lose too.
_INTERFERENCE = 0.45


def cycles(plan: Plan) -> float:
    schedule, tiles = plan.schedule, typical(plan.tiles)
    rows, columns, _ = schedule.tile
    instructions = rows // SLAB * len(live_depths(plan))
    # A narrow instruction waits on shared memory.
    products = instructions * max(columns / 2, _NARROW + columns / 4)
    engine, threads, cache = _copy_cycles(plan, streamed(plan))
    step = overlapped(
        _SHARP_STEP,
        products + _STEP + _INTERFERENCE * threads,
        engine,
        threads,
        cache * min(tiles / plan.target.chip.units, 1),
        _STAGE_LATENCY / (schedule.stages - 1),
    )
    if halo_in_use(plan, 0):  # Its stages are long, and a late one idles the tensor cores.
        step *= _HALO + _FEW_STAGES / (schedule.stages - 1) ** 2
    work = plan.kernel_problem.finishing_steps + _STAGED_BYTE * BYTES[staged_type(plan)]
    work += _RUN / run_length(plan) + _AWAITED * (
        len(residuals(plan)) - bool(held_residual_bytes(plan))
    )
    drain = rows * ceil_div(columns, STRIP) * STRIP * work / (WARPGROUP * schedule.workers[0])
    if plan.problem.tail:
        tail = PointwiseTiles(plan.problem.tail, plan.target)
        turns, instructions, _ = tail.work(rows, 4 * schedule.workers[0])
        drain += turns * (instructions + tail.latency)
    drain /= schedule.splits if schedule.clustered else 1
    loop, waves = plan.mean_steps * step + _TILE, ceil_div(tiles, workgroups(plan))
    later = (
        loop + drain if schedule.teams == 1 else overlapped(_SHARP_TURNS, loop, (loop + drain) / 2)
    )
    start: float = _LAUNCH + _TENSOR_MAP * (schedule.copies != ("gather", "gather"))
    if schedule.resident:
        start += plan.steps * max(_copy_cycles(plan, (1,))) * _KEPT
    busy = overlapped(_SHARP_MEMORY, loop + drain + (waves - 1) * later, _memory_cycles(plan))
    return float(start + busy + _joining_cycles(plan)) * (_THREE if schedule.workers[0] == 3 else 1)


def _memory_cycles(plan: Plan) -> float:
    """It is slower where tiles cut a tensor's lines in the middle of the cache's."""

    def is_cut(side: int) -> bool:
        rows = plan.tilings[side]
        extent = typical(rows.dims[-1].extent)
        return (
            transposed(plan, side)
            and rows.size < extent
            and extent * element_bytes(plan) % LINE_BYTES > 0
        )

    fits = plan.problem.touched_bytes < plan.target.chip.cache_size
    return (
        (_FROM_CACHE if fits else _FROM_MEMORY)
        * plan.dram_cycles
        * (_CUT_LINES if is_cut(0) or is_cut(1) else 1)
    )


def _joining_cycles(plan: Plan) -> float:
    """What it takes to add up the parts of a split sum."""
    (rows, columns, _), splits = plan.schedule.tile, plan.schedule.splits
    if plan.schedule.clustered:
        return CLUSTER_CYCLES + _JOINED_SUM * rows * columns
    return _PARTS * split_cycles(plan.problem, plan.target, splits) + _SECOND_LAUNCH * (splits > 1)


def _copy_cycles(plan: Plan, sides: tuple[int, ...]) -> tuple[float, float, float]:
    """What one step's copies cost the copy engine, the producer's threads and the L2 cache."""
    engine = threads = cache = 0.0
    for side in sides:
        rows, k = plan.tilings[side], plan.tilings[2]
        outer, inner = lines_and_length(plan, side)
        extent, length = typical(inner.dims[-1].extent), inner.box[-1]
        lines = ceil_div(extent, length)
        size = rows.size * k.size * element_bytes(plan) * extent / (lines * length)
        if extent * element_bytes(plan) % LINE_BYTES:
            size *= _STRADDLING
        if plan.schedule.copies[side] != "gather":
            halo = halo_in_use(plan, side)
            share = halo.pitch / (halo.width * halo.taps) if halo else 1
            line = _TMA_CLIPPED_LINE * bool(extent % length) / lines
            line += _TMA_PADDING_LINE * plan.problem.padded_shares[side]
            engine += share * rows.per_tile * k.per_tile * (_TMA_BOX + outer.box_volume * line)
            size *= share * (_TMA_BYTE + _TMA_LINE_BYTES / (length * element_bytes(plan)))
        else:
            copy = gather(plan, side)
            each = _COMPUTED_LOAD if copy.shifted or plan.problem.is_fed(side) else _GATHER_LOAD
            threads += _GATHER + (each + _CACHED_LOAD * is_cached(plan, side)) * copy.loads
            threads += _LOAD_LATENCY * (not is_asynchronous(plan, side))
        # The cache answers at once what neighbouring units ask for at the same time. They share
        # an operand along the other's tiles, and an image where each tile is a single tap.
        sharing = typical(plan.tilings[1 - side].tiles)
        if transposed(plan, side) and len(rows.dims) > 1 and rows.size <= lines * length:
            sharing = plan.target.chip.units**2
        if plan.schedule.clustered:  # Its neighbours are elsewhere in the sum.
            sharing = 1
        cache += size / plan.target.chip.cache_bytes * (_SHARED + _UNSHARED / sharing**0.3)
    return engine, threads, cache
