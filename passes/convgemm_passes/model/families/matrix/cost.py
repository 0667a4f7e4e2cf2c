"""Estimates a matrix kernel's time, in cycles. The constants are fitted to mma.sync on an H100."""

import math

from ...schedule import Plan, split_cycles
from ...size import ceil_div, typical
from ..overlap import overlapped
from . import geometry

K = dict(
    launch=2600,
    latency=650,
    barrier=90,
    load=7,
    step=30,
    sharp=2.5,
    drain=2.5,
    cache=0.7,
    shared=1.0,
    products=1.0,
    serial=1.0,
    dram=0.9,
    sharp2=2.5,
    narrow=3.0,
    request=1.0,
)


def cycles(plan: Plan) -> float:
    schedule, chip, width = plan.schedule, plan.target.chip, geometry.width(plan)
    (rows, columns, depth), subgroups = schedule.tile, math.prod(schedule.workers)
    resident = ceil_div(typical(plan.tiles), chip.units)
    rounds = ceil_div(resident, max(geometry.occupancy(plan), 1))
    together = resident / rounds
    # A unit's four schedulers each run whole subgroups.
    turns = ceil_div(together * subgroups, 4)
    issue = turns * 4 * plan.target.subgroup / chip.fma_lanes

    rate = chip.matrix_products * {1: 2, 2: 1, 4: 1 / 8}[width]
    products = K["products"] * rows * columns * depth / subgroups * 4 / rate
    copied = (rows + columns) * depth * width
    read = subgroups * sum(geometry.own_tile(plan)) * depth * width
    copies = [geometry.gather(plan, side) for side in (0, 1)]
    loads = sum(copy.loads for copy in copies)
    requests = sum(
        math.prod(x.tile) * width / min(x.tile[x.load_axis] * width, 128) for x in copies
    )
    instructions = K["step"] + K["load"] * loads
    step = overlapped(
        K["sharp"],
        turns * products,
        together * (K["shared"] * (copied + read) / (4 * chip.banks) + K["request"] * requests),
        together * copied * K["cache"] / chip.cache_bytes,
        issue * instructions,
        K["barrier"] + products + K["serial"] * instructions,
        K["latency"] / (schedule.stages - 1),
    )
    each = (
        len(plan.kernel_problem.epilogue.steps)
        + K["drain"]
        + K["narrow"] * 4 / geometry.run_length(plan)
    )
    drain = issue * each * rows * columns / geometry.threads(plan)
    busy = rounds * (plan.mean_steps * step + drain + K["latency"])
    total = K["launch"] + overlapped(K["sharp2"], busy, K["dram"] * plan.dram_cycles)
    return float(total + split_cycles(plan.problem, plan.target, schedule.splits))
