"""The portable family: every thread copies, then multiplies a micro-tile in its registers."""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from ..contraction import Contraction, Space
from ..gather import Gather
from ..schedule import Plan, Schedule, require, split_choices, split_cycles
from ..shared import PADDINGS, Padding, SharedTile, Traffic, best_padding
from ..size import ceil_div, typical
from ..target import Target
from ..tiling import line_box
from .tiled import check_boxes, check_stages

# Shared tiles hold 32-bit accumulator elements, which move in vectors of 4 along K.
VECTOR, ELEMENT_BYTES = 4, 4

_WORKERS = ((16, 16), (16, 8), (8, 16), (8, 8), (32, 4), (32, 2), (4, 16))
_MICRO_TILES = ((8, 8), (8, 4), (4, 8), (4, 4), (2, 4))
_LOAD_LATENCY = 700


def suits(problem: Contraction, target: Target) -> bool:
    return True


def candidates(problem: Contraction, target: Target) -> Iterator[Schedule]:
    def box(space: Space) -> tuple[int, ...]:
        return line_box(space, max(x.vector(space[-1], VECTOR) for x in problem.accesses))

    boxes = (box(problem.m), box(problem.n), box(problem.k))
    for workers, micro, depth in itertools.product(_WORKERS, _MICRO_TILES, (16, 8)):
        tile = (workers[0] * micro[0], workers[1] * micro[1], depth)
        plan = Plan(problem, Schedule("fma", tile, boxes, workers), target)
        # The bank model may add up to a line's worth of bytes to every four lines.
        if threads(plan) <= target.threads and 2.5 * _stage_bytes(plan) <= target.shared_bytes:
            slots = target.chip.units * _occupancy(plan)
            for splits in split_choices(problem, typical(plan.tiles), plan.steps, slots):
                yield replace(promote(plan), splits=splits)


def cycles(plan: Plan) -> float:
    chip, (rows, columns), depth = plan.target.chip, micro_tile(plan), plan.schedule.tile[2]
    copying = sum(12 * gather(plan, side).loads for side in (0, 1))
    instructions = depth * (rows * columns + 1.5 * (rows + columns)) + copying + 20
    step = instructions * threads(plan) / chip.fma_lanes
    per_unit = ceil_div(typical(plan.tiles), chip.units)
    waiting = ceil_div(per_unit, _occupancy(plan)) * _LOAD_LATENCY
    work = (plan.steps + 1) * (per_unit * step + waiting / 2)
    return float(
        work + plan.dram_cycles / 2 + split_cycles(plan.problem, plan.target, plan.schedule.splits)
    )


def promote(plan: Plan) -> Schedule:
    """One stage is multiplied while the next tile is on its way through registers."""
    return replace(plan.schedule, copies=("gather", "gather"), stages=2, padding=())


def pad(plan: Plan) -> tuple[Padding, ...]:
    lanes, schedule = min(plan.target.subgroup, threads(plan)), plan.schedule
    room = plan.target.shared_bytes / (schedule.stages * _stage_bytes(plan))

    def choose(side: int) -> Padding:
        tile = shared_tile(plan, side)
        places = [(owned(plan, side, lane)[0], 0) for lane in range(lanes)]
        reads = Traffic(places, 16, micro_tile(plan)[side] * schedule.tile[2] // VECTOR)
        writes = gather(plan, side).traffic(lanes, ELEMENT_BYTES)
        fitting = [p for p in PADDINGS if replace(tile, padding=p).bytes <= tile.bytes * room]
        return best_padding(tile, fitting, (reads, writes), plan.target.chip.banks)

    return choose(0), choose(1)


def check(plan: Plan) -> None:
    schedule, target = plan.schedule, plan.target
    check_boxes(plan)
    require(
        threads(plan) <= target.threads,
        f"{threads(plan)} threads exceed the {target.threads} that {target.arch} allows",
        "use fewer workers",
    )
    units = (schedule.workers[0], schedule.workers[1] * VECTOR, VECTOR)
    require(
        all(size % unit == 0 for size, unit in zip(schedule.tile, units, strict=True))
        and schedule.tile[0] % VECTOR == 0,
        f"the workers cannot share a tile of {list(schedule.tile)} evenly",
        f"make it a multiple of {list(units)} and of {VECTOR}",
    )
    plain = schedule.teams == 1 and not schedule.resident
    require(plain, "this family has neither teams nor resident tiles", "leave them out")
    if schedule.copies:
        require(schedule.copies == ("gather",) * 2, "this family only gathers", "say so in copies")
        require(
            len(schedule.padding) in (0, 2) and all(p.is_aligned_pad for p in schedule.padding),
            "the padding would misalign the shared tiles",
            "give each of the two a pad that is a multiple of 16 bytes, a period and no swizzle",
        )
        check_stages(plan, _stage_bytes(plan), 0, fewest=1)


def threads(plan: Plan) -> int:
    return plan.schedule.workers[0] * plan.schedule.workers[1]


def micro_tile(plan: Plan) -> tuple[int, int]:
    tile, workers = plan.schedule.tile, plan.schedule.workers
    return tile[0] // workers[0], tile[1] // workers[1]


def owned(plan: Plan, side: int, thread: Any) -> list[Any]:
    """A thread's rows (side 0) or columns (side 1) of the tile, in runs of a vector."""
    workers, count = plan.schedule.workers, micro_tile(plan)[side]
    place = (thread // workers[1], thread % workers[1])[side]
    run = VECTOR if count % VECTOR == 0 else 1
    return [(place + i // run * workers[side]) * run + i % run for i in range(count)]


def gather(plan: Plan, side: int) -> Gather:
    access, tilings = plan.problem.factors[side], plan.tilings
    return Gather.of(access, tilings[side], tilings[2], VECTOR, 1, threads(plan))


def shared_tile(plan: Plan, side: int) -> SharedTile:
    schedule = plan.schedule
    padding = schedule.padding[side] if schedule.padding else Padding()
    return SharedTile(schedule.tile[side], schedule.tile[2] * ELEMENT_BYTES, padding)


def _stage_bytes(plan: Plan) -> int:
    return shared_tile(plan, 0).bytes + shared_tile(plan, 1).bytes


def _occupancy(plan: Plan) -> int:
    """How many workgroups a compute unit runs at once, as its registers allow."""
    rows, columns = micro_tile(plan)
    return max(65536 // (threads(plan) * (rows * columns + 64)), 1)
