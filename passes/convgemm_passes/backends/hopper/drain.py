"""The ways from wgmma's sums to the epilogue.

Of every 8 columns, a lane holds two in row `lane // 4` of its warp's 16, and two 8 rows below.
"""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass

from ...kernels import vectors
from ...kernels.builder import Index, Value, less
from ...kernels.epilogue import Epilogue
from ...kernels.kernel import Kernel
from ...kernels.main_loop import Tile
from ...kernels.unaligned import Realigned
from ...kernels.walk import Point
from ...model.contraction import SPLIT
from ...model.families.wgmma import geometry
from ...model.families.wgmma.geometry import STRIP, WARPGROUP
from ...model.size import ceil_div
from ...model.types import BYTES
from ..ptx import lane_id, ptx, registers, sync_warp
from .ring import Ring

# For each of a warp's blocks of 16 rows, its first row in the tile, and the lane's sums.
Blocks = Sequence[tuple[Index, list[Value]]]

_REMOTE_LOADS = 16  # that a thread has under way


@dataclass(frozen=True)
class _Run:
    row: Index  # in the strip
    column: Index
    points: list[Point]
    operands: list[Value]


class Strips:
    """Each warp passes strips of its rows through shared memory, to read them back in runs."""

    def __init__(self, ring: Ring, epilogue: Epilogue, warp: Index) -> None:
        self._kernel, self._plan, self._epilogue = ring.kernel, ring.plan, epilogue
        self._staged, self._tile = geometry.staged_type(ring.plan), geometry.staging_tile(ring.plan)
        self._start = ring.staging + warp * self._tile.bytes
        self._height = 16 if BYTES[self._staged] == 2 else 8

    def drain(self, tile: Tile, blocks: Blocks) -> None:
        lane, columns = lane_id(self._kernel), self._plan.schedule.tile[1]
        strips = [
            (left, row + top, sums[left // 2 + top // 4 :])
            for left in range(0, columns, STRIP)
            for row, sums in blocks
            for top in range(0, 16, self._height)
        ]
        if not geometry.has_ragged_rows(self._plan):
            for left, row, fragment in strips:
                self._drain(tile, lane, (row, left), fragment)
            return
        count = len(strips) // ceil_div(columns, STRIP)
        for first in range(count):
            rows = Realigned(self._epilogue.out, lane)
            for left, row, fragment in strips[first::count]:
                self._drain(tile, lane, (row, left), fragment, rows)
            rows.finish()

    def _drain(
        self,
        tile: Tile,
        lane: Index,
        corner: tuple[Index, int],
        fragment: list[Value],
        realigned: Realigned | None = None,
    ) -> None:
        kernel, epilogue, height = self._kernel, self._epilogue, self._height
        length, width = epilogue.length, min(STRIP, self._plan.schedule.tile[1] - corner[1])
        across = 32 if realigned else min(1 << math.ceil(math.log2(width // length)), 32)
        down = min(32 // across, height)

        def fetch(tops: Sequence[Index]) -> list[tuple[Index, _Run]]:
            result = []
            for top in tops:
                for first in range(0, width, across * length):
                    row, column = lane // across + top, lane % across * length + first
                    # Each mask goes with its own point: a load heeds only the points it uses.
                    columns = tile.rows[1].point(corner[1] + column).only_if(less(column, width))
                    rows = tile.rows[0].point(corner[0] + row).only_if(less(row, height))
                    points = [tile.batch, columns, rows]
                    result.append((top, _Run(row, column, points, epilogue.fetch(points))))
            return result

        def finish(fetched: list[tuple[Index, _Run]]) -> None:
            staged = [self._read(run.row % height, run.column) for _, run in fetched]
            for sums, (top, run) in zip(staged, fetched, strict=True):
                if realigned:
                    realigned.store(top, run.points, epilogue.result(sums, run.operands))
                else:
                    epilogue.finish(run.points, sums, run.operands)

        batch = min(height, down * max(4 // ceil_div(width, across * length), 1))
        early = fetch(range(0, height, down)) if batch == height else []
        self._write(lane, width, fragment)
        sync_warp(kernel)
        if realigned:
            for top in range(0, height, batch):
                finish(fetch(range(top, top + batch)))
        else:  # Narrow runs make many passes. A loop over them keeps the code small.
            with kernel.loop(0, height // batch, 1) as i:
                finish(early or fetch([i * batch + top for top in range(0, batch, down)]))
        sync_warp(kernel)

    def _write(self, lane: Index, width: int, fragment: list[Value]) -> None:
        if BYTES[self._staged] == 4:
            for column in range(0, width, 8):
                place = self._at(lane // 4, lane % 4 * 2 + column)
                _store_pair(self._kernel, place, fragment[column // 2 :][:2])
            return
        rounding = " ".join(
            f"cvt.rn.{self._staged}x2.f32 h{i}, ${2 * i + 2}, ${2 * i + 1};" for i in range(4)
        )
        store = "stmatrix.sync.aligned.m8n8.x4.shared.b16 [$0], {h0, h1, h2, h3};"
        for column in range(0, width, 16):
            place = self._at(lane % 16, lane // 16 * 8 + column)
            block = fragment[column // 2 :][:8]
            ptx(self._kernel, f"{{ .reg .b32 h<4>; {rounding} {store} }}", place, *block)

    def _read(self, row: Index, column: Index) -> Value:
        kernel, length = self._kernel, self._epilogue.length
        each = min(length, 16 // BYTES[self._staged])
        dtype, pieces = vectors.vector_type(self._staged, each), []
        for i in range(0, length, each):
            place = self._at(row, column + i)
            pointer = kernel.pure(
                f"llvm.inttoptr {place} : i32 to !llvm.ptr<3>", "!llvm.ptr<3>", hoist=False
            )
            alignment = each * BYTES[self._staged]
            text = f"llvm.load {pointer} <alignment = {alignment}> : !llvm.ptr<3> -> {dtype}"
            pieces.append(kernel.impure(text, dtype))
        return vectors.concatenate(pieces)

    def _at(self, row: Index, column: Index) -> Value:
        offset = self._tile.offset(*geometry.staged_at(self._plan, row, column))
        return self._kernel.value(self._start + offset)


class Cluster:
    """Each of a tile's splits shows its sums to the others, and finishes a share of the tile."""

    def __init__(self, ring: Ring, epilogue: Epilogue) -> None:
        self._kernel, self._plan, self._epilogue = ring.kernel, ring.plan, epilogue
        self._tile, self._start = geometry.parts_tile(ring.plan), ring.tile(0, 0)

    def drain(self, tile: Tile, blocks: Blocks) -> None:
        kernel, epilogue, schedule = self._kernel, self._epilogue, self._plan.schedule
        lane, threads = lane_id(kernel), WARPGROUP * schedule.workers[0]
        ptx(kernel, f"bar.sync 1, {threads};")  # No warp reads the stages any more.
        for row, sums in blocks:
            for i in range(0, len(sums), 2):
                place = self._at(row + lane // 4 + i % 4 * 4, lane % 4 * 2 + i // 4 * 8)
                _store_pair(kernel, place, sums[i : i + 2])
        ptx(kernel, "barrier.cluster.arrive.aligned; barrier.cluster.wait.aligned;")

        across, step = schedule.tile[1] // epilogue.length, threads * schedule.splits
        count = schedule.tile[0] * across
        batch = min(ceil_div(count, step), _REMOTE_LOADS // schedule.splits)
        own = tile.batch.values[SPLIT] * threads + kernel.thread % threads
        with kernel.loop(0, ceil_div(count, step * batch), 1) as i:
            runs = []
            for number in (own + (i * batch + j) * step for j in range(batch)):
                row, column = number % count // across, number % across * epilogue.length
                rows = tile.rows[0].point(row).only_if(less(number, count))
                points = [tile.batch, tile.rows[1].point(column), rows]
                runs.append((points, epilogue.fetch(points), self._parts(row, column)))
            for points, operands, parts in runs:
                epilogue.finish(points, functools.reduce(vectors.add, parts), operands)
        # A workgroup's memory must outlast the others' reads.
        ptx(kernel, "barrier.cluster.arrive.relaxed.aligned; barrier.cluster.wait.aligned;")

    def _parts(self, row: Index, column: Index) -> list[Value]:
        length, dtype = self._epilogue.length, self._plan.problem.accumulator
        kind, targets = (f".v{length}", registers(0, length)) if length > 1 else ("", "$0")
        text = (
            f"{{ .reg .b32 far; mapa.shared::cluster.u32 far, ${length}, ${length + 1}; "
            f"ld.shared::cluster{kind}.b32 {targets}, [far]; }}"
        )
        place = self._at(row, column)
        return [
            vectors.concatenate(ptx(self._kernel, text, place, rank, results=[dtype] * length))
            for rank in range(self._plan.schedule.splits)
        ]

    def _at(self, row: Index, column: Index) -> Index:
        return self._start + self._tile.offset(row, column * 4)  # type: ignore[no-any-return]


def _store_pair(kernel: Kernel, place: Index, pair: Sequence[Value]) -> None:
    ptx(kernel, "st.shared.v2.b32 [$0], {$1, $2};", place, *pair)
