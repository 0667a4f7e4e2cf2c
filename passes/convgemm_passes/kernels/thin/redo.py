"""Computes a workgroup's results again, one by one, with no product by an inserted zero."""

import math
from collections.abc import Sequence
from contextlib import nullcontext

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
        # As a step, it keeps the loops rolled and out of the registers.
        one = self._vote.read(0, 1)
        with kernel.variant(compare("ne", one, 0), kernel.workgroups):
            problem, roles, pooling = frame.problem, frame.roles, frame.geometry.pooling
            factors = [Tensor(kernel, x, roles.dims[0], 1) for x in problem.factors]
            epilogue = Epilogue(kernel, problem, roles.dims[0], 1)
            dims, box = roles.order(roles.problem.out), frame.geometry.box
            # A thread takes all that a tile holds of a pooling's window.
            sides = [min(pooling.sides.get(i, 1), box[i]) if pooling else 1 for i in dims]
            taps = [side + roles.overlaps[i] for i, side in zip(dims, sides, strict=True)]
            counts = [int(pooling.windows(i)) if pooling else box[i] for i in dims]
            with (
                nullcontext(0) if roles.sums_pixels else frame.each_tile() as number,
                kernel.loop(kernel.thread, math.prod(counts), one * kernel.threads) as window,
            ):
                local = [x * side for x, side in zip(digits(window, counts), sides, strict=True)]
                corner = frame.moved(frame.tile(number), frame.spread(dims, local))
                pooled: list[Index] = [epilogue.nothing()] if pooling else []
                with kernel.loop(0, math.prod(taps), one if pooling else 1, pooled) as member:
                    place = frame.moved(corner, frame.spread(dims, digits(member, taps)))
                    points = frame.result_points(place)
                    total = kernel.value(self._sum(factors, place, one))
                    result = epilogue.finish(points, total, epilogue.fetch(points))
                    if pooling:
                        terms = [kernel.value(pooled[0]), epilogue.term(points, result)]
                        pooled[0] = epilogue.pooled(terms)
                if pooling:
                    epilogue.store_pooled(frame.result_points(corner), kernel.value(pooled[0]))

    def _sum(self, factors: Sequence[Tensor], result: Place, one: Index) -> Index:
        frame, roles = self._frame, self._frame.roles
        total: list[Index] = [self._kernel.constant(0, frame.plan.problem.accumulator)]
        with frame.each_tile(total) if roles.sums_pixels else nullcontext(0) as number:
            tile = frame.tile(number)
            origin = [tile[i] if i in roles.summed else x for i, x in enumerate(result)]
            count = math.prod(frame.geometry.box[i] for i in roles.summed)
            with self._kernel.loop(0, count, one, total) as term:
                place = frame.place(origin, roles.summed, term)
                points = frame.points(place, range(len(place)))
                exists = all_of(*(point.valid for point in points))
                points[-1] = points[-1].only_if(exists)
                x, y = (vectors.widen(x.load(points), x.access.dtype) for x in factors)
                total[0] = vectors.multiply_add(x, y, self._kernel.value(total[0]))
        return total[0]
