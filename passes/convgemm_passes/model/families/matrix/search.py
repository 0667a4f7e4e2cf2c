"""Lists the matrix schedules that are worth costing."""

import heapq
import itertools
import math
from collections.abc import Iterator
from dataclasses import replace

from ...contraction import Contraction, volume
from ...schedule import Plan, Schedule, split_choices
from ...size import ceil_div, divides, typical
from ...target import Target
from ...tiling import line_box
from ...types import BYTES
from ...windows import Windows, sides_of
from . import geometry
from .cost import cycles
from .memory import promote

_WORKERS = ((2, 2), (4, 2), (2, 4), (4, 1), (1, 4), (2, 1), (8, 1))
_SIDES = (16, 32, 48, 64, 80)  # of a subgroup's tile
_SHORTLIST = 40


def candidates(problem: Contraction, target: Target) -> Iterator[Schedule]:
    plans = []
    for plan in () if problem.feed and target.is_spirv else _tiles(problem, target):
        fits = geometry.shared_bytes(plan) <= target.shared_bytes
        if (
            fits
            and Windows.of(problem, plan.tilings[0]).fit(geometry.rows_together(plan))
            and geometry.segments_agree(plan)
            and geometry.registers(plan) <= geometry.MOST_REGISTERS
            and geometry.occupancy(plan)
        ):
            slots = target.chip.units * geometry.occupancy(plan)
            choices = split_choices(problem, typical(plan.tiles), plan.steps, slots)
            plans += [
                plan if n == 1 else replace(plan, schedule=replace(plan.schedule, splits=n))
                for n in choices
            ]
    return map(promote, heapq.nsmallest(_SHORTLIST, plans, key=cycles))


def _tiles(problem: Contraction, target: Target) -> Iterator[Plan]:
    instruction = target.matrix_for(x.dtype for x in problem.factors)
    assert instruction is not None
    units, width = geometry.unit(instruction), BYTES[problem.a.dtype]
    depths = {max(size // width, units[2]) for size in (32, 64, 128)}
    for workers in _WORKERS:
        threads = math.prod(workers) * target.subgroup
        spaces = zip((problem.m, problem.n), workers, units, strict=False)
        sides = [_sides(volume(space), count, unit) for space, count, unit in spaces]
        for tile in itertools.product(*sides, sorted(depths)) if threads <= target.threads else ():
            boxes = _boxes(problem, tile, threads, instruction.transposes_on_load)
            schedule = Schedule("matrix", tile, boxes, workers, copies=("gather",) * 2, stages=2)
            yield Plan(problem, schedule, target)


def _sides(extent: int, workers: int, unit: int) -> list[int]:
    """Powers of two, and others where they waste less."""

    def covered(side: int) -> int:
        return int(ceil_div(extent, side) * side)

    sides = [side * unit // 16 * workers for side in _SIDES if side * unit // 16 % unit == 0]
    sides = [x for x in sides if x & (x - 1) == 0 or covered(x) < covered(1 << x.bit_length())]
    return [side for side in sides if side < 2 * extent or side == sides[0]]


def _boxes(
    problem: Contraction, tile: tuple[int, ...], threads: int, transposes_on_load: bool
) -> tuple[tuple[int, ...], ...]:
    """A chunk along K is one box if it can be, so that its elements share their bounds."""
    chunk = 16 // BYTES[problem.a.dtype]
    length = chunk
    while not all(divides(length, x.k[-1].extent) for x in problem.sums):
        length //= 2
    boxes = []
    for side, (access, space) in enumerate(
        zip(problem.factors, (problem.m, problem.n), strict=True)
    ):
        vector = access.vector(space[-1], chunk)
        if not transposes_on_load:  # Threads transpose blocks, and should all have one.
            vector = min(vector, max(tile[side] * tile[2] // (chunk * threads), 4))
        vector = max(
            1 << vector.bit_length() - 1, problem.out.vector(space[-1], 4 if vector > 1 else 8)
        )
        boxes.append(line_box(space, math.gcd(vector, tile[side])))
    if problem.pooling:
        boxes[0] = sides_of(problem)
    return (*boxes, line_box(problem.k, length))
