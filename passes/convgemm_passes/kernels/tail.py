"""Runs a pointwise layer on results that a kernel holds in shared memory."""

import math
from collections.abc import Callable, Sequence

from ..model.contraction import Access, Contraction
from ..model.pointwise import ROWS, VECTOR, PointwiseTiles
from ..model.size import ceil_div
from . import pointwise
from .builder import Index, Value, natural
from .epilogue import Epilogue
from .kernel import Kernel
from .shared import SharedArray
from .tensor import Locator, Tensor
from .walk import Point

# Where in the first layer's result a held row lies.
type Pixels = Callable[[Index], Sequence[Point]]


class Tail:
    """In multiply-adds: a thread takes a row and a few filters. A back end may know better."""

    length = VECTOR  # of the runs that leave together

    def __init__(self, kernel: Kernel, host: Contraction, rows: int, unit: int) -> None:
        """Runs of `unit` elements are put into the rows."""
        assert host.tail
        assert host.tail.b
        self._kernel, self._problem, problem = kernel, host.tail, host.tail
        self._tiles = tiles = PointwiseTiles(problem, kernel.target)
        self._pixels = Locator(kernel, Access(host.out.dtype, host.out.axes), 1)
        self._filter = Tensor(kernel, host.tail.b, problem.k[0], self.length)
        self._epilogue = Epilogue(kernel, problem, problem.n[0], self.length)
        size = ceil_div(rows, ROWS) * ROWS * tiles.pitch
        self._held = SharedArray(kernel, tiles.dtype, size, math.gcd(unit, self.length))
        self._weights = SharedArray(kernel, tiles.dtype, tiles.filters * tiles.pitch, self.length)

    def preload(self, thread: Index, threads: int) -> None:
        """Must be followed by a barrier."""
        pointwise.preload(self._tiles, self._filter, self._weights, 0, thread, threads)

    def put(self, row: Index, column: Index, run: Value) -> None:
        self._held.write(row * self._tiles.pitch + column, pointwise.as_held(self._tiles, run))

    def run(self, first: Index, rows: int, pixels: Pixels, thread: Index, threads: int) -> None:
        """Some whole subgroups take the `rows` from `first` on."""
        kernel, tiles, across = self._kernel, self._tiles, self._tiles.filters // VECTOR
        with kernel.loop(thread, rows * across, threads) as number:
            row, column = number // across, number % across * VECTOR
            points = self._points(pixels(row), column)
            operands = self._epilogue.fetch(points)
            sums = pointwise.products(
                kernel,
                tiles.channels,
                VECTOR,
                lambda k: self._held.read((first + row) * tiles.pitch + k, VECTOR),
                lambda j, k: self._weights.read((column + j) * tiles.pitch + k, VECTOR),
            )
            self._epilogue.finish(points, sums, operands)

    def _points(self, pixel: Sequence[Point], column: Index) -> list[Point]:
        kernel, problem = self._kernel, self._problem
        names = (name for axis in self._pixels.access.axes for name, _ in axis.terms)
        channel = {x: 0 for x in names if all(x not in point.values for point in pixel)}
        offset, valid = self._pixels.locate([*pixel, Point(channel)])
        number = natural(kernel.cast("trunci", offset // self._tiles.channels, "i32"))
        return [
            pointwise.filter_at(problem, column),
            pointwise.pixel_at(kernel, problem, number).only_if(valid),
        ]
