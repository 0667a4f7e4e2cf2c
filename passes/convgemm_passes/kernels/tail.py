"""Runs a pointwise layer on results that a kernel holds in shared memory."""

import math
from collections.abc import Callable, Sequence

from ..model.contraction import Access, Contraction
from ..model.size import ceil_div
from ..model.tail import LOADS, ROWS, VECTOR, TailTiles
from . import vectors
from .builder import Index, Value, less, natural
from .epilogue import Epilogue
from .kernel import Kernel
from .shared import SharedArray
from .tensor import Locator, Tensor
from .walk import Point, digits

# Where in the first layer's result a held row lies.
Pixels = Callable[[Index], Sequence[Point]]


class Tail:
    """In multiply-adds: a thread takes a row and a few filters. A back end may know better."""

    length = VECTOR  # of the runs that leave together

    def __init__(self, kernel: Kernel, host: Contraction, rows: int, unit: int) -> None:
        """Runs of `unit` elements are put into the rows."""
        assert host.tail
        assert host.tail.b
        self._kernel, self._problem, problem = kernel, host.tail, host.tail
        self._tiles = tiles = TailTiles(problem, kernel.target)
        self._pixels = Locator(kernel, Access(host.out.dtype, host.out.axes), 1)
        self._filter = Tensor(kernel, host.tail.b, problem.k[0], self.length)
        self._epilogue = Epilogue(kernel, problem, problem.n[0], self.length)
        size = ceil_div(rows, ROWS) * ROWS * tiles.pitch
        self._held = SharedArray(kernel, tiles.dtype, size, math.gcd(unit, self.length))
        self._weights = SharedArray(kernel, tiles.dtype, tiles.filters * tiles.pitch, self.length)

    def preload(self, thread: Index, threads: int) -> None:
        """Must be followed by a barrier."""
        tiles, problem, across = self._tiles, self._problem, self._tiles.channels // self.length
        count = tiles.filters * across
        batch = min(ceil_div(count, threads), LOADS)
        with self._kernel.loop(0, ceil_div(count, batch * threads), 1) as i:
            places = [
                divmod((thread + (i * batch + j) * threads) % count, across) for j in range(batch)
            ]
            points = [
                Point({problem.n[0].name: x, problem.k[0].name: y * self.length}) for x, y in places
            ]
            runs = [self._filter.load([point]) for point in points]
            for (line, chunk), run in zip(places, runs, strict=True):
                self._weights.write(line * tiles.pitch + chunk * self.length, self._stored(run))

    def put(self, row: Index, column: Index, run: Value) -> None:
        self._held.write(row * self._tiles.pitch + column, self._stored(run))

    def run(self, first: Index, rows: int, pixels: Pixels, thread: Index, threads: int) -> None:
        """Some whole subgroups take the `rows` from `first` on."""
        kernel, tiles, across = self._kernel, self._tiles, self._tiles.filters // VECTOR
        with kernel.loop(thread, rows * across, threads) as number:
            row, column = number // across, number % across * VECTOR
            points = self._points(pixels(row), column)
            operands = self._epilogue.fetch(points)
            sums: list[Index] = [kernel.constant(0, vectors.vector_type(tiles.dtype, VECTOR))]
            with kernel.loop(0, tiles.channels // VECTOR, 1, sums) as i:
                x = self._held.read((first + row) * tiles.pitch + i * VECTOR, VECTOR)
                starts = ((column + j) * tiles.pitch + i * VECTOR for j in range(VECTOR))
                w = [vectors.elements(self._weights.read(start, VECTOR)) for start in starts]
                for k, element in enumerate(vectors.elements(x)):
                    factors = (
                        vectors.broadcast(element, VECTOR),
                        vectors.concatenate([y[k] for y in w]),
                    )
                    sums[0] = vectors.multiply_add(*factors, kernel.value(sums[0]))
            self._epilogue.finish(points, kernel.value(sums[0]), operands)

    def _points(self, pixel: Sequence[Point], column: Index) -> list[Point]:
        kernel, problem = self._kernel, self._problem
        names = (name for axis in self._pixels.access.axes for name, _ in axis.terms)
        channel = {x: 0 for x in names if all(x not in point.values for point in pixel)}
        offset, valid = self._pixels.locate([*pixel, Point(channel)])
        number = natural(kernel.cast("trunci", offset // self._tiles.channels, "i32"))
        place = digits(number, [kernel.size(dim.extent) for dim in problem.m])
        return [
            Point({problem.n[0].name: column}, less(column, self._tiles.filters)),
            Point({dim.name: x for dim, x in zip(problem.m, place, strict=True)}, valid),
        ]

    def _stored(self, run: Value) -> Value:
        dtype = self._problem.a.dtype
        return run if self._tiles.dtype == dtype else vectors.widen(run, dtype)
