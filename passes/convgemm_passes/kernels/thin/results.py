"""Takes sums to the epilogue: from a thread's registers, or through shared memory."""

import functools
import itertools
import math
import operator
from collections.abc import Callable, Iterator
from typing import Any

from ...model.contraction import Contraction
from ...model.families.thin.dealing import Deal
from ...model.families.thin.memory import worker_at
from ...model.families.thin.sweep import Sweep
from .. import vectors
from ..builder import Flag, Index, Value, all_of, equal, less, select
from ..epilogue import Epilogue, Evaluator
from ..kernel import Kernel
from ..shared import SharedArray
from ..tail import Tail
from ..walk import Point, digits, numbered
from .factors import deal_of, visit
from .frame import Frame, Place
from .pooling import SmallWindows, WholeImages

_BATCH = 4  # runs whose loads are under way together
type MakeTail = Callable[[Kernel, Contraction, int, int], Tail]


class Results:
    """Shared memory holds a copy of the tile for each part of the sum. They are added in order."""

    def __init__(self, frame: Frame, make_tail: MakeTail) -> None:
        geometry, roles = frame.geometry, frame.roles
        self._frame, self.tile, self.is_staged = frame, geometry.tiles[2], geometry.stages_result
        self._dims = roles.order(roles.problem.out)
        last = roles.dims[self._dims[-1]]
        length = int(geometry.drain_vector) if self.is_staged else frame.block.result_run
        kernel, problem, pooling = frame.kernel, frame.problem, geometry.pooling
        self._is_global = bool(pooling and pooling.outlet.is_global)
        self._pooling: SmallWindows | WholeImages | None = None
        if problem.tail:
            self._epilogue = Evaluator(kernel, problem.epilogue, problem.extras, last, length)
            self._tail = make_tail(kernel, problem, geometry.pixels, length)
            self._tail.preload(kernel.thread, kernel.threads)
        else:
            self._epilogue = Epilogue(kernel, problem, last, length, pooled=int(self._is_global))
            if pooling:
                kind = WholeImages if self._is_global else SmallWindows
                self._pooling = kind(frame, pooling, self._epilogue)
        if self.is_staged:
            unit = math.gcd(length, 8 if geometry.packed else frame.block.result_run)
            size = self.tile.size * geometry.parts
            self.array = SharedArray(frame.kernel, self.tile.dtype, size, unit)

    def finish(self, origin: Place, local: Place, sums: Value) -> None:
        points = self._frame.result_points(self._frame.moved(origin, local))
        self._finish(local, points, sums, self._epilogue.fetch(points))

    def end_tile(self, origin: Place, turn: Index) -> None:
        """Run by the whole workgroup, once the results of its `turn`th tile are finished."""
        frame, kernel, geometry = self._frame, self._frame.kernel, self._frame.geometry
        if geometry.tail:
            dims = frame.roles.pixels

            def pixels(row: Index) -> list[Point]:
                return frame.points(frame.place(origin, dims, row), dims)

            self._tail.run(0, geometry.pixels, pixels, kernel.thread, kernel.threads)
        elif isinstance(self._pooling, WholeImages):
            self._pooling.end_tile(origin, turn, *self._part())

    def drain(self, origin: Place) -> None:
        """Run by the whole workgroup, once the sums are staged."""
        frame, epilogue = self._frame, self._epilogue
        if any(frame.roles.overlaps):
            self._drain_overlapping(origin)
            return
        visits = list(self._by_entry() if self._is_global else self._by_window())
        for batch in itertools.batched(visits, _BATCH):
            fetched = []
            for local, present in batch:
                points = frame.result_points(frame.moved(origin, local))
                fetched.append((present, local, points, epilogue.fetch(points)))
            for present, local, points, operands in fetched:
                if self._pooling:  # What it keeps of a result could not leave a branch.
                    points[0] = points[0].only_if(present)
                    self._finish(local, points, self._total(local, present), operands)
                else:
                    with frame.kernel.when(present):
                        self._finish(local, points, self._total(local, True), operands)

    def _drain_overlapping(self, origin: Place) -> None:
        """Each window finishes its own pixels. Unrolled, their offsets would fill the registers."""
        frame, epilogue, pooling = self._frame, self._epilogue, self._frame.geometry.pooling
        assert pooling
        assert isinstance(epilogue, Epilogue)
        kernel, counts = frame.kernel, [int(pooling.windows(i)) for i in self._dims]
        steps = [*(pooling.sides.get(i, 1) for i in self._dims[:-1]), epilogue.length]
        counts[-1] //= epilogue.length
        with kernel.loop(kernel.thread, math.prod(counts), kernel.threads) as number:
            corner, runs = list(map(operator.mul, digits(number, counts), steps)), []
            for member in itertools.product(*(range(pooling.taps.get(i, 1)) for i in self._dims)):
                local = frame.spread(self._dims, list(map(operator.add, corner, member)))
                points = frame.result_points(frame.moved(origin, local))
                runs.append((points, self._total(local, True), epilogue.fetch(points)))
            epilogue.finish_window(runs)

    def _by_window(self) -> Iterator[tuple[Place, Flag]]:
        """A thread's runs, and whether it has each. Without a pooling a window is one pixel."""
        frame, length = self._frame, self._epilogue.length
        for place, present in visit(self._deal.rank(frame.kernel.thread), self._sweep, length):
            for member in itertools.product(*map(range, self._sides)):
                pairs = zip(place, self._sides, member, strict=True)
                yield frame.spread(self._dims, [x * side + y for x, side, y in pairs]), present

    @functools.cached_property
    def _sides(self) -> list[int]:
        """Of a window."""
        pooling = self._frame.geometry.pooling
        return [pooling.sides.get(i, 1) if pooling else 1 for i in self._dims]

    @functools.cached_property
    def _sweep(self) -> Sweep:
        """Over a tile's windows."""
        geometry = self._frame.geometry
        counts = [geometry.box[i] // x for i, x in zip(self._dims, self._sides, strict=True)]
        counts[-1] //= self._epilogue.length
        periods = [1 if geometry.pooling else self.tile.period_along(i) for i in self._dims]
        return Sweep(counts, periods, self._frame.kernel.threads)

    @functools.cached_property
    def _deal(self) -> Deal:
        frame, tile = self._frame, self.tile

        def offset(place: list[Any]) -> Any:
            return tile.offset_of(frame.spread(self._dims, place))

        if frame.geometry.pooling:
            return Deal()
        return deal_of(frame, self._sweep, tile, self._epilogue.length, offset)

    def _by_entry(self) -> Iterator[tuple[Place, Flag]]:
        """Likewise, but all of a thread's runs add to the same run of a global pooling."""
        frame, length, pooling = self._frame, self._epilogue.length, self._frame.geometry.pooling
        assert pooling
        part, entry = divmod(frame.kernel.thread, pooling.entries // length)
        kept = digits(entry * length, [frame.geometry.box[i] for i in pooling.kept])
        for place, present in visit(part, self._pooled_sweep(), 1):
            yield frame.spread((*pooling.kept, *pooling.sides), [*kept, *place]), present

    def _pooled_sweep(self) -> Sweep:
        geometry = self._frame.geometry
        assert geometry.pooling
        counts = [geometry.box[i] for i in geometry.pooling.sides]
        return Sweep(counts, [1] * len(counts), int(geometry.pooling.parts))

    def _part(self) -> tuple[Index, int, Flag]:
        """Which part of a global pooling a thread has, of how many, and whether it has one."""
        geometry, thread = self._frame.geometry, self._frame.kernel.thread
        assert geometry.pooling
        if self.is_staged:
            part = thread // (geometry.pooling.entries // self._epilogue.length)
            parts = math.prod(self._pooled_sweep().sides)
            return part, parts, less(part, parts)
        worker = worker_at(geometry, geometry.order, thread)
        part = numbered((worker[i], geometry.workers[i]) for i in geometry.pooling.sides)
        return part, int(geometry.pooling.parts), True

    def _finish(
        self, local: Place, points: list[Point], sums: Value, operands: list[Value]
    ) -> None:
        if isinstance(self._epilogue, Epilogue):
            result = self._epilogue.finish(points, sums, operands)
            if self._pooling:
                self._pooling.add(local, points, result)
            return
        frame, run = self._frame, self._epilogue.result(sums, operands)
        row = numbered((local[i], frame.geometry.box[i]) for i in frame.roles.pixels)
        column = numbered((local[i], frame.roles.extents[i]) for i in frame.roles.columns)
        inside = (less(local[i], frame.roles.extents[i]) for i in frame.roles.columns)
        with frame.kernel.when(all_of(*inside)):
            self._tail.put(row, column, run)

    def _total(self, local: Place, present: Flag) -> Value:
        offset, length = select(present, self.tile.offset_of(local), 0), self._epilogue.length
        if not self._deal.flipped:
            return self._sum_of_parts(offset, length)
        flip, half = self._deal.flip(self._frame.kernel.thread), length // 2
        first, second = (self._sum_of_parts(offset + x * half, half) for x in (flip, 1 - flip))
        kept = equal(flip, 0)
        halves = select(kept, first, second), select(kept, second, first)
        return vectors.concatenate(list(map(self._frame.kernel.value, halves)))

    def _sum_of_parts(self, offset: Index, length: int) -> Value:
        parts = range(self._frame.geometry.parts)
        sums = (self.array.read(offset + part * self.tile.size, length) for part in parts)
        return functools.reduce(vectors.add, sums)
