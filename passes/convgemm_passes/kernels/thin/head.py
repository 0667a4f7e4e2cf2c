"""An image that is never stored: a pointwise layer makes each of its tiles."""

from ...model.pointwise import VECTOR
from .. import pointwise, vectors
from ..builder import Value
from ..epilogue import Evaluator
from ..tensor import Tensor, masked
from ..walk import Point, numbered
from .factors import Factor


class Head(Factor):
    """In multiply-adds, straight from memory. A back end may know better."""

    reads = VECTOR  # neighbouring channels at once

    def _bind(self, reader: type[Tensor]) -> None:
        kernel, problem = self.frame.kernel, self.frame.problem.head
        assert problem
        self._problem = problem
        self.tensor, self._filter = (
            Tensor(kernel, x, problem.k[0], self.reads) for x in problem.factors
        )
        self._epilogue = Evaluator(
            kernel, problem.epilogue, problem.extras, problem.n[0], self._run_length()
        )

    def _run_length(self) -> int:
        return self.vector

    def _load(self, point: Point) -> Value:
        kernel, problem, pixel = self.frame.kernel, self._problem, self._pixel(point)
        column, (k,) = point.values[self._dims[-1].name], problem.k

        def read(tensor: Tensor, *points: Point) -> Value:
            return vectors.widen(tensor.load(points, zero=False), self._dtype)

        sums = pointwise.products(
            kernel,
            self.frame.geometry.head.channels,  # type: ignore[union-attr]
            self.vector,
            lambda i: read(self.tensor, pixel, Point({k.name: i})),
            lambda j, i: read(self._filter, pointwise.filter_at(problem, column + j, i)),
        )
        operands = self._epilogue.fetch([pixel, pointwise.filter_at(problem, column)])
        return masked(kernel, self._epilogue.result(sums, operands), point.valid, 0)

    def _pixel(self, point: Point) -> Point:
        """A point of the image, as the pointwise layer numbers it."""
        kernel = self.frame.kernel
        number = numbered((point.values[x.name], kernel.size(x.extent)) for x in self._dims[:-1])
        return pointwise.pixel_at(kernel, self._problem, number).only_if(point.valid)
