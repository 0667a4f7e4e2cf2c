"""Estimates a wgmma kernel's time, in cycles. The constants are fitted to timings on an H100."""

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
    is_asynchronous,
    lines_and_length,
    live_depths,
    run_length,
    staged_type,
    streamed,
    transposed,
    workgroups,
)

_LAUNCH, _TENSOR_MAP, _TILE, _STEP, _LOAD_LATENCY = 2900, 2000, 100, 25, 500
_TMA_BOX, _TMA_LINE, _TMA_CLIPPED_LINE = 22, 1.15, 2.1
_GATHER, _GATHER_LOAD, _COMPUTED_LOAD = 50, 25, 60
CLUSTER_CYCLES, _JOINED_SUM, _SECOND_LAUNCH = 1200, 0.4, 2000
_FEW_STAGES, _CUT_LINES, _HALO, _THREE = 0.3, 1.12, 0.91, 1.05  # factors
# The share of a gather's issue time that the products lose too.
_INTERFERENCE = 0.75


def cycles(plan: Plan) -> float:
    schedule, tiles = plan.schedule, typical(plan.tiles)
    rows, columns, _ = schedule.tile
    instructions = rows // SLAB * len(live_depths(plan))
    # A narrow instruction waits on shared memory.
    products = instructions * 0.89 * max(columns / 2, 27 + columns / 4)
    engine, threads, cache = _copy_cycles(plan, streamed(plan))
    step = overlapped(
        4,
        products + _STEP + _INTERFERENCE * threads,
        engine,
        threads,
        cache * min(tiles / plan.target.chip.units, 1),
        _LOAD_LATENCY / (schedule.stages - 1),
    )
    if halo_in_use(plan, 0):  # Its stages are long, and a late one idles the tensor cores.
        step *= _HALO + _FEW_STAGES / (schedule.stages - 1) ** 2
    work = plan.kernel_problem.finishing_steps + 5 * BYTES[staged_type(plan)] + 8 / run_length(plan)
    drain = rows * ceil_div(columns, STRIP) * STRIP * work / (WARPGROUP * schedule.workers[0])
    if plan.problem.tail:
        tail = PointwiseTiles(plan.problem.tail, plan.target)
        turns, instructions, _ = tail.work(rows, 4 * schedule.workers[0])
        drain += turns * (instructions + tail.latency)
    drain /= schedule.splits if schedule.clustered else 1
    loop, waves = plan.mean_steps * step + _TILE, ceil_div(tiles, workgroups(plan))
    later = loop + drain if schedule.teams == 1 else overlapped(4, loop, (loop + drain) / 2)
    start: float = _LAUNCH + _TENSOR_MAP * (schedule.copies != ("gather", "gather"))
    if schedule.resident:
        start += plan.steps * max(_copy_cycles(plan, (1,))) / 4
    busy = overlapped(2.5, loop + drain + (waves - 1) * later, _memory_cycles(plan))
    return float(start + busy + _joining_cycles(plan)) * (_THREE if schedule.workers[0] == 3 else 1)


def _memory_cycles(plan: Plan) -> float:
    """It is slower where tiles cut a tensor's lines in the middle of the cache's."""

    def is_cut(side: int) -> bool:
        rows = plan.tilings[side]
        extent = typical(rows.dims[-1].extent)
        return (
            transposed(plan, side) and rows.size < extent and extent * element_bytes(plan) % 128 > 0
        )

    return 0.87 * plan.dram_cycles * (_CUT_LINES if is_cut(0) or is_cut(1) else 1)


def _joining_cycles(plan: Plan) -> float:
    """What it takes to add up the parts of a split sum."""
    (rows, columns, _), splits = plan.schedule.tile, plan.schedule.splits
    if plan.schedule.clustered:
        return CLUSTER_CYCLES + _JOINED_SUM * rows * columns
    return split_cycles(plan.problem, plan.target, splits) + _SECOND_LAUNCH * (splits > 1)


def _copy_cycles(plan: Plan, sides: tuple[int, ...]) -> tuple[float, float, float]:
    """What one step's copies cost the copy engine, the producer's threads and the L2 cache."""
    engine = threads = cache = 0.0
    for side in sides:
        rows, k = plan.tilings[side], plan.tilings[2]
        outer, inner = lines_and_length(plan, side)
        extent, length = typical(inner.dims[-1].extent), inner.box[-1]
        lines = ceil_div(extent, length)
        size = rows.size * k.size * element_bytes(plan) * extent / (lines * length)
        if extent * element_bytes(plan) % 128:
            size *= 1.2  # Its lines straddle the cache's.
        if plan.schedule.copies[side] != "gather":
            halo = halo_in_use(plan, side)
            share = halo.pitch / (halo.width * halo.taps) if halo else 1
            line = _TMA_LINE + _TMA_CLIPPED_LINE * bool(extent % length) / lines
            engine += share * rows.per_tile * k.per_tile * (_TMA_BOX + outer.box_volume * line)
            size *= share * (1.1 + 12.8 / (length * element_bytes(plan)))
        else:
            copy = gather(plan, side)
            each = _COMPUTED_LOAD if copy.shifted or plan.problem.is_fed(side) else _GATHER_LOAD
            threads += _GATHER + each * copy.loads
            threads += _LOAD_LATENCY * (not is_asynchronous(plan, side))
        # The cache answers at once what neighbouring units ask for at the same time. They share
        # an operand along the other's tiles, and an image where each tile is a single tap.
        sharing = typical(plan.tilings[1 - side].tiles)
        if transposed(plan, side) and len(rows.dims) > 1 and rows.size <= lines * length:
            sharing = plan.target.chip.units**2
        if plan.schedule.clustered:  # Its neighbours are elsewhere in the sum.
            sharing = 1
        cache += size / plan.target.chip.cache_bytes * (0.4 + 0.6 / sharing**0.3)
    return engine, threads, cache
