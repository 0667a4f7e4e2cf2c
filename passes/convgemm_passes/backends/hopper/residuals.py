"""Fetches a tile's residuals during its products, or each strip in turn would wait for memory."""

import math
from collections.abc import Iterator, Sequence

from ...kernels.builder import Flag, Index, Value, all_of, less
from ...kernels.main_loop import Tile
from ...kernels.tensor import Tensor
from ...kernels.walk import Point
from ...model.caching import LINE_BYTES
from ...model.families.wgmma import geometry
from ...model.families.wgmma.geometry import WARP_ROWS
from ...model.size import ceil_div
from ...model.types import BYTES
from ..ampere.gather import copy_async, source_of
from ..ptx import lane_id, load_shared, ptx, sync_warp
from .ring import Ring

_RUN = 8  # elements


class Residuals:
    """Each warp copies its own rows of the first to shared memory, if there is room for them.

    It asks L2 for the others.
    """

    def __init__(self, ring: Ring, extras: Sequence[Tensor], warp: Index) -> None:
        plan = ring.plan
        self._kernel, self._columns = ring.kernel, plan.schedule.tile[1]
        self._tensors = {i: extras[i] for i in geometry.residuals(plan)}
        own = geometry.held_residual_bytes(plan) // geometry.consumer_warps(plan)
        self._held = min(self._tensors) if own else None
        self._start = ring.residual + warp * own

    def request(self, tile: Tile, blocks: Sequence[Index]) -> None:
        kernel = self._kernel
        for number, tensor in self._tensors.items():
            each = _RUN if number == self._held else LINE_BYTES // BYTES[tensor.access.dtype]
            for row, column, points, present in self._runs(tile, blocks, each):
                if number == self._held:
                    copy_async(tensor, points, self._at(row, column), present)
                else:
                    source, more, valid = source_of(tensor, points)
                    text = f"prefetch.global.L2 [$0+{more}];"
                    ptx(kernel, text, source, when=all_of(valid, present))

    def wait(self) -> None:
        if self._held is not None:
            ptx(self._kernel, "cp.async.wait_all;")
            sync_warp(self._kernel)

    def held(self, row: Index, column: Index) -> dict[int, Value]:
        """A run in one of the warp's own rows, by its tensor's number."""
        if self._held is None:
            return {}
        dtype = self._tensors[self._held].access.dtype
        return {self._held: load_shared(self._kernel, self._at(row, column), dtype, _RUN)}

    def _runs(
        self, tile: Tile, blocks: Sequence[Index], length: int
    ) -> Iterator[tuple[Index, Index, list[Point], Flag]]:
        """A lane's runs: the row among the warp's, the column, the place, and whether it has it."""
        lane, count = lane_id(self._kernel), ceil_div(self._columns, length)
        across = max(math.gcd(count, 8), 2)
        for i, first in enumerate(blocks):
            for top in range(0, WARP_ROWS, 32 // across):
                for left in range(0, count, across):
                    row, column = lane // across + top, (lane % across + left) * length
                    rows, columns = tile.rows[0].point(first + row), tile.rows[1].point(column)
                    present = less(column, self._columns)
                    yield WARP_ROWS * i + row, column, [tile.batch, columns, rows], present

    def _at(self, row: Index, column: Index) -> Index:
        return self._start + (row * self._columns + column) * 2
