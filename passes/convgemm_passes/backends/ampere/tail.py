"""A pointwise tail in mma.sync."""

from ...kernels import vectors
from ...kernels.builder import Index, Value, less, minimum
from ...kernels.kernel import Kernel
from ...kernels.tail import Pixels, Tail
from ...model.contraction import Contraction
from ...model.size import ceil_div
from ...model.tail import CHUNK, ROWS, TailTiles
from ..ptx import address
from .fragments import Fragments, mma_sync

_UNROLLED = 4  # instructions along the channels


def tail_of(kernel: Kernel, host: Contraction, rows: int, unit: int) -> Tail:
    assert host.tail
    kind = _MatrixTail if TailTiles(host.tail, kernel.target).uses_matrices else Tail
    return kind(kernel, host, rows, unit)


class _MatrixTail(Tail):
    """A warp takes 16 rows. It reads the filters in an order that gives each lane a run of 8."""

    length = CHUNK

    def run(self, first: Index, rows: int, pixels: Pixels, thread: Index, threads: int) -> None:
        kernel, tiles, (warp, lane) = self._kernel, self._tiles, divmod(thread, 32)
        across = ceil_div(tiles.filters, tiles.columns)
        with kernel.loop(warp, ceil_div(rows, ROWS) * across, threads // 32) as number:
            top, left = number // across * ROWS, number % across * tiles.columns
            runs = []
            for block in range(tiles.columns // 32):
                for half in (0, 1):
                    row = top + half * 8 + lane // 4
                    column, pixel = self._points(pixels(row), left + block * 32 + lane % 4 * 8)
                    points = [column, pixel.only_if(rows % ROWS == 0 or less(row, rows))]
                    runs.append((16 * block + 2 * half, points, self._epilogue.fetch(points)))
            sums = self._products(first + top, left, lane)
            for start, points, operands in runs:
                run = [sums[start + i // 2 * 4 + i % 2] for i in range(CHUNK)]
                self._epilogue.finish(points, vectors.concatenate(run), operands)

    def _products(self, top: Index, left: Index, lane: Index) -> list[Value]:
        kernel, tiles, fragments = self._kernel, self._tiles, Fragments(self._kernel)
        line, dtypes = 2 * tiles.pitch, [tiles.dtype] * 2
        held = address(kernel, self._held.memref, "i32") + (top + lane % 16) * line
        own = lane % 8 // 2 * 8 + lane // 8 * 2 + lane % 2
        weights = [
            address(kernel, self._weights.memref, "i32") + minimum(x, tiles.filters - 1) * line
            for x in (left + i + own for i in range(0, tiles.columns, 32))
        ]
        sums: list[Index] = [kernel.constant(0, "f32")] * (tiles.columns // 2)

        def add(byte: Index, chunks: int) -> None:
            a = fragments.load_matrices(held + lane // 16 % chunks * 16 + byte, 2 * chunks, False)
            for block, start in enumerate(weights):
                b = [
                    fragments.load_matrices(start + byte + 16 * j, 4, False) for j in range(chunks)
                ]
                for i in range(4):
                    at = slice(16 * block + 4 * i, 16 * block + 4 * i + 4)
                    sums[at] = mma_sync(
                        dtypes, a, [x[i] for x in b], [*map(kernel.value, sums[at])]
                    )

        rounds, rest = divmod(tiles.channels // CHUNK, 2 * _UNROLLED)
        if rounds:
            with kernel.loop(0, rounds, 1, sums) as i:
                for j in range(_UNROLLED):
                    add((i * _UNROLLED + j) * 32, 2)
        for chunk in range(0, rest, 2):
            add(rounds * _UNROLLED * 32 + chunk * 16, min(rest - chunk, 2))
        return list(map(kernel.value, sums))
