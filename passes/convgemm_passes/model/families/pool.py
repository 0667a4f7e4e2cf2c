"""Pooling and other reductions of one tensor, on the direct loop.

`workers[0]` threads share each vector of outputs, and `tile[0]` is the vector that a thread reads
along the reduction.
"""

from collections.abc import Iterator

from ..contraction import SPLIT, Contraction, volume
from ..schedule import Plan, Schedule, require, split_choices, split_cycles
from ..size import ceil_div, typical
from ..target import Target
from . import direct
from .direct import pad, promote

__all__ = ["candidates", "check", "cycles", "pad", "promote", "suits"]

POOL = "pool"

_THREADS, _RESIDENT_THREADS, _MOST_LOADS = 256, 1024, 9
_LINE_BYTES = 64  # Neighbouring threads read at least this much together.
_LOAD_CYCLES, _TEAM_CYCLES, _LAUNCH_CYCLES = 700, 60, 8000


def suits(problem: Contraction, target: Target) -> bool:
    return bool(problem.combiner)


def candidates(problem: Contraction, target: Target) -> Iterator[Schedule]:
    threads, widest = min(_THREADS, target.threads), min(8, target.vector_limit)
    deep, wide = (problem.a.vector(dim, widest) for dim in direct.innermost(problem))
    depth = ceil_div(volume(problem.k), deep)
    for team in (1 << i for i in range(threads.bit_length()) if 1 << i <= depth):
        unroll = ceil_div(depth, team * ceil_div(depth, team * _MOST_LOADS))
        tile, workers = (deep, wide, unroll), (team, threads // team)
        plan = Plan(problem, Schedule(POOL, tile, (), workers), target)
        tiles, steps = typical(direct.outputs(plan).tiles), typical(direct.reduction(plan).tiles)
        is_last = problem.k[0].name == SPLIT
        for splits in (1,) if is_last else split_choices(problem, tiles, steps, _slots(plan)):
            yield Schedule(POOL, tile, (), workers, splits=splits)


def cycles(plan: Plan) -> float:
    problem, schedule = plan.problem, plan.schedule
    (deep, wide, _), (team, columns) = schedule.tile, schedule.workers
    tiles = typical(direct.outputs(plan).tiles)
    steps = ceil_div(typical(direct.reduction(plan).tiles), schedule.splits)
    together = team * deep if direct.reads_along_sum(problem) else columns * wide
    line = together * problem.a.bytes / typical(problem.a.elements)
    memory = plan.dram_cycles * max(_LINE_BYTES / line, 1)
    busy = min(tiles / plan.target.chip.units, 1)
    waiting = steps * _LOAD_CYCLES + _TEAM_CYCLES * wide * (team - 1).bit_length()
    second = split_cycles(problem, plan.target, schedule.splits)
    return float(
        max(memory / (2 * busy), memory, ceil_div(tiles, _slots(plan)) * waiting)
        + waiting
        + (second and second + _LAUNCH_CYCLES)
    )


def check(plan: Plan) -> None:
    problem, target, (team, columns) = plan.problem, plan.target, plan.schedule.workers
    require(suits(problem, target), "this is not a pooling", "choose another family")
    for length, dim in zip(plan.schedule.tile, direct.innermost(problem), strict=False):
        require(
            length == problem.a.vector(dim, min(length, target.vector_limit)),
            f"a thread cannot read {length} neighbours along {dim.name}",
            "give it one aligned vector",
        )
    require(team.bit_count() == 1, f"{team} threads cannot share a result", "use a power of two")
    require(
        team * columns <= min(_THREADS, target.threads), "there are too many threads", "use fewer"
    )


def _slots(plan: Plan) -> int:
    return plan.target.chip.units * _RESIDENT_THREADS // _THREADS
