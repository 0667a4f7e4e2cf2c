"""Normalisation and softmax over channels. A team of threads holds a row in its registers.

`tile` is 1, a thread's vector, and how many of them it holds. `workers` is the threads of a team,
and the teams of a workgroup.
"""

from collections.abc import Iterator

from ..contraction import Contraction, volume
from ..schedule import Plan, Schedule, require
from ..size import ceil_div, typical
from ..target import Target
from ..tiling import Tiling, line_box
from .direct import pad, promote

__all__ = ["candidates", "check", "cycles", "pad", "promote", "suits"]

ROWS = "rows"

_FEWEST_THREADS, _MOST_THREADS, _RESIDENT_THREADS, _MOST_HELD = 128, 256, 1024, 32
_LOAD_CYCLES, _ELEMENT_CYCLES, _TEAM_CYCLES = 700, 12, 30


def longest(target: Target) -> int:
    return min(_MOST_THREADS, target.threads) * _MOST_HELD


def suits(problem: Contraction, target: Target) -> bool:
    return problem.epilogue.spans_rows


def candidates(problem: Contraction, target: Target) -> Iterator[Schedule]:
    vector = problem.a.vector(problem.batch[-1], min(8, target.vector_limit))
    vectors = volume(problem.batch) // vector
    for team in (1 << i for i in range(min(_MOST_THREADS, target.threads).bit_length())):
        held = ceil_div(vectors, team)
        if held * vector <= _MOST_HELD and team < 2 * vectors:
            teams = max(min(_FEWEST_THREADS, target.threads) // team, 1)
            yield Schedule(ROWS, (1, vector, held), (), (team, teams))


def cycles(plan: Plan) -> float:
    """Time beyond the memory's goes to idle lanes, and to combining a team's values."""
    (_, vector, held), (team, teams) = plan.schedule.tile, plan.schedule.workers
    threads = typical(rows(plan).tiles) * team * teams
    waves = max(threads / (plan.target.chip.units * _RESIDENT_THREADS), 1)
    work = _ELEMENT_CYCLES * vector * held + _TEAM_CYCLES * (team - 1).bit_length()
    return float(plan.dram_cycles + _LOAD_CYCLES + waves * work)


def check(plan: Plan) -> None:
    problem, target = plan.problem, plan.target
    (_, vector, held), (team, teams) = plan.schedule.tile, plan.schedule.workers
    require(suits(problem, target), "nothing here spans a row", "choose another family")
    require(
        vector == problem.a.vector(problem.batch[-1], min(vector, target.vector_limit))
        and vector * held * team >= volume(problem.batch)
        and team.bit_count() == plan.schedule.splits == 1,
        f"{team} threads with {held} vectors of {vector} cannot hold a row",
        "cover it with a power of two of threads and aligned vectors, and no splits",
    )
    require(
        team * teams <= min(_MOST_THREADS, target.threads),
        "there are too many threads",
        "use fewer",
    )


def rows(plan: Plan) -> Tiling:
    return Tiling(plan.problem.m, line_box(plan.problem.m, 1), plan.schedule.workers[1])


def columns(plan: Plan) -> Tiling:
    (_, vector, held), team = plan.schedule.tile, plan.schedule.workers[0]
    return Tiling(plan.problem.batch, line_box(plan.problem.batch, vector), vector * held * team)
