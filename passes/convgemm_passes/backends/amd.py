"""AMD's matrix instructions, MFMA and WMMA, and buffer loads whose range check is the padding."""

from collections.abc import Callable, Sequence
from functools import partial

from ..kernels import main_loop, vectors
from ..kernels.builder import Index, Value, select
from ..kernels.gather import Step
from ..kernels.kernel import Kernel, grid
from ..kernels.main_loop import Barriers, Role
from ..kernels.matrix.lanes import LaneMma
from ..kernels.matrix.stages import Stages, WordCopy
from ..kernels.walk import Point
from ..model.families.matrix import geometry
from ..model.schedule import Plan
from ..model.types import BYTES, stored


def emit(plan: Plan, parameters: int) -> Kernel:
    kernel = Kernel(plan.target, parameters, geometry.threads(plan), grid(plan.tiles, plan.target))
    kernel.fixes_subgroups = True
    stages = Stages(kernel, plan)
    # A buffer's range is 32 bits.
    copies = [
        (BufferCopy if kernel.offset_type(x) == "i32" else WordCopy)(stages, side)
        for side, x in enumerate(plan.problem.factors)
    ]
    mma = LaneMma(stages, partial(multiply, stages))
    main_loop.run(kernel, plan, Role(Barriers(kernel, plan), copies, mma))
    return kernel


def multiply(stages: Stages, a: list[Value], b: list[Value], sums: list[Value]) -> list[Value]:
    matrix, total = geometry.matrix(stages.plan), vectors.concatenate(sums)
    dtypes = [x.dtype for x in reversed(stages.plan.problem.factors)]
    length = 4 * len(a) // BYTES[matrix.dtype]
    x, y = (
        vectors.reinterpreted(vectors.concatenate(w), stored(matrix.dtype), length) for w in (a, b)
    )
    unsigned = ", ".join(f"unsigned{n}" for n, t in zip("AB", dtypes, strict=True) if t == "u8")
    options = f"{{{unsigned}}}" * bool(unsigned)
    text = (
        f"amdgpu.{matrix.kind} {'x'.join(map(str, matrix.shape))} {x} * {y} + {total} {options} "
        f": {x.type}, {y.type}, {total.type}"
    )
    return vectors.elements(stages.kernel.impure(text, total.type))


class BufferCopy(WordCopy):
    """Where nothing lies it reads just past the buffer, which gives zero."""

    def __init__(self, stages: Stages, side: int) -> None:
        super().__init__(stages, side)
        memref = self._tensor.memref
        buffer = f"{memref.type.split(', #')[0]}, #amdgpu.address_space<fat_raw_buffer>>"
        text = f"amdgpu.fat_raw_buffer_cast {memref} resetOffset : {memref.type} to {buffer}"
        self._buffer = self._kernel.impure(text, buffer)

    def fetch(self, step: Step, stage: Index) -> Callable[[], None]:
        complete = super().fetch(step, stage)
        # Or the scheduler would sink the loads to their uses, below the products.
        self._kernel.effect("rocdl.sched.barrier none")
        return complete

    def _load(self, points: Sequence[Point]) -> Callable[[], Value]:
        kernel, tensor = self._kernel, self._tensor
        offset, valid = tensor.locate(points)
        end = kernel.size(tensor.access.elements // tensor.vector)
        index = kernel.cast("index_cast", select(valid, offset, end), "index")
        text = f"memref.load {self._buffer}[{index}] : {self._buffer.type}"
        bits = kernel.pure(text, tensor.element, hoist=False)
        return lambda: bits
