"""The families of schedules, and the cost model's choice among them."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import lru_cache
from typing import Protocol

from ..contraction import Contraction
from ..schedule import Plan, Schedule, require
from ..shared import Padding
from ..size import rescaled
from ..target import Target
from . import direct, fma, wgmma


class Family(Protocol):
    """Each function sees the fields of the schedule that the ones above it have decided."""

    def suits(self, problem: Contraction, target: Target) -> bool: ...

    def candidates(self, problem: Contraction, target: Target) -> Iterator[Schedule]:
        """Legal schedules, decided up to `copies` and `stages`."""

    def cycles(self, plan: Plan) -> float: ...

    def promote(self, plan: Plan) -> Schedule: ...

    def pad(self, plan: Plan) -> tuple[Padding, ...]: ...

    def check(self, plan: Plan) -> None:
        """Raises `ScheduleError` unless what has been decided so far can run."""


_SCALES, _FINALISTS = (1 / 8, 1, 4, 12), 30

# The first that suits a problem takes it.
FAMILIES: dict[str, Family] = {"direct": direct, "wgmma": wgmma, "fma": fma}


def check(plan: Plan) -> None:
    """Raises `ScheduleError` unless the plan, as far as it is decided, can run."""
    schedule = plan.schedule
    name = schedule.family
    require(name in FAMILIES, f"there is no family {name!r}", f"use one of {', '.join(FAMILIES)}")
    numbers = (
        *schedule.tile,
        *schedule.workers,
        *sum(schedule.boxes, ()),
        schedule.splits,
        schedule.teams,
    )
    require(
        len(schedule.tile) == 3 and len(schedule.workers) == 2 and min(numbers) > 0,
        "the schedule is malformed",
        "give three tile sizes and two counts of workers, all positive",
    )
    FAMILIES[name].check(plan)


def ranked(problem: Contraction, target: Target) -> list[Schedule]:
    """The legal schedules, fastest first by the cost model."""
    chosen = next(f for f in FAMILIES.values() if f.suits(problem, target))
    sizes = list(dict.fromkeys(rescaled(problem, factor) for factor in _SCALES))

    def cheapest(schedules: Iterable[Schedule], problems: list[Contraction]) -> list[Schedule]:
        def cost(schedule: Schedule) -> float:
            return math.prod(chosen.cycles(Plan(x, schedule, target)) for x in problems)

        return sorted(dict.fromkeys(schedules), key=cost)

    if len(sizes) == 1:
        return cheapest(chosen.candidates(problem, target), sizes)
    # One kernel serves every dynamic size. It is among the best at one, and good at them all.
    best = (s for x in sizes for s in cheapest(chosen.candidates(x, target), [x])[:_FINALISTS])
    return cheapest((chosen.promote(Plan(problem, s, target)) for s in best), sizes)


@lru_cache(maxsize=1024)
def choose_tile(problem: Contraction, target: Target) -> Schedule:
    return replace(ranked(problem, target)[0], copies=(), stages=0, resident=False)
