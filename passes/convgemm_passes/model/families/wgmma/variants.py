"""For dynamic extents: up to three schedules in one kernel, which picks by the size it meets."""

import itertools
import math
from dataclasses import replace

from ...contraction import Contraction
from ...schedule import Plan, Schedule
from ...size import rescaled, typical
from ...target import Target
from .cost import cycles
from .memory import promote
from .search import candidates

_SCALES = range(-3, 5)
_SEARCHED, _FINALISTS = (-3, 0, 2, 4), 12
# What one more variant must save, as a logarithm summed over the scales.
_WORTHWHILE = 0.08


def with_variants(problem: Contraction, target: Target) -> Schedule:
    sizes = {scale: rescaled(problem, 2.0**scale) for scale in _SCALES}

    def cost(schedule: Schedule, scale: int) -> float:
        return math.log(cycles(Plan(sizes[scale], schedule, target)))

    costs: dict[Schedule, list[float]] = {}
    for scale in _SEARCHED:
        # They share their threads too.
        found = [(cost(x, scale), x) for x in candidates(sizes[scale], target) if x.workers[0] < 3]
        found.sort(key=lambda entry: entry[0])
        # Variants share their splits, so each count of them needs finalists of its own.
        unsplit = [entry for entry in found if entry[1].splits == 1]
        for _, schedule in found[:_FINALISTS] + unsplit[: _FINALISTS // 2]:
            planned = replace(promote(Plan(sizes[scale], schedule, target)), scale=scale)
            costs[planned] = [cost(planned, each) for each in _SCALES]

    def best(splits: int, ends: tuple[int, ...]) -> tuple[float, list[tuple[Schedule, int]]]:
        total, chosen = _WORTHWHILE * len(ends), []
        for start, end in itertools.pairwise((0, *ends)):
            sums = {x: sum(logs[start:end]) for x, logs in costs.items() if x.splits == splits}
            chosen.append((min(sums, key=sums.__getitem__), _SCALES[end - 1]))
            total += min(sums.values())
        return total, chosen

    count = len(_SCALES)
    cuts = [c for n in range(3) for c in itertools.combinations(range(1, count), n)]
    choices = (best(n, (*c, count)) for n in sorted({x.splits for x in costs}) for c in cuts)
    *smaller, (largest, _) = min(choices, key=lambda choice: choice[0])[1]

    def limited(schedule: Schedule, scale: int) -> Schedule:
        tiles = Plan(rescaled(problem, 2 ** (scale + 0.5)), schedule, target).tiles
        return replace(schedule, most_tiles=typical(tiles))

    return replace(largest, smaller=tuple(limited(*variant) for variant in smaller))
