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
    for variant in plan.variants:
        require(
            not plan.schedule.smaller or _can_share_a_kernel(variant.schedule, plan.schedule),
            "these schedules cannot share a kernel",
            "make them all wgmma, with the same splits and as many warpgroups",
        )
        _check(variant)


def promote(plan: Plan) -> Schedule:
    return _joined([FAMILIES[x.schedule.family].promote(x) for x in plan.variants])


def pad(plan: Plan) -> Schedule:
    return _joined(
        [replace(x.schedule, padding=FAMILIES[x.schedule.family].pad(x)) for x in plan.variants]
    )


def _joined(variants: list[Schedule]) -> Schedule:
    return replace(variants[-1], smaller=tuple(variants[:-1]))


def _can_share_a_kernel(x: Schedule, y: Schedule) -> bool:
    alike = (x.splits, math.prod(x.workers) * x.teams) == (y.splits, math.prod(y.workers) * y.teams)
    return alike and x.family == y.family == "wgmma" and bool(x.padding) == bool(y.padding)


def _check(plan: Plan) -> None:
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
    chosen = _family(problem, target)
    sizes = list(dict.fromkeys(rescaled(problem, factor) for factor in _SCALES))

    def cheapest(schedules: Iterable[Schedule], problems: list[Contraction]) -> list[Schedule]:
        def cost(schedule: Schedule) -> float:
            return math.prod(chosen.cycles(Plan(x, schedule, target)) for x in problems)

        return sorted(dict.fromkeys(schedules), key=cost)

    if len(sizes) == 1:
        return cheapest(chosen.candidates(problem, target), sizes)
    # One kernel serves every dynamic size. It is among the best at one, and good at them all.
    each = [cheapest(chosen.candidates(x, target), [x]) for x in sizes]
    fewest_splits = min(schedule.splits for schedule in each[-1])
    best = (x for found in each for x in found[:_FINALISTS] if x.splits >= fewest_splits)
    return cheapest((chosen.promote(Plan(problem, x, target)) for x in best), sizes)


@lru_cache(maxsize=1024)
def choose_tile(problem: Contraction, target: Target) -> Schedule:
    varying = any(not isinstance(dim.extent, int) for dim in problem.m + problem.n)
    if varying and _family(problem, target) is wgmma:
        best = wgmma.with_variants(problem, target)
    else:
        best = ranked(problem, target)[0]
    undecided = (replace(x, copies=(), stages=0, resident=False) for x in (*best.smaller, best))
    return _joined(list(undecided))


def _family(problem: Contraction, target: Target) -> Family:
    return next(family for family in FAMILIES.values() if family.suits(problem, target))
