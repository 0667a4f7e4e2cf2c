"""Takes sums to the epilogue: from a thread's registers, or through shared memory."""

import functools
import math
from collections.abc import Callable

from ...model.contraction import Contraction
from ...model.families.thin.sweep import Sweep
from .. import vectors
from ..builder import Index, Value, all_of, less
from ..epilogue import Epilogue, Evaluator
from ..kernel import Kernel
from ..shared import SharedArray
from ..tail import Tail
from ..walk import Point, digits
from .factors import visit
from .frame import Frame, Place

_BATCH = 4  # runs whose loads are under way together

MakeTail = Callable[[Kernel, Contraction, int, int], Tail]


class Results:
    """Shared memory holds a copy of the tile for each part of the sum. They are added in order."""

    def __init__(self, frame: Frame, make_tail: MakeTail) -> None:
        geometry, roles = frame.geometry, frame.roles
        self._frame, self.tile, self.is_staged = frame, geometry.tiles[2], geometry.stages_result
        self._dims = roles.order(roles.problem.out)
        last = roles.dims[self._dims[-1]]
        length = int(geometry.drain_vector) if self.is_staged else frame.block.result_run
        kernel, problem = frame.kernel, frame.plan.kernel_problem
        if problem.tail:
            self._epilogue = Evaluator(kernel, problem.epilogue, problem.extras, last, length)
            self._tail = make_tail(kernel, problem, geometry.pixels, length)
            self._tail.preload(kernel.thread, kernel.threads)
        else:
            self._epilogue = Epilogue(kernel, problem, last, length)
        if self.is_staged:
            unit = math.gcd(length, 8 if geometry.packed else frame.block.result_run)
            size = self.tile.size * geometry.parts
            self.array = SharedArray(frame.kernel, self.tile.dtype, size, unit)

    def finish(self, origin: Place, local: Place, sums: Value) -> None:
        points = self._frame.result_points(self._frame.moved(origin, local))
        self._store(local, points, self._epilogue.result(sums, self._epilogue.fetch(points)))

    def run_tail(self, origin: Place) -> None:
        """Run by the whole workgroup, once the tile's results are finished."""
        frame, kernel, dims = self._frame, self._frame.kernel, self._frame.roles.pixels

        def pixels(row: Index) -> list[Point]:
            local = dict(zip(dims, digits(row, [frame.geometry.box[i] for i in dims]), strict=True))
            return frame.points(
                frame.moved(origin, [local.get(i, 0) for i in range(len(origin))]), dims
            )

        self._tail.run(0, frame.geometry.pixels, pixels, kernel.thread, kernel.threads)

    def _store(self, local: Place, points: list[Point], run: Value) -> None:
        if isinstance(self._epilogue, Epilogue):
            self._epilogue.store(points, run)
            return
        frame, row, column = self._frame, local[0] * 0, local[0] * 0
        for i in frame.roles.pixels:
            row = row * frame.geometry.box[i] + local[i]
        for i in frame.roles.columns:
            column = column * frame.roles.extents[i] + local[i]
        inside = (less(local[i], frame.roles.extents[i]) for i in frame.roles.columns)
        with frame.kernel.when(all_of(*inside)):
            self._tail.put(row, column, run)

    def drain(self, origin: Place) -> None:
        """Run by the whole workgroup, once the sums are staged."""
        frame, epilogue = self._frame, self._epilogue
        counts = [frame.geometry.box[i] for i in self._dims]
        counts[-1] //= epilogue.length
        sweep = Sweep(counts, [self.tile.period_along(i) for i in self._dims], frame.kernel.threads)
        visits = list(visit(frame.kernel, sweep, epilogue.length))
        for first in range(0, len(visits), _BATCH):
            fetched = []
            for place, present in visits[first : first + _BATCH]:
                local: Place = [0] * len(origin)
                for i, x in zip(self._dims, place, strict=True):
                    local[i] = x
                points = frame.result_points(frame.moved(origin, local))
                fetched.append((present, local, points, epilogue.fetch(points)))
            for present, local, points, operands in fetched:
                with frame.kernel.when(present):
                    self._store(local, points, epilogue.result(self._total(local), operands))

    def _total(self, local: Place) -> Value:
        offset, length = self.tile.offset_of(local), self._epilogue.length
        parts = range(self._frame.geometry.parts)
        sums = (self.array.read(offset + part * self.tile.size, length) for part in parts)
        return functools.reduce(vectors.add, sums)
