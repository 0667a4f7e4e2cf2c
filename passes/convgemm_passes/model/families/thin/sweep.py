"""How a workgroup's threads share the visiting of a box."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

from ...size import ceil_div

_COALESCED = 8  # neighbours in memory that neighbouring threads take


class Sweep:
    """The threads form a box too, which moves by constants: no pass needs a division."""

    def __init__(self, counts: Sequence[int], periods: Sequence[int], threads: int) -> None:
        """A side of the threads' box keeps in step with the axis's `period` of padding."""
        self.counts, self._periods = counts, periods
        self.sides = min(self._boxes(len(counts) - 1, threads, 1), key=self._score)

    def place(self, thread: Any) -> list[Any]:
        """Threads past the box have none of their own, and repeat one."""
        return [thread // math.prod(self.sides[i + 1 :]) % x for i, x in enumerate(self.sides)]

    def passes(self) -> Iterator[tuple[int, ...]]:
        return itertools.product(*map(range, [0] * len(self.sides), self.counts, self.sides))

    def _score(self, sides: tuple[int, ...]) -> tuple[float, list[int]]:
        passes = list(map(ceil_div, self.counts, sides))
        # Each pass along an axis has a bounds check of its own.
        return math.prod(passes) + 0.2 * sum(passes), [-side for side in reversed(sides)]

    def _boxes(self, axis: int, room: int, together: int) -> Iterator[tuple[int, ...]]:
        if axis < 0:
            yield ()
            return
        count, period = self.counts[axis], self._periods[axis]
        sides = {ceil_div(count, ceil_div(count, side)) for side in range(1, min(count, room) + 1)}
        sides = {min(ceil_div(side, period) * period, count) for side in sides}
        sides |= {side for side in range(1, min(period, count) + 1) if period % side == 0}
        sides = {side for side in sides if side <= room}
        least = min(ceil_div(_COALESCED, together), max(sides))
        for side in (side for side in sides if side >= least):
            for outer in self._boxes(axis - 1, room // side, together * side):
                yield (*outer, side)
