"""A pointwise tail in mma.sync."""

from ...kernels.builder import Index, less
from ...kernels.kernel import Kernel
from ...kernels.tail import Pixels, Tail
from ...model.contraction import Contraction
from ...model.pointwise import CHUNK, ROWS, PointwiseTiles
from ...model.size import ceil_div
from .pointwise import products


def tail_of(kernel: Kernel, host: Contraction, rows: int, unit: int) -> Tail:
    assert host.tail
    kind = _MatrixTail if PointwiseTiles(host.tail, kernel.target).uses_matrices else Tail
    return kind(kernel, host, rows, unit)


class _MatrixTail(Tail):
    length = CHUNK

    def run(self, first: Index, rows: int, pixels: Pixels, thread: Index, threads: int) -> None:
        kernel, tiles, (warp, lane) = self._kernel, self._tiles, divmod(thread, 32)
        across = ceil_div(tiles.filters, tiles.columns)
        with kernel.loop(warp, ceil_div(rows, ROWS) * across, threads // 32) as number:
            top, left = number // across * ROWS, number % across * tiles.columns
            places = []
            for column in range(0, tiles.columns, 32):
                for row in (top + lane // 4, top + 8 + lane // 4):
                    at, pixel = self._points(pixels(row), left + column + lane % 4 * 8)
                    points = [at, pixel.only_if(rows % ROWS == 0 or less(row, rows))]
                    places.append((points, self._epilogue.fetch(points)))
            runs = products(kernel, tiles, (self._held, self._weights), (first + top, left), lane)
            for (points, operands), run in zip(places, runs, strict=True):
                self._epilogue.finish(points, run, operands)
