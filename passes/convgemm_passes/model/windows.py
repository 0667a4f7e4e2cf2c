"""Where a fused pooling's windows lie among the rows of a GEMM's tile."""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from .contraction import Contraction
from .size import ceil_div, typical
from .tiling import Tiling

type Box = tuple[int, ...]


def sides_of(problem: Contraction) -> Box:
    """Along each dimension of M. Without a pooling, a window is one row."""
    pooling = problem.pooling
    return tuple(pooling.side(dim) if pooling else 1 for dim in problem.m)


def boxes_of(
    problem: Contraction, size: int, find: Callable[[Box, Box, int], Box | None]
) -> Iterator[Box]:
    """Of whole windows. `find` takes the windows' counts, their sides, and how many a tile has."""
    sides = sides_of(problem)
    counts = tuple(map(ceil_div, (typical(dim.extent) for dim in problem.m), sides))
    if size >= math.prod(sides) and (box := find(counts, sides, size // math.prod(sides))):
        yield tuple(x * side for x, side in zip(box, sides, strict=True))


@dataclass(frozen=True)
class Windows:
    sides: Box
    box: Box

    @classmethod
    def of(cls, problem: Contraction, rows: Tiling) -> "Windows":
        return cls(sides_of(problem), rows.box)

    @property
    def volume(self) -> int:
        return math.prod(self.sides)

    def fit(self, height: int) -> bool:
        """Whether each strip of so many rows holds whole windows."""
        whole = all(x % side == 0 for x, side in zip(self.box, self.sides, strict=True))
        first = next((i for i, side in enumerate(self.sides) if side > 1), None)
        if first is None:
            return True
        return whole and height % (self.sides[first] * math.prod(self.box[first + 1 :])) == 0

    def rows(self, number: Any) -> list[Any]:
        """Those of a window, counted from the start of such a strip."""
        if self.volume == 1:
            return [number]
        first = next(i for i, side in enumerate(self.sides) if side > 1)
        strides = [math.prod(self.box[i + 1 :]) for i in range(len(self.box))]
        corner = 0
        for i in range(len(self.box) - 1, first, -1):
            number, digit = divmod(number, self.box[i] // self.sides[i])
            corner += digit * (self.sides[i] * strides[i])
        corner += number * (self.sides[first] * strides[first])
        places = itertools.product(*map(range, self.sides))
        return [corner + sum(x * y for x, y in zip(at, strides, strict=True)) for at in places]
