"""Estimates a matrix kernel's time, in cycles. The constants are fitted to mma.sync on an H100."""

import math

from ...schedule import Plan, split_cycles
from ...size import ceil_div, typical
from ..overlap import overlapped
from . import geometry

_LAUNCH, _LOAD_LATENCY, _BARRIER = 2600, 650, 85
# Instructions: of a step, for each load and each split or fed element, and for each output.
_STEP, _LOAD, _SPLIT, _FED, _OUTPUT, _STORE = 28, 11, 8, 5, 7, 24
_PRODUCT_DELAY, _CACHE_DELAY = 1.3, 1.4  # over the hardware's own rates
_HALVES_DELAY = 1.35  # Splitting f32 factors and multiplying them overlap poorly.


def cycles(plan: Plan) -> float:
    chip, (rows, columns, _) = plan.target.chip, plan.schedule.tile
    resident = ceil_div(typical(plan.tiles), chip.units)
    rounds = ceil_div(resident, max(geometry.occupancy(plan), 1))
    together = resident / rounds
    # A unit's four schedulers each run whole subgroups.
    turns = ceil_div(together * math.prod(plan.schedule.workers), 4)
    issue = turns * 4 * plan.target.subgroup / chip.fma_lanes
    each = plan.kernel_problem.finishing_steps + _OUTPUT + _STORE / geometry.run_length(plan)
    drain = issue * each * rows * columns / geometry.threads(plan)
    step = _step(plan, together, turns, issue)
    busy = rounds * (plan.mean_steps * step + drain + _LOAD_LATENCY)
    total = _LAUNCH + overlapped(1.5, busy, 0.75 * plan.dram_cycles)
    total += split_cycles(plan.problem, plan.target, plan.schedule.splits)
    return float(total * (_HALVES_DELAY if geometry.splits_factors(plan) else 1))


def _step(plan: Plan, workgroups: float, turns: int, issue: float) -> float:
    """`issue` is the cycles in which each of a unit's subgroups runs one instruction."""
    schedule, chip, width = plan.schedule, plan.target.chip, geometry.width(plan)
    (rows, columns, depth), subgroups = schedule.tile, math.prod(schedule.workers)
    rate = geometry.products_per_cycle(geometry.matrix(plan), plan.target) / 4
    products = _PRODUCT_DELAY * rows * columns * depth / subgroups / rate
    copied, read = (rows + columns) * depth * width, sum(geometry.own_tile(plan)) * depth
    copies = [geometry.gather(plan, side) for side in (0, 1)]
    lines = sum(math.prod(x.tile) * width / min(x.tile[x.load_axis] * width, 128) for x in copies)
    instructions = _STEP + _LOAD * sum(copy.loads for copy in copies)
    if plan.problem.feed:  # Its loads wait in registers, and nothing hides them.
        instructions += _FED * math.prod(copies[0].passes) * math.prod(copies[0].block)
    instructions += _SPLIT * read // plan.target.subgroup * geometry.splits_factors(plan)
    times = (
        turns * products,
        workgroups * ((copied + subgroups * read * width) / (4 * chip.banks) + 1.3 * lines),
        workgroups * copied * _CACHE_DELAY / chip.cache_bytes,
        issue * instructions,
        _BARRIER + products + instructions,
        _LOAD_LATENCY / (1 if plan.problem.feed else schedule.stages - 1),
    )
    return float(overlapped(4, *times))
