"""Runs the fused elementwise program on finished sums, and stores the results."""

from collections.abc import Sequence

from ..model.activations import cheapened
from ..model.contraction import Access, Contraction, Dim
from ..model.program import Program, Step
from . import vectors
from .builder import Value
from .kernel import Kernel
from .tensor import Tensor
from .walk import Point


class Evaluator:
    """Runs a program on runs of `length` along `dim`. A run is valid or invalid as a whole."""

    def __init__(
        self, kernel: Kernel, program: Program, extras: Sequence[Access], dim: Dim, length: int
    ) -> None:
        self.length, self._kernel, self.program = length, kernel, program
        if kernel.target.backend == "cuda" and program.dtype in ("f16", "bf16"):
            self.program = cheapened(program)
        self._extras = [Tensor(kernel, access, dim, length) for access in extras]

    def fetch(self, points: Sequence[Point]) -> list[Value]:
        """Loads a run's operands. Runs that read the same elements share the load."""

        def load(tensor: Tensor) -> Value:
            names = {name for axis in tensor.access.axes for name, _ in axis.terms}
            return tensor.load([p for p in points if not names.isdisjoint(p.values)], zero=False)

        return [load(tensor) for tensor in self._extras]

    def result(self, sums: Value, operands: Sequence[Value]) -> Value:
        """`sums` may have been through the program's rounding step already."""
        return vectors.broadcast(self.run(self.program, sums, operands), self.length)

    def run(self, program: Program, sums: Value, operands: Sequence[Value]) -> Value:
        values = [sums, *operands]
        for step in program.steps:
            done = step is program.rounding and vectors.shape_of(sums)[0] == step.dtype
            values.append(sums if done else self.apply(step, [values[i] for i in step.operands]))
        return values[program.result]

    def apply(self, step: Step, operands: list[Value]) -> Value:
        length = max((vectors.shape_of(x)[1] for x in operands), default=1)
        operands = [vectors.broadcast(x, length) for x in operands]
        result = vectors.vector_type(step.dtype, length)
        return self._kernel.apply(step.op, step.attributes, result, *operands)


class Epilogue(Evaluator):
    def __init__(self, kernel: Kernel, problem: Contraction, dim: Dim, length: int) -> None:
        super().__init__(kernel, problem.epilogue, problem.extras, dim, length)
        self._out = Tensor(kernel, problem.out, dim, length, writable=True)

    def finish(self, points: Sequence[Point], sums: Value, operands: Sequence[Value]) -> None:
        self.store(points, self.result(sums, operands))

    def store(self, points: Sequence[Point], result: Value) -> None:
        self._out.store(points, vectors.broadcast(result, self.length))
