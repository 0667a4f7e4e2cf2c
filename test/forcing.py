"""Overrules the cost model, so that a test runs the kernel that it is about."""

from contextlib import contextmanager
from dataclasses import replace
from unittest import mock

from convgemm_passes.graph import emission, layers, scheduling
from convgemm_passes.model import families


class NoSuchSchedule(Exception):
    """The search offers none of the kind that a test asks for."""


@contextmanager
def schedule(family, copies=None, pick=lambda found: found[0]):
    """Convolutions get `pick` of the schedules of a family, whose first copy may be given."""
    missing = []

    def choose(problem, target, best=families.choose_tile):
        if problem.b is None:  # the sum of a split's parts
            return best(problem, target)
        found = [x for x in families.ranked(problem, target) if x.family == family]
        found = [x for x in found if copies in (None, x.copies[0])]
        missing.append(not found)
        return families.undecided(pick(found))

    try:
        with mock.patch.object(families, "choose_tile", choose):
            yield
    finally:
        if any(missing):
            raise NoSuchSchedule(family, copies)
    assert missing, "nothing was scheduled"


def fusion(wanted):
    """Layers are fused wherever a kernel can do it, or nowhere."""
    return mock.patch.object(layers, "is_faster", return_value=wanted)


def any_with_few_workgroups(random):
    """Picks a thin schedule, and leaves each of its workgroups several tiles."""

    def pick(found):
        chosen, most = random.choice(found), random.choice((1, 2, 3))
        return replace(chosen, shares=min(chosen.shares, most), splits=min(chosen.splits, most))

    return pick


def tiled(tile, workers, **changes):
    """Picks a tile of the test's own."""
    return lambda found: replace(found[0], tile=tile, workers=workers, **{"splits": 1, **changes})


def promotion(**changes):
    """Overrules convgemm-promote-shared."""

    def promote(plan, promote=families.promote):
        return replace(promote(plan), **changes)

    return mock.patch.object(families, "promote", promote)


def target(**changes):
    """Changes what the scheduling passes and the back ends know of the GPU."""

    def read(module, read=scheduling.read_target):
        return replace(read(module), **changes)

    return mock.patch.object(scheduling, "read_target", read)


@contextmanager
def watching():
    """Gives a list, which gains the plan of each dispatch."""
    plans = []

    def get(executables, plan, *others, get=emission._Executables.get):
        plans.append(plan)
        return get(executables, plan, *others)

    with mock.patch.object(emission._Executables, "get", get):
        yield plans


@contextmanager
def fused(kind, random=None, family=None):
    """Some kernel must have this `kind` of fusion. With `random`, it gets any of its schedules."""

    def choose(problem, target, best=families.choose_tile):
        if (
            not (random or family)
            or problem.b is None
            or (problem.is_plain and not problem.outlets)
        ):
            return best(problem, target)
        found = [x for x in families.ranked(problem, target) if family in (None, x.family)]
        return families.undecided(random.choice(found) if random else found[0])

    with fusion(True), watching() as plans, mock.patch.object(families, "choose_tile", choose):
        yield
    problems = [x.problem for x in plans]
    if kind == "divisor":
        assert any(axis.divisor > 1 for x in problems for axis in x.a.axes)
    else:
        assert any(getattr(x, kind) for x in problems)
