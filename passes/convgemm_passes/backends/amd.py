"""AMD's matrix instructions, MFMA and WMMA, and buffer loads whose range check is the padding."""

from collections.abc import Callable
from functools import partial

from ..kernels import main_loop, vectors
from ..kernels.builder import Flag, Index, Value, select
from ..kernels.gather import Step
from ..kernels.kernel import Kernel, grid
from ..kernels.main_loop import Barriers, Role
from ..kernels.matrix.lanes import LaneMma
from ..kernels.matrix.stages import Stages, WordCopy
from ..kernels.tensor import Tensor
from ..model.families.matrix import geometry
from ..model.schedule import Plan
from ..model.types import BYTES, stored


def emit(plan: Plan, parameters: int) -> Kernel:
    kernel = Kernel(plan.target, parameters, geometry.threads(plan), grid(plan.tiles, plan.target))
    kernel.fixes_subgroups = True
    stages = Stages(kernel, plan)
    copies = [_Copy(stages, side, x, Buffer) for x in plan.segments for side in (0, 1)]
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


class Buffer(Tensor):
    """Where nothing lies it reads just past the end, which gives zero.

    A buffer's range is 32 bits. A tensor that may be larger is read plainly.
    """

    def masked(self, piece: Value, valid: Flag) -> Value:
        return piece if self._offset_type == "i32" else super().masked(piece, valid)

    def _read(self, offset: Index, valid: Flag) -> Value:
        if self._offset_type != "i32":
            return super()._read(offset, valid)
        memref, end = self.memref, self.kernel.size(self.access.elements // self.vector)
        buffer = f"{memref.type.split(', #')[0]}, #amdgpu.address_space<fat_raw_buffer>>"
        text = f"amdgpu.fat_raw_buffer_cast {memref} resetOffset : {memref.type} to {buffer}"
        return self._read_from(self.kernel.pure(text, buffer, memref), select(valid, offset, end))


class _Copy(WordCopy):
    def fetch(self, step: Step, stage: Index) -> Callable[[], None]:
        complete = super().fetch(step, stage)
        # Or the scheduler would sink the loads to their uses, below the products.
        self._kernel.effect("rocdl.sched.barrier none")
        return complete
