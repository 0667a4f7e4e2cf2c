"""Computes a workgroup's results again, one by one, with no product by an inserted zero."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext

from .. import vectors
from ..builder import Flag, Index, all_of, compare
from ..epilogue import Epilogue
from ..shared import SharedArray
from ..tensor import Tensor
from ..walk import digits
from .frame import Frame, Place


class Redo:
    """Zero times an infinity spoils sums that do not depend on it. A finite sum is right."""

    def __init__(self, frame: Frame) -> None:
        """Must be followed by a barrier."""
        self._frame, self._kernel = frame, frame.kernel
        self._vote = SharedArray(frame.kernel, "i32", 4, 1)
        self._vote.clear()

    def run_if(self, spoilt: Flag) -> None:
        """Runs if any thread says so."""
        frame, kernel = self._frame, self._kernel
        with kernel.when(spoilt):
            self._vote.write(0, kernel.constant(1))
        kernel.effect("gpu.barrier")
        one = self._vote.read(
            0, 1
        )  # As a step, it keeps the loops rolled and out of the registers.
        with kernel.variant(compare("ne", one, 0), kernel.workgroups):
            problem, roles = frame.plan.kernel_problem, frame.roles
            factors = [Tensor(kernel, x, roles.dims[0], 1) for x in problem.factors]
            epilogue = Epilogue(kernel, problem, roles.dims[0], 1)
            dims = roles.order(roles.problem.out)
            with (
                nullcontext(0) if roles.sums_pixels else frame.each_tile() as number,
                self._each(frame.tile(number), dims, kernel.thread, one * kernel.threads) as place,
            ):
                points = frame.result_points(place)
                total = kernel.value(self._sum(factors, place, one))
                epilogue.finish(points, total, epilogue.fetch(points))

    def _sum(self, factors: Sequence[Tensor], result: Place, one: Index) -> Index:
        frame, roles = self._frame, self._frame.roles
        total: list[Index] = [self._kernel.constant(0, frame.plan.problem.accumulator)]
        with frame.each_tile(total) if roles.sums_pixels else nullcontext(0) as number:
            tile = frame.tile(number)
            origin = [tile[i] if i in roles.summed else x for i, x in enumerate(result)]
            with self._each(origin, roles.summed, 0, one, total) as place:
                points = frame.points(place, range(len(place)))
                exists = all_of(*(point.valid for point in points))
                points[-1] = points[-1].only_if(exists)
                x, y = (vectors.widen(x.load(points), x.access.dtype) for x in factors)
                total[0] = vectors.multiply_add(x, y, self._kernel.value(total[0]))
        return total[0]

    @contextmanager
    def _each(
        self, origin: Place, dims: Sequence[int], start: Index, step: Index, *state: list[Index]
    ) -> Iterator[Place]:
        """Points of the workgroup's box along `dims`."""
        sides = [self._frame.geometry.box[i] for i in dims]
        with self._kernel.loop(start, math.prod(sides), step, *state) as number:
            local = dict(zip(dims, digits(number, sides), strict=False))
            yield self._frame.moved(origin, [local.get(i, 0) for i in range(len(origin))])
