"""How a factor gets from memory to a worker: at once, or through a tile in shared memory."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from ...model.contraction import Axis, Dim
from ...model.families.thin.block import SHARED
from ...model.families.thin.dealing import Deal, best_deal
from ...model.families.thin.memory import sweep_of
from ...model.families.thin.sweep import Sweep
from ...model.families.thin.tile import Tile
from ...model.types import BYTES
from .. import vectors
from ..builder import Flag, Index, Value, all_of, less
from ..shared import SharedArray
from ..tensor import Tensor
from ..walk import Point
from .frame import Frame, Place


def visit(thread: Index, sweep: Sweep, vector: int) -> Iterator[tuple[list[Index], Flag]]:
    """A thread's places in a box whose last side is counted in vectors, and if it has each."""
    own, active = sweep.place(thread), less(thread, math.prod(sweep.sides))
    for step in sweep.passes():
        place = [x + y for x, y in zip(own, step, strict=True)]
        yield [*place[:-1], place[-1] * vector], all_of(active, *map(less, place, sweep.counts))


def deal_of(
    frame: Frame, sweep: Sweep, tile: Tile, vector: int, offset: Callable[[list[Any]], Any]
) -> Deal:
    """The best for a sweep over a tile, given the `offset` there of each place."""
    kernel, width = frame.kernel, BYTES[tile.dtype]

    def address(place: list[Any]) -> Any:
        return offset([*place[:-1], place[-1] * vector]) * width

    return best_deal(sweep, vector * width, address, kernel.threads, kernel.target)


class Factor:
    """A shared tile is filled through registers. A back end may know a better way."""

    waits = False  # What completes its copy starts with a barrier.

    def __init__(self, frame: Frame, side: int, reader: type[Tensor] = Tensor) -> None:
        geometry, block = frame.geometry, frame.block
        self.frame, self.tile, self.runs = frame, geometry.tiles[side], block.runs[side]
        self.side, self.is_shared = side, block.copies[side] == SHARED
        self._spans, self._dtype = self.tile.footprint.spans, self.tile.footprint.access.dtype
        self.vector = int(geometry.copy_vector(side)) if self.is_shared else self.runs.length
        self._dims = [Dim(str(j), span.axis.extent) for j, span in enumerate(self._spans)]
        self._bind(reader)
        if self.is_shared:
            size = self.tile.size * geometry.copies_of(side)
            self.array = SharedArray(frame.kernel, self.tile.dtype, size, self._unit())

    @property
    def is_asynchronous(self) -> bool:
        """Whether a copy may write its tile as soon as it starts."""
        return False

    def fetch(self, origin: Place, stage: Index, wanted: Flag = True) -> Callable[[], None]:
        """Starts to copy a tile. Returns what completes the copy."""
        loaded = [
            (offset, present, self._load(point.only_if(all_of(present, wanted))))
            for point, offset, present in self._copies(origin, stage)
        ]

        def complete() -> None:
            for offset, present, run in loaded:
                with self.frame.kernel.when(present):
                    converts = self.tile.dtype != self._dtype
                    self.array.write(offset, self._widened(run) if converts else run)

        return complete

    def read(self, run: int, origin: Place, worker: Place, stage: Index) -> Callable[[], Value]:
        """Starts to read a run of a thread's block. Returns what gives it in the sums' type."""
        start = self.runs.starts[run].tolist()
        if self.is_shared:
            offset = stage * self.tile.size + self.tile.corner(worker) + self.tile.offset(start)
            value = self.array.read(offset, self.runs.length)
        else:
            local = [x * side for x, side in zip(worker, self.frame.block.sides, strict=True)]
            value = self._load(self._point(self.frame.moved(origin, local), start))
        return lambda: self._widened(value)

    def _bind(self, reader: type[Tensor]) -> None:
        access = replace(self.tile.footprint.access, axes=tuple(map(Axis.along, self._dims)))
        self.tensor = reader(self.frame.kernel, access, self._dims[-1], self.vector)
        self.vector = self.tensor.vector

    def _unit(self) -> int:
        return math.gcd(self.runs.length, self.vector)

    def _load(self, point: Point) -> Value:
        return self.tensor.load([point])

    def _widened(self, run: Value) -> Value:
        return vectors.widen(run, self._dtype)

    def _copies(self, origin: Place, stage: Index) -> Iterator[tuple[Point, Index, Flag]]:
        """A thread's vectors: where each comes from, where it goes, and whether it exists."""
        tile, vector = self.tile, self.vector
        sweep = sweep_of(self.frame.geometry, tile, vector)
        thread: Index = self.frame.kernel.thread
        if self.frame.geometry.is_cached(self.side):  # Past the cache, each line takes a turn.
            thread = deal_of(self.frame, sweep, tile, vector, tile.offset).rank(thread)
        for place, present in visit(thread, sweep, vector):
            positions = [x - margin for x, margin in zip(place, tile.margins, strict=True)]
            yield self._point(origin, positions), stage * tile.size + tile.offset(place), present

    def _point(self, origin: Place, positions: Sequence[Index]) -> Point:
        kernel, roles, at, inside = self.frame.kernel, self.frame.roles, {}, []
        for dim, span, position in zip(self._dims, self._spans, positions, strict=True):
            corner = sum(origin[roles.place(name)] * rate for name, rate in span.axis.terms)
            corner += kernel.size(span.axis.offset)
            at[dim.name] = corner + position * span.step + span.first
            inside.append(less(at[dim.name], kernel.size(dim.extent)))
        return Point(at, all_of(*inside))
