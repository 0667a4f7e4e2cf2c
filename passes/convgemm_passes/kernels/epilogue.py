"""Runs the fused elementwise program on finished sums, and stores the results."""

from collections.abc import Mapping, Sequence

from ..model import combiners
from ..model.activations import cheapened
from ..model.contraction import Access, Contraction, Dim
from ..model.program import Program, Step
from . import vectors
from .builder import Value
from .kernel import Kernel
from .team import combined
from .tensor import Locator, Tensor, masked
from .walk import Point

# A run's place, its sums, and what `fetch` gave for it.
type Run = tuple[Sequence[Point], Value, Sequence[Value]]


class Evaluator:
    """Runs a program on runs of `length` along `dim`. A run is valid or invalid as a whole."""

    def __init__(
        self,
        kernel: Kernel,
        program: Program,
        extras: Sequence[Access],
        dim: Dim,
        length: int,
        writable: int | None = None,
    ) -> None:
        self.length, self._kernel, self.program = length, kernel, program
        if kernel.target.backend == "cuda" and program.dtype in ("f16", "bf16"):
            self.program = cheapened(program, kernel.target.is_ampere_or_later)
        self.extras = [Tensor(kernel, x, dim, length, i == writable) for i, x in enumerate(extras)]

    def fetch(self, points: Sequence[Point], given: Mapping[int, Value] = {}) -> list[Value]:
        """Loads a run's other operands. Runs that read the same elements share the load."""

        def load(tensor: Tensor) -> Value:
            names = {name for axis in tensor.access.axes for name, _ in axis.terms}
            return tensor.load([p for p in points if not names.isdisjoint(p.values)], zero=False)

        return [given.get(i) or load(tensor) for i, tensor in enumerate(self.extras)]

    def result(self, sums: Value, operands: Sequence[Value]) -> Value:
        """`sums` may have been through the program's rounding step already."""
        return vectors.broadcast(self.run(self.program, sums, operands), self.length)

    def run(self, program: Program, sums: Value, operands: Sequence[Value]) -> Value:
        values = [sums, *operands[: len(program.inputs) - 1]]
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
    """A pooling's results leave in runs of `pooled`, or else of `length` too."""

    def __init__(
        self, kernel: Kernel, problem: Contraction, dim: Dim, length: int, pooled: int = 0
    ) -> None:
        super().__init__(kernel, problem.epilogue, problem.extras, dim, length, problem.overwrites)
        self._problem = problem
        self._outlets = {
            i: Evaluator(kernel, x.program, x.extras, dim, (x.combiner and pooled) or length)
            for i, x in enumerate(problem.outlets)
        }
        self._outs = [
            Tensor(kernel, problem.out, dim, length, writable=True)
            if problem.overwrites is None
            else self.extras[problem.overwrites]
            for _ in range(problem.stores_out)
        ]
        self._further = [
            Tensor(kernel, x.out, dim, self._outlets[i].length, writable=True)
            for i, x in enumerate(problem.outlets)
        ]
        self._pooling = next((i for i, x in enumerate(problem.outlets) if x.combiner), None)

    def fetch(self, points: Sequence[Point], given: Mapping[int, Value] = {}) -> list[Value]:
        further = (x.fetch(points) for i, x in self._outlets.items() if i != self._pooling)
        return sum(further, super().fetch(points, given))

    def finish(self, points: Sequence[Point], sums: Value, operands: Sequence[Value]) -> Value:
        """Stores all but a pooling. Gives the result."""
        result, rest = self.result(sums, operands), operands[len(self.extras) :]
        self.store(points, result)
        for i, outlet in self._outlets.items():
            if i != self._pooling:
                self._further[i].store(points, outlet.result(self._widened(result), rest))
                rest = rest[len(outlet.extras) :]
        return result

    def store(self, points: Sequence[Point], result: Value) -> None:
        for out in self._outs:
            out.store(points, vectors.broadcast(result, self.length))

    def finish_window(self, runs: Sequence[Run]) -> None:
        """Takes a pooling's whole window from its corner on, or any one run if there is none."""
        results = [(run[0], self.finish(*run)) for run in runs]
        if self._pooling is not None:
            self.store_pooled(runs[0][0], self.pooled([self.term(*x) for x in results]))

    def term(self, points: Sequence[Point], result: Value) -> Value:
        """What a result adds to its window: nothing, if it does not exist."""
        assert self._problem.pooling
        nothing = combiners.identity(self._problem.pooling.combiner, self._term_type)
        _, exists = Locator(self._kernel, self._problem.out, 1).locate(points)
        term = result if self._term_type == self._problem.out.dtype else self._widened(result)
        return masked(self._kernel, term, exists, nothing)

    def nothing(self) -> Value:
        """The pooling of no elements."""
        assert self._problem.pooling
        nothing = combiners.identity(self._problem.pooling.combiner, self._term_type)
        return self._kernel.constant(nothing, self._term_type)

    def pooled(self, terms: list[Value]) -> Value:
        assert self._problem.pooling
        return combined(self._kernel, self._problem.pooling.combiner, terms)

    def store_pooled(self, points: Sequence[Point], total: Value) -> None:
        assert self._pooling is not None
        outlet = self._outlets[self._pooling]
        total = vectors.widen(total, self._term_type)
        self._further[self._pooling].store(points, outlet.result(total, outlet.fetch(points)))

    @property
    def _term_type(self) -> str:
        """One instruction can take the maximum of two pairs of 16-bit floats."""
        pooling = self._problem.pooling
        selects = pooling and pooling.combiner != combiners.ADD and not pooling.is_global
        return (
            self._problem.out.dtype if selects and self._kernel.target.is_ampere_or_later else "f32"
        )

    def _widened(self, result: Value) -> Value:
        return vectors.widen(result, self._problem.out.dtype)
