"""The portable family: every thread copies, then multiplies a micro-tile in its registers.

In a pointwise layer a thread may instead read an operand straight from memory, as ExecuTorch's
kernel does.
"""

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from ..contraction import Contraction, Space
from ..gather import Gather
from ..schedule import Plan, Schedule, require, split_choices, split_cycles
from ..shared import OFFSETS, PADDINGS, Padding, SharedTile, Traffic, best_padding
from ..size import ceil_div, typical
from ..target import Target
from ..tiling import line_box
from ..windows import Windows, sides_of
from .tiled import check_boxes, check_gathering, check_stages

# Shared tiles hold 32-bit accumulator elements, which move in vectors of 4 along K.
VECTOR, ELEMENT_BYTES = 4, 4

_WORKERS = ((16, 16), (16, 8), (8, 16), (8, 8), (32, 4), (32, 2), (4, 16))
_MICRO_TILES = ((8, 8), (8, 4), (4, 8), (4, 4), (2, 4))
_LOAD_LATENCY = 700
_SHARED_READ, _DIRECT_READ = 1.5, 3.0  # instructions for each element


def suits(problem: Contraction, target: Target) -> bool:
    return True


def candidates(problem: Contraction, target: Target) -> Iterator[Schedule]:
    def box(space: Space) -> tuple[int, ...]:
        return line_box(space, max(x.vector(space[-1], VECTOR) for x in problem.accesses))

    boxes = (
        sides_of(problem) if problem.pooling else box(problem.m),
        box(problem.n),
        box(problem.k),
    )
    for workers, micro, depth in itertools.product(_WORKERS, _MICRO_TILES, (16, 8)):
        tile = (workers[0] * micro[0], workers[1] * micro[1], depth)
        plan = Plan(problem, Schedule("fma", tile, boxes, workers), target)
        whole = Windows.of(problem, plan.tilings[0]).fit(_run(plan, 0))
        if whole and threads(plan) <= target.threads and _occupancy(plan) and _promotions(plan):
            slots, promoted = target.chip.units * _occupancy(plan), promote(plan)
            for splits in split_choices(problem, typical(plan.tiles), plan.steps, slots):
                yield replace(promoted, splits=splits)


def cycles(plan: Plan) -> float:
    chip, (rows, columns), depth = plan.target.chip, micro_tile(plan), plan.schedule.tile[2]
    instructions = depth * rows * columns + 20.0
    for side, lines in enumerate((rows, columns)):
        if is_direct(plan, side):
            instructions += depth * lines * _DIRECT_READ
        else:
            each = 12 * (1 + plan.problem.is_fed(side))
            reads = depth * lines * _SHARED_READ + each * gather(plan, side).loads
            instructions += reads * chip.shared_cost
    step = instructions * threads(plan) / chip.fma_lanes
    per_unit = ceil_div(typical(plan.tiles), chip.units)
    waiting = ceil_div(per_unit, max(_occupancy(plan), 1)) * _LOAD_LATENCY
    work = (plan.steps + 1) * (per_unit * step + waiting / 2)
    return float(
        work + plan.dram_cycles / 2 + split_cycles(plan.problem, plan.target, plan.schedule.splits)
    )


def promote(plan: Plan) -> Schedule:
    """One stage is multiplied while the next tile is on its way through registers."""
    choices = _promotions(plan) or [_copying(plan, ("gather", "gather"))]
    return min(choices, key=cycles).schedule


