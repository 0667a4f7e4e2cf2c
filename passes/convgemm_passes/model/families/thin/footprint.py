"""The box of a tensor that one worker's block of the contraction touches."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ...contraction import Access, Axis
from ...size import Parameter, Size, divides, evaluate, leaves
from ...types import BYTES
from .roles import Roles

CHUNK = 8  # elements in a row of a matrix fragment, and the most in any vector
_LONGEST_AXIS = 1 << 30  # Coordinates are 32 bits.


@dataclass(frozen=True)
class Span:
    """Position `p` is the coordinate `first + p*step`, counted from the block's corner."""

    axis: Axis  # Its offset is only what is not known until run time.
    first: int
    step: int
    positions: Any  # of each of the block's points
    rates: tuple[int, ...]  # how far one place along each dimension moves the coordinate
    moves: tuple[int, ...]  # in positions, from a worker to the next along each dimension

    @cached_property
    def count(self) -> int:
        return int(self.positions.max()) + 1

    @cached_property
    def period(self) -> int:
        """Every worker starts at a multiple of this position."""
        return math.gcd(*self.moves) or 1


@dataclass(frozen=True)
class Runs:
    """Elements that are neighbours in a line, and move together. They are numbered as used."""

    length: int
    starts: Any  # for each run, its position along each axis
    rows: Any  # for each run, the row of the image that it is part of
    run: Any  # for each of the block's points
    slot: Any  # likewise: its place in the run

    @cached_property
    def places(self) -> dict[tuple[int, int], tuple[int, ...]]:
        """For each run and slot, a point of the block that uses it."""
        run, slot = np.broadcast_arrays(self.run, self.slot)
        return {(int(run[at]), int(slot[at])): at for at in np.ndindex(run.shape)}


