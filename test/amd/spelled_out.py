"""AMD's kernel with its matrix instruction in plain arithmetic, which any device can run."""

import functools
import itertools
import math

from convgemm_passes.kernels import main_loop, vectors
from convgemm_passes.kernels.builder import shifted
from convgemm_passes.kernels.kernel import Kernel, grid
from convgemm_passes.kernels.main_loop import Barriers, Role
from convgemm_passes.kernels.matrix.lanes import LaneMma
from convgemm_passes.kernels.matrix.stages import Stages, WordCopy
from convgemm_passes.kernels.shared import SharedArray
from convgemm_passes.model.families.matrix import geometry


def emit(plan, parameters):
    kernel = Kernel(plan.target, parameters, geometry.threads(plan), grid(plan.tiles, plan.target))
    stages = Stages(kernel, plan)
    copies = [WordCopy(stages, side, plan) for side in (0, 1)]
    mma = LaneMma(stages, _Instruction(stages))
    main_loop.run(kernel, plan, Role(Barriers(kernel, plan), copies, mma))
    return kernel


def _coordinates(layout, lane):
    """The row and the column of each of a lane's elements, as IREE defines them."""
    axes = zip(layout.strides, layout.thread, strict=True)
    thread = [lane // stride % count if count > 1 else 0 for stride, count in axes]
    outers, elements = (itertools.product(*map(range, x)) for x in (layout.outer, layout.element))
    return [
        [(outer[i] * layout.thread[i] + thread[i]) * layout.element[i] + element[i] for i in (0, 1)]
        for outer, element in itertools.product(outers, elements)
    ]


def _holder(layout, coordinates):
    """The other way round: the first lane that holds an element, and its place among the lane's."""
    lane = outer = element = 0
    for i, coordinate in enumerate(coordinates):
        rest, inner = divmod(coordinate, layout.element[i])
        lane += rest % layout.thread[i] * layout.strides[i]
        outer = outer * layout.outer[i] + rest // layout.thread[i]
        element = element * layout.element[i] + inner
    return lane, outer * math.prod(layout.element) + element


class _Instruction:
    """A wave's lanes put their words in shared memory, and each adds up its own sums from there."""

    def __init__(self, stages):
        self._stages, self._kernel = stages, stages.kernel
        self._matrix, self._width = geometry.matrix(stages.plan), geometry.width(stages.plan)
        self._words = self._matrix.layouts[0].count * self._width // 4
        size = self._kernel.threads * self._words
        self._arrays = [SharedArray(self._kernel, "i32", size, 1) for _ in "AB"]

    def __call__(self, a, b, sums):
        kernel, sums = self._kernel, list(sums)
        for array, words in zip(self._arrays, (a, b), strict=True):
            array.write(kernel.thread * self._words, vectors.concatenate(words))
        kernel.barrier()
        places = _coordinates(self._matrix.layouts[2], self._stages.lane)
        with kernel.loop(0, self._matrix.shape[2], 1, sums) as k:
            element = functools.cache(self._element)
            sums[:] = [
                vectors.multiply_add(element(0, m, k), element(1, k, n), total)
                for (m, n), total in zip(places, sums, strict=True)
            ]
        kernel.barrier()
        return sums

    def _element(self, side, row, column):
        """In the type of the sums. Where lanes hold copies, each part of a wave uses its own."""
        cast, layout, dtype = self._kernel.cast, self._matrix.layouts[side], self._matrix.dtype
        lane, place = _holder(layout, (row, column))
        lanes = math.prod(layout.thread)
        thread = self._kernel.thread // lanes * lanes + lane
        word, byte = divmod(place * self._width, 4)
        bits = self._arrays[side].read(thread * self._words + word, 1)
        shift = self._kernel.value(8 * byte)
        bits = self._kernel.pure(f"arith.shrui {bits}, {shift} : i32", "i32", bits, shift)
        if dtype == "bf16":
            return cast("bitcast", shifted(bits, 16), "f32")
        narrow = cast("trunci", bits, f"i{8 * self._width}")
        return vectors.widen(cast("bitcast", narrow, dtype), dtype)