def traffic(plan: Plan, side: int) -> tuple[Traffic, Traffic]:
    """The reads and the writes of an operand's shared tile."""
    lanes = min(plan.target.subgroup, threads(plan))
    places = [(owned(plan, side, lane)[0], 0) for lane in range(lanes)]
    reads = Traffic(places, 16, micro_tile(plan)[side] * plan.schedule.tile[2] // VECTOR)
    return reads, gather(plan, side).traffic(lanes, ELEMENT_BYTES)


def pad(plan: Plan) -> tuple[Padding, ...]:
    room = plan.target.shared_bytes / max(plan.schedule.stages * _stage_bytes(plan), 1)

    def choose(side: int) -> Padding:
        if is_direct(plan, side):
            return Padding()
        tile = shared_tile(plan, side)
        fitting = [
            p for p in PADDINGS + OFFSETS if replace(tile, padding=p).bytes <= tile.bytes * room
        ]
        return best_padding(tile, fitting, traffic(plan, side), plan.target.chip.banks)

    return choose(0), choose(1)


def check(plan: Plan) -> None:
    schedule = plan.schedule
    check_boxes(plan, _run(plan, 0))
    units = (math.lcm(schedule.workers[0], VECTOR), schedule.workers[1] * VECTOR, VECTOR)
    check_gathering(plan, threads(plan), units, ("gather", "direct"))
    for side in (0, 1):
        require(
            not is_direct(plan, side) or _can_be_direct(plan, side),
            f"threads cannot read {'AB'[side]} straight from memory",
            'use "gather"',
        )
    if schedule.copies:
        check_stages(plan, _stage_bytes(plan), 0, fewest=1)


def is_direct(plan: Plan, side: int) -> bool:
    return plan.schedule.copies[side : side + 1] == ("direct",)


def threads(plan: Plan) -> int:
    return plan.schedule.workers[0] * plan.schedule.workers[1]


def micro_tile(plan: Plan) -> tuple[int, int]:
    tile, workers = plan.schedule.tile, plan.schedule.workers
    return tile[0] // workers[0], tile[1] // workers[1]


def owned(plan: Plan, side: int, thread: Any) -> list[Any]:
    """A thread's rows (side 0) or columns (side 1) of the tile, in runs of a vector."""
    workers, count = plan.schedule.workers, micro_tile(plan)[side]
    place = (thread // workers[1], thread % workers[1])[side]
    run = _run(plan, side)
    return [(place + i // run * workers[side]) * run + i % run for i in range(count)]


def _run(plan: Plan, side: int) -> int:
    return VECTOR if micro_tile(plan)[side] % VECTOR == 0 else 1


def gather(plan: Plan, side: int) -> Gather:
    access, tilings = plan.problem.factors[side], plan.tilings
    return Gather.of(access, tilings[side], tilings[2], VECTOR, 1, threads(plan))


def shared_tile(plan: Plan, side: int) -> SharedTile:
    schedule = plan.schedule
    padding = schedule.padding[side] if schedule.padding else Padding()
    return SharedTile(schedule.tile[side], schedule.tile[2] * ELEMENT_BYTES, padding)


def _stage_bytes(plan: Plan) -> int:
    return sum(shared_tile(plan, side).bytes for side in (0, 1) if not is_direct(plan, side))


def _can_be_direct(plan: Plan, side: int) -> bool:
    """It has no windows, and lies in whole vectors along K."""
    problem = plan.problem
    in_vectors = problem.factors[side].vector(problem.k[-1], VECTOR) == VECTOR
    plain = len(problem.k) == 1 and problem.is_plain
    return plain and in_vectors and plan.schedule.boxes[2] == (VECTOR,)


def _copying(plan: Plan, copies: tuple[str, ...]) -> Plan:
    return replace(plan, schedule=replace(plan.schedule, copies=copies, stages=2, padding=()))


def _promotions(plan: Plan) -> list[Plan]:
    """The bank model may add up to a line's worth of bytes to every four lines."""
    free = [plan.target.is_spirv and _can_be_direct(plan, side) for side in (0, 1)]
    ways = itertools.product(*(("gather", "direct")[: 1 + x] for x in free))
    plans = (_copying(plan, copies) for copies in ways)
    return [x for x in plans if 2.5 * _stage_bytes(x) <= plan.target.shared_bytes]


def _occupancy(plan: Plan) -> int:
    """How many workgroups a compute unit runs at once, as its registers allow."""
    rows, columns = micro_tile(plan)
    return int(plan.target.occupancy(threads(plan), rows * columns + 64, 1))
