"""A pointwise head in mma.sync."""

from collections.abc import Callable

from ...kernels import pointwise, vectors
from ...kernels.builder import Flag, Index, all_of, equal, less, minimum, select
from ...kernels.shared import SharedArray
from ...kernels.tensor import masked
from ...kernels.thin.factors import Factor, visit
from ...kernels.thin.frame import Frame, Place
from ...kernels.thin.head import Head
from ...kernels.walk import Point, digits, numbered
from ...model.families.thin.sweep import Sweep
from ...model.pointwise import CHUNK, ROWS
from ...model.size import ceil_div
from ..ptx import address, ptx, registers
from .gather import copy_async
from .pointwise import products


def head_of(frame: Frame, side: int) -> Factor:
    assert frame.geometry.head
    return (_MatrixHead if frame.geometry.head.uses_matrices else Head)(frame, side)


class _MatrixHead(Head):
    """Its own image is copied while the tile before is multiplied."""

    reads, waits = CHUNK, True

    def __init__(self, frame: Frame, side: int) -> None:
        super().__init__(frame, side)
        kernel, tiles = frame.kernel, frame.geometry.head
        assert tiles
        self._tiles, self._rows = tiles, frame.geometry.head_rows
        self._held, self._weights = (
            SharedArray(kernel, tiles.dtype, lines * tiles.pitch, CHUNK)
            for lines in (ceil_div(self._rows, ROWS) * ROWS, tiles.filters)
        )
        # For each row, its bytes from the tile's start. An odd number marks the padding.
        self._places = SharedArray(kernel, "i32", ceil_div(self._rows, ROWS) * ROWS, 1)
        self._first = self._point(frame.slice, [0] * len(self._dims)).values[self._dims[-1].name]
        pointwise.preload(
            tiles, self._filter, self._weights, self._first, kernel.thread, kernel.threads
        )

    def fetch(self, origin: Place, stage: Index, wanted: Flag = True) -> Callable[[], None]:
        kernel, tiles, (k,) = self.frame.kernel, self._tiles, self._problem.k
        counts = [*self.tile.counts[:-1], tiles.channels // CHUNK]
        sweep = Sweep(counts, [1] * len(counts), kernel.threads)
        start = address(kernel, self._held.memref, "i32")
        with kernel.when(wanted):
            for (*place, channel), present in visit(kernel.thread, sweep, CHUNK):
                row = numbered(zip(place, counts, strict=False))
                points = [self._pixel_at(origin, place), Point({k.name: channel})]
                copy_async(self.tensor, points, start + (row * tiles.pitch + channel) * 2, present)
                with kernel.when(all_of(present, equal(channel, 0))):
                    marked = self.tile.offset([*place, 0]) * 2 + select(points[0].valid, 0, 1)
                    self._places.write(row, kernel.value(marked))

        def complete() -> None:
            ptx(kernel, "cp.async.wait_all;")
            kernel.barrier()
            with kernel.when(wanted):
                self._compute(origin)

        return complete

    def _compute(self, origin: Place) -> None:
        kernel, tiles, epilogue = self.frame.kernel, self._tiles, self._epilogue
        warp, lane = divmod(kernel.thread, 32)
        start = address(kernel, self.array.memref, "i32")
        with (
            kernel.loop(warp * ROWS, self._rows, kernel.threads // 32 * ROWS) as top,
            kernel.loop(0, tiles.filters, tiles.columns) as left,
        ):
            column = left + lane % 4 * CHUNK
            filters, places = pointwise.filter_at(self._problem, self._first + column), []
            for row in (top + lane // 4, top + 8 + lane // 4):
                place = digits(minimum(row, self._rows - 1), self.tile.counts[:-1])
                pixel = self._pixel_at(origin, place)
                marked = self._places.read(row, 1)
                target, inside = start + column * 2 + (marked & -2), equal(marked & 1, 0)
                exists = all_of(less(row, self._rows), less(column, tiles.filters))
                places.append((inside, target, exists, epilogue.fetch([pixel, filters])))
            runs = products(kernel, tiles, (self._held, self._weights), (top, left), lane)
            for (inside, target, exists, operands), run in zip(places, runs, strict=True):
                words = vectors.bitcast(epilogue.result(run, operands), "vector<4xi32>")
                kept = [masked(kernel, x, inside, 0) for x in vectors.elements(words)]
                ptx(
                    kernel, f"st.shared.v4.b32 [$0], {registers(1, 4)};", target, *kept, when=exists
                )

    def _pixel_at(self, origin: Place, place: list[Index]) -> Point:
        """Of a place in the tile."""
        margins = zip(place, self.tile.margins, strict=False)
        return self._pixel(self._point(origin, [*(x - margin for x, margin in margins), 0]))

    def _run_length(self) -> int:
        return CHUNK

    def _unit(self) -> int:
        return self.runs.length
