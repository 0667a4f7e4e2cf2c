"""Every decision about one kernel, as data."""

import math
import statistics
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, wraps
from typing import Concatenate, cast

from .contraction import Contraction, Space, volume
from .matrix import Matrix
from .shared import Padding
from .size import Lookup, Size, ceil_div, product, rescaled, typical
from .target import Target
from .tiling import Tiling


class ScheduleError(Exception):
    """A schedule cannot run on its target."""


def require(condition: object, cause: str, remedy: str) -> None:
    if not condition:
        raise ScheduleError(f"{cause}; {remedy}")


@dataclass(frozen=True)
class Schedule:
    # Decided by convgemm-tile.
    family: str
    tile: tuple[int, ...]  # M, N, K
    boxes: tuple[tuple[int, ...], ...]  # see Tiling
    workers: tuple[int, ...]  # threads or warpgroups that share a tile, along M and N
    teams: int = 1  # sets of workers that take turns, each on a tile of its own
    splits: int = 1  # of K
    clustered: bool = False  # A tile's splits add up their sums through shared memory.
    shares: int = 1  # workgroups that hold the same slice of the filter, and share its pixels
    pitch: int = 0  # elements that a pixel of a few channels is widened to in shared memory
    scale: int = 0  # It is planned for dynamic extents of 2**scale times their typical values.
    smaller: "tuple[Schedule, ...]" = ()  # The kernel runs the first of these that is within
    most_tiles: int = 0  # its own limit, and otherwise this schedule.
    # Decided by convgemm-promote-shared.
    copies: tuple[str, ...] = ()  # how A and B reach shared memory: "gather", "tma", ...
    stages: int = 0
    resident: bool = False  # All of B's steps are copied once, and stay for every tile.
    # Decided by convgemm-pad-shared.
    padding: tuple[Padding, ...] = ()  # of A, of B and, if it passes through, of the result


@dataclass(frozen=True)
class Plan:
    """A schedule applied to a contraction on a target."""

    problem: Contraction
    schedule: Schedule
    target: Target
    reversible: bool = False  # The kernel's last constant says whether to take its tiles backwards.

    @cached_property
    def known(self) -> dict[object, object]:
        """See `per_plan`."""
        return {}

    @property
    def variants(self) -> "list[Plan]":
        """A plan for each of the kernel's schedules, smallest first."""
        schedules = (*self.schedule.smaller, replace(self.schedule, smaller=()))
        return [
            replace(self, problem=rescaled(self.problem, 2.0**x.scale), schedule=x)
            for x in schedules
        ]

    @cached_property
    def segments(self) -> "list[Plan]":
        """A plan for each of the sums that a tile adds up in turn."""
        if self.problem.addend is None:
            return [self]
        *rows, k = self.schedule.boxes
        first, second = self.problem.sums
        schedule = replace(self.schedule, boxes=(*rows, k[-1:]))
        return [replace(self, problem=first), replace(self, problem=second, schedule=schedule)]

    @cached_property
    def instruction(self) -> Matrix | None:
        return self.target.matrix_for(x.dtype for x in self.problem.factors)

    @cached_property
    def tilings(self) -> tuple[Tiling, ...]:
        spaces: tuple[Space, ...] = (self.problem.m, self.problem.n, self.problem.k)
        return tuple(map(Tiling, spaces, self.schedule.boxes, self.schedule.tile))

    @cached_property
    def kernel_problem(self) -> Contraction:
        """What the main kernel computes."""
        return self.problem.split(self.schedule.splits)[0] if self.leaves_parts else self.problem

    @property
    def leaves_parts(self) -> bool:
        """Whether the main kernel writes partial sums, for a second one to add."""
        return self.schedule.splits > 1 and not self.schedule.clustered

    @cached_property
    def tiles(self) -> Size:
        batches = product(dim.extent for dim in self.problem.batch) * self.schedule.splits
        return batches * self.tilings[0].tiles * self.tilings[1].tiles

    @cached_property
    def steps(self) -> int:
        """The most steps that a tile's main loop typically takes."""
        steps = sum(typical(x.tilings[2].tiles) for x in self.segments)
        return int(ceil_div(steps, self.schedule.splits))

    @cached_property
    def mean_steps(self) -> float:
        """Stride phases differ in their taps."""
        tables = [dim.extent.table for dim in self.problem.k if isinstance(dim.extent, Lookup)]
        return self.steps * math.prod(statistics.fmean(table) / max(table) for table in tables)

    @cached_property
    def dram_cycles(self) -> float:
        """The time to touch once what the contraction needs of each tensor."""
        chip = self.target.chip
        return self.problem.touched_bytes / (chip.dram_bytes * chip.units)


def per_plan[**P, T](
    function: Callable[Concatenate[Plan, P], T],
) -> Callable[Concatenate[Plan, P], T]:
    """Keeps a function's results in the plan itself, which is too deep to hash quickly."""

    @wraps(function)
    def kept(plan: Plan, /, *arguments: P.args, **named: P.kwargs) -> T:
        known, key = plan.known, (function, *arguments, *named.items())
        if key not in known:
            known[key] = function(plan, *arguments, **named)
        return cast(T, known[key])

    return kept


def split_cycles(problem: Contraction, target: Target, splits: int) -> float:
    """What it costs to write partial sums, and to add them in a second dispatch."""
    if splits == 1:
        return 0
    partial_bytes = 4 * splits * volume(problem.batch + problem.m + problem.n)
    traffic = partial_bytes / (target.chip.dram_bytes * target.chip.units)
    return _SUM_CYCLES + _CYCLES_PER_SPLIT * splits + 1.4 * traffic


_SUM_CYCLES, _CYCLES_PER_SPLIT = 1800, 24

# Longer sums are split. A matrix unit truncates as it adds, so its error grows with the length.
# Software Vulkan, with its few units, cuts off a thread's loops after 65,535 iterations.
_LONGEST_SUM, _LONGEST_SOFTWARE_SUM = 1 << 17, 1 << 15


def longest_sum(slots: int) -> int:
    return _LONGEST_SOFTWARE_SUM if slots < 64 else _LONGEST_SUM


def split_choices(problem: Contraction, tiles: int, steps: int, slots: int) -> list[int]:
    """Splits worth trying for `tiles` tiles of `steps` steps, where `slots` tiles run at once."""
    if not problem.can_be_split:
        return [1]
    least = ceil_div(volume(problem.k), longest_sum(slots))
    wanted = {1, *(slots * waves // share // tiles for waves, share in ((1, 4), (1, 2), (1, 1)))}
    if tiles < 2 * slots:
        wanted |= {2 * slots // tiles, 3 * slots // tiles}
    counts = {min(max(splits, least), max(steps // 4, 1)) for splits in wanted}
    return sorted({ceil_div(steps, ceil_div(steps, splits)) for splits in counts})
