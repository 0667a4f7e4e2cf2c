"""Reads a factor, and runs what has been fused on its way in."""

from collections.abc import Sequence

from ..model.contraction import Contraction, Dim
from .builder import Value
from .epilogue import Evaluator
from .kernel import Kernel
from .tensor import Tensor
from .walk import Point


def factor(kernel: Kernel, problem: Contraction, side: int, dim: Dim, length: int) -> Tensor:
    if problem.is_fed(side):
        return _Fed(kernel, problem, dim, length)
    return Tensor(kernel, problem.factors[side], dim, length)


class _Fed(Tensor):
    """The padding is zeros after the program has run."""

    def __init__(self, kernel: Kernel, problem: Contraction, dim: Dim, length: int) -> None:
        assert problem.feed
        super().__init__(kernel, problem.a, dim, length)
        self._feed = Evaluator(kernel, problem.feed.program, problem.feed.extras, dim, length)

    def load(self, points: Sequence[Point], zero: bool = True) -> Value:
        result = self._feed.result(super().load(points, zero=False), self._feed.fetch(points))
        return self.masked(result, self.locate(points)[1])
