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
from . import direct, fma, matrix, pool, rows, thin, wgmma
from .winograd import WINOGRAD, Winograd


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

# The first that suits a problem takes it, unless a special schedule is faster.
_GENERAL: dict[str, Family] = {
    rows.ROWS: rows,
    pool.POOL: pool,
    "direct": direct,
    "wgmma": wgmma,
    "matrix": matrix,
    "fma": fma,
}
TILED = ("wgmma", "matrix", "fma")
FAMILIES: dict[str, Family] = {
    **_GENERAL,
    thin.PACKED: thin,
    thin.WINDOW: thin,
    WINOGRAD: Winograd(lambda problem, target: cycles(best_plan(problem, target))),
}


def check(plan: Plan) -> None:
    """Raises `ScheduleError` unless the plan, as far as it is decided, can run."""
    for variant in plan.variants:
        require(
            not plan.schedule.smaller
            or (not plan.problem.tail and _can_share_a_kernel(variant.schedule, plan.schedule)),
            "these schedules cannot share a kernel",
            "make them all wgmma, with the same splits and as many warpgroups",
        )
        _check(variant)


def cycles(plan: Plan) -> float:
    return FAMILIES[plan.schedule.family].cycles(plan)


def best_plan(problem: Contraction, target: Target) -> Plan:
    """Fully decided, by the cost model."""
    plan = Plan(problem, choose_tile(problem, target), target)
    plan = replace(plan, schedule=promote(plan))
    return replace(plan, schedule=pad(plan))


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
        schedule.shares,
        schedule.teams,
    )
    require(
        name not in _GENERAL or (len(schedule.tile), len(schedule.workers)) == (3, 2),
        "the schedule is malformed",
        "give three tile sizes and two counts of workers",
    )
    require(min(numbers) > 0, "the schedule is malformed", "make its sizes and counts positive")
    require(
        name == "wgmma" or not schedule.clustered,
        f"the family {name} has no clusters",
        "set clustered = false",
    )
    only = next(
        (x for x in (rows.ROWS, pool.POOL) if FAMILIES[x].suits(plan.problem, plan.target)), name
    )
    require(name == only, f"the family {name} cannot compute this", f"use {only}")
    require(
        plan.problem.is_plain or _can_fuse(FAMILIES[name], plan.problem),
        f"the family {name} cannot compute what is fused with this layer",
        "choose another",
    )
    require(
        name != WINOGRAD or not plan.problem.outlets,
        "Winograd's method has only one result",
        "choose another family",
    )
    whole = schedule.splits == 1 or plan.problem.can_be_split
    require(whole, "fused layers cannot be split", "set splits = 1")
    FAMILIES[name].check(plan)


def _can_fuse(family: Family, problem: Contraction) -> bool:
    """Tiled kernels read repeated pixels as they read any others."""
    if family is thin:
        return replace(problem, tail=None, head=None, outlets=()).is_plain
    if problem.head or ((pooling := problem.pooling) and (pooling.is_global or pooling.overlaps)):
        return False
    return family is wgmma or (family in (fma, matrix) and problem.tail is None)


def ranked(problem: Contraction, target: Target, most: int | None = None) -> list[Schedule]:
    """The legal schedules, fastest first by the cost model. At most `most` are special."""
    general = _family(problem, target)
    found = _special(problem, target)[:most]
    if (not found or general is not direct) and (problem.is_plain or _can_fuse(general, problem)):
        found = [*found, *_ranked(general, problem, target)]
        if general is wgmma and len(found) < (most or 0) and len(_sizes(problem)) == 1:
            found += wgmma.candidates(problem, target, 4 * (most or 0))  # Past its shortlist.
    return _cheapest(found, _sizes(problem), target)


def least_cycles(problem: Contraction, target: Target) -> float:
    """Infinite if no family can compute it."""
    best = _fastest(problem, target)
    return cycles(Plan(problem, best[0], target)) if best else math.inf


@lru_cache(maxsize=256)
def _fastest(problem: Contraction, target: Target) -> list[Schedule]:
    """One schedule, or none."""
    return ranked(problem, target, _FINALISTS)[:1]


@lru_cache(maxsize=1024)
def choose_tile(problem: Contraction, target: Target) -> Schedule:
    varying = any(not isinstance(dim.extent, int) for dim in problem.m + problem.n)
    if varying and _family(problem, target) is wgmma and not problem.tail:
        rivals = _special(problem, target) and _fastest(problem, target)
        thin_wins = rivals and rivals[0].family not in _GENERAL
        return undecided(rivals[0] if thin_wins else wgmma.with_variants(problem, target))
    return undecided(_fastest(problem, target)[0])


def undecided(schedule: Schedule) -> Schedule:
    """Without what convgemm-promote-shared decides. A thin block depends on its copies."""
    if schedule.family not in _GENERAL:
        return schedule
    variants = (*schedule.smaller, schedule)
    return _joined([replace(x, copies=(), stages=0, resident=False) for x in variants])


@lru_cache(maxsize=8)
def _special(problem: Contraction, target: Target) -> list[Schedule]:
    """With dynamic extents, they are planned for a large size: small ones lose less by that."""
    if problem.b is None:
        return []
    large, alone = rescaled(problem, _SCALES[-2]), problem.is_plain and not problem.outlets
    found = list(FAMILIES[WINOGRAD].candidates(large, target)) if alone else []
    is_thin = _can_fuse(thin, problem) and thin.suits(large, target)
    return [*found, *thin.candidates(large, target)] if is_thin else found


def _ranked(family: Family, problem: Contraction, target: Target) -> list[Schedule]:
    sizes = _sizes(problem)
    if len(sizes) == 1:
        return list(family.candidates(problem, target))
    # One kernel serves every dynamic size. It is among the best at one, and good at them all.
    each = [_cheapest(family.candidates(x, target), [x], target) for x in sizes]
    fewest_splits = min((schedule.splits for schedule in each[-1]), default=1)
    best = (x for found in each for x in found[:_FINALISTS] if x.splits >= fewest_splits)
    return [family.promote(Plan(problem, x, target)) for x in best]


def _cheapest(
    schedules: Iterable[Schedule], problems: list[Contraction], target: Target
) -> list[Schedule]:
    def cost(schedule: Schedule) -> float:
        return math.prod(cycles(Plan(x, schedule, target)) for x in problems)

    return sorted(dict.fromkeys(schedules), key=cost)


def _sizes(problem: Contraction) -> list[Contraction]:
    return list(dict.fromkeys(rescaled(problem, factor) for factor in _SCALES))


def _family(problem: Contraction, target: Target) -> Family:
    return next(family for family in _GENERAL.values() if family.suits(problem, target))
