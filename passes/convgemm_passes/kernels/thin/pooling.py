"""Pools a thin kernel's results as they are finished."""

import math
from collections import defaultdict

from ...model.families.thin.pooling import BUFFERS, Pooling
from ..builder import Flag, Index, Value
from ..epilogue import Epilogue
from ..shared import SharedArray
from ..walk import Point, numbered
from .frame import Frame, Place

_MOST_READS = 16  # that are unrolled


class SmallWindows:
    """A thread meets each of its windows whole."""

    def __init__(self, frame: Frame, pooling: Pooling, epilogue: Epilogue) -> None:
        self._sides, self._epilogue = pooling.sides, epilogue
        self._open = defaultdict[tuple[Index, ...], list[Value]](list)
        self._corners: dict[tuple[Index, ...], list[Point]] = {}

    def add(self, local: Place, points: list[Point], result: Value) -> None:
        key = tuple(x // self._sides.get(i, 1) for i, x in enumerate(local))
        self._open[key].append(self._epilogue.term(points, result))
        if all(local[i] % side == 0 for i, side in self._sides.items()):
            self._corners[key] = points
        if len(self._open[key]) == math.prod(self._sides.values()):
            self._epilogue.store_pooled(
                self._corners.pop(key), self._epilogue.pooled(self._open.pop(key))
            )


class WholeImages:
    """Tiles take turns between two buffers, so that one barrier a tile is enough."""

    def __init__(self, frame: Frame, pooling: Pooling, epilogue: Epilogue) -> None:
        self._frame, self._pooling, self._epilogue = frame, pooling, epilogue
        self._size = int(pooling.parts * pooling.entries)
        self._array = SharedArray(frame.kernel, "f32", BUFFERS * self._size, 1)
        self._totals: dict[Index, Value] = {}

    def add(self, local: Place, points: list[Point], result: Value) -> None:
        entry = numbered((local[i], self._frame.geometry.box[i]) for i in self._pooling.kept)
        terms = [self._totals[entry]] if entry in self._totals else []
        self._totals[entry] = self._epilogue.pooled([*terms, self._epilogue.term(points, result)])

    def end_tile(self, origin: Place, turn: Index, part: Index, parts: int, has: Flag) -> None:
        """Run by the whole workgroup. A thread `has` one of the `parts`, or none."""
        frame, kernel, entries = self._frame, self._frame.kernel, self._pooling.entries
        start = turn % BUFFERS * self._size
        with kernel.when(has):
            for entry, total in self._totals.items():
                self._array.write(start + part * entries + entry, total)
        self._totals.clear()
        kernel.barrier()
        batch = max(n for n in range(1, _MOST_READS + 1) if parts % n == 0)
        with kernel.loop(kernel.thread, entries, kernel.threads) as entry:
            joined: list[Index] = [self._epilogue.nothing()]
            with kernel.loop(0, parts // batch, 1, joined) as i:
                places = (start + (i * batch + j) * entries + entry for j in range(batch))
                terms = [self._array.read(place, 1) for place in places]
                joined[0] = self._epilogue.pooled([kernel.value(joined[0]), *terms])
            points = frame.result_points(frame.place(origin, self._pooling.kept, entry))
            self._epilogue.store_pooled(points, kernel.value(joined[0]))
