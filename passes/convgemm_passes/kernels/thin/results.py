"""Takes sums to the epilogue: from a thread's registers, or through shared memory."""

import functools
import math

from ...model.families.thin.sweep import Sweep
from .. import vectors
from ..builder import Value
from ..epilogue import Epilogue
from ..shared import SharedArray
from .factors import visit
from .frame import Frame, Place

_BATCH = 4  # runs whose loads are under way together


class Results:
    """Shared memory holds a copy of the tile for each part of the sum. They are added in order."""

    def __init__(self, frame: Frame) -> None:
        geometry, roles = frame.geometry, frame.roles
        self._frame, self.tile, self.is_staged = frame, geometry.tiles[2], geometry.stages_result
        self._dims = roles.order(roles.problem.out)
        last = roles.dims[self._dims[-1]]
        length = int(geometry.drain_vector) if self.is_staged else frame.block.result_run
        self._epilogue = Epilogue(frame.kernel, frame.plan.kernel_problem, last, length)
        if self.is_staged:
            unit = math.gcd(length, 8 if geometry.packed else frame.block.result_run)
            size = self.tile.size * geometry.parts
            self.array = SharedArray(frame.kernel, self.tile.dtype, size, unit)

    def finish(self, place: Place, sums: Value) -> None:
        points = self._frame.result_points(place)
        self._epilogue.finish(points, sums, self._epilogue.fetch(points))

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
                    epilogue.finish(points, self._total(local), operands)

    def _total(self, local: Place) -> Value:
        offset, length = self.tile.offset_of(local), self._epilogue.length
        parts = range(self._frame.geometry.parts)
        sums = (self.array.read(offset + part * self.tile.size, length) for part in parts)
        return functools.reduce(vectors.add, sums)