class Footprint:
    """Axes that are too short for a vector are joined, if the dimensions in them are `whole`.

    So a filter row over three channels is one line. With a `pitch`, such a pixel is instead
    widened to that many elements in shared memory.
    """

    def __init__(
        self,
        roles: Roles,
        access: Access,
        block: Sequence[int],
        whole: Collection[int],
        pitch: int = 0,
        in_memory: bool = True,
    ) -> None:
        self.roles, self.access, self.block, self.pitch = roles, access, block, pitch
        self._in_memory = in_memory  # and not only in a shared tile, where pixels are adjacent
        self._spacing = roles.spacing if in_memory else (1,) * len(block)
        axes = list(access.axes)
        while len(axes) > 1 and self._joins(axes[-2], axes[-1], whole):
            axes[-2:] = [_joined(*axes[-2:])]
        self.spans = [self._span(axis, axis is axes[-1]) for axis in axes]
        # How far a position moves along a line, for each of the innermost axes.
        self.in_line = (pitch, 1) if 0 < pitch < CHUNK else (1,)

    @cached_property
    def alignment(self) -> int:
        """What every worker's start in a line of shared memory is a multiple of."""
        inner = zip(self.spans[::-1], self.in_line[::-1], strict=False)
        return math.gcd(CHUNK, *(move * size for span, size in inner for move in span.moves))

    def vector(self, box: Sequence[Any], limit: int) -> Any:
        """The widest aligned load from the tensor, for boxes of these sides."""
        axis = self.spans[-1].axis
        width: Any = min(limit, CHUNK, 16 // BYTES[self.access.dtype])
        while not (divides(width, axis.extent) and divides(width, axis.offset)):
            width //= 2
        for name, rate in axis.terms:
            i = self.roles.place(name)
            extent, step = self.roles.dims[i].extent, box[i] if self._spacing[i] == 1 else 1
            moves = box[i] < extent if isinstance(extent, int) else i not in self.roles.phases
            width = np.gcd(width, rate * step * (moves | (self._spacing[i] > 1)))
        return width

    def runs(self, length: int) -> Runs:
        """Runs are aligned as far as the workers are. Rows of the image come one after another."""
        outer, inner = self.spans[: -len(self.in_line)], self.spans[-len(self.in_line) :]
        along = sum(span.positions * size for span, size in zip(inner, self.in_line, strict=True))
        unit = min(length, self.alignment)
        shift = int(np.min(along)) // unit * unit
        index, slot = np.divmod(along - shift, length)
        sliding = [i for i in self.roles.pixels[:-1] if self.block[i] > 1]
        slides = [any(span.rates[i] for i in sliding) for span in outer]
        order = sorted(range(len(outer)), key=lambda j: not slides[j])
        shape = [*(outer[j].count for j in order), int(index.max()) + 1]
        keys = np.ravel_multi_index([*(outer[j].positions for j in order), index], shape)
        distinct = np.unique(keys)
        *places, index = np.unravel_index(distinct, shape)
        start = index * length + shift
        starts = [places[order.index(j)] for j in range(len(outer))]
        starts += np.divmod(start, self.pitch) if len(inner) == 2 else [start]
        rows = distinct // math.prod(shape[sum(slides) :])
        return Runs(length, np.stack(starts, 1), rows, distinct.searchsorted(keys), slot)

    def _joins(self, outer: Axis, inner: Axis, whole: Collection[int]) -> bool:
        if not isinstance(inner.extent, int) or inner.checked or _at_run_time(outer.offset):
            return False
        if self.access.part and inner.extent == self.access.part.length:
            return False
        short = isinstance(outer.extent, int) and outer.extent * inner.extent < _LONGEST_AXIS
        if not short and self._in_memory:
            return False
        covered = all(self.roles.place(name) in whole for name, _ in inner.terms)
        if any(self.roles.place(name) in self.roles.pixels for name, _ in outer.terms):
            return covered and inner.extent * BYTES[self.access.dtype] < 16 and not self.pitch
        return covered and inner.extent * BYTES[self.access.dtype] % 16 != 0

    def _span(self, axis: Axis, innermost: bool) -> Span:
        roles, local, terms = self.roles, points(tuple(self.block)), dict(axis.terms)
        rates = [terms.get(d.name, 0) * s for d, s in zip(roles.dims, self._spacing, strict=True)]
        late: Size = axis.offset if _at_run_time(axis.offset) else 0
        coordinates = np.zeros((1,) * len(rates), int)
        coordinates = coordinates + (0 if late else looked_up(roles, axis.offset, local))
        coordinates = sum((x * r for x, r in zip(local, rates, strict=True) if r), coordinates)
        sides = zip(rates, self.block, roles.lengths, roles.dims, strict=True)
        moves = [
            rate * side * (side < length or _at_run_time(dim.extent))
            for rate, side, length, dim in sides
        ]
        first, step = int(coordinates.min()), 1
        if innermost:
            first -= first % CHUNK
        else:
            step = math.gcd(int(np.gcd.reduce(coordinates - first, axis=None)), *moves) or 1
        return Span(
            Axis(axis.extent, axis.terms, late),
            first,
            step,
            (coordinates - first) // step,
            tuple(rates),
            tuple(move // step for move in moves),
        )


def points(block: tuple[int, ...]) -> tuple[Any, ...]:
    """Each dimension's value at each of a block's points, as arrays that broadcast together."""
    return np.indices(block, sparse=True)


def looked_up(roles: Roles, size: Size, local: Sequence[Any]) -> Any:
    return evaluate(size, lambda x: np.array(x.table)[local[roles.place(x.dim)]])


def _at_run_time(size: Size) -> bool:
    return any(isinstance(x, Parameter) for x in leaves(size))


def _joined(outer: Axis, inner: Axis) -> Axis:
    assert isinstance(inner.extent, int)
    terms = (*((name, step * inner.extent) for name, step in outer.terms), *inner.terms)
    offset = outer.offset * inner.extent + inner.offset
    return Axis(outer.extent * inner.extent, terms, offset, outer.checked)
