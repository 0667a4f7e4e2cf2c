"""The ways from wgmma's sums to the epilogue.

Of every 8 columns, a lane holds two in row `lane // 4` of its warp's 16, and two 8 rows below.
"""

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ...kernels import vectors
from ...kernels.builder import Index, Value, less
from ...kernels.epilogue import Epilogue, Evaluator
from ...kernels.kernel import Kernel
from ...kernels.main_loop import Tile
from ...kernels.walk import Point
from ...model.contraction import SPLIT, volume
from ...model.families.wgmma import geometry
from ...model.families.wgmma.geometry import SLAB, STRIP, WARPGROUP
from ...model.size import ceil_div
from ...model.types import BYTES
from ...model.windows import Windows
from ..ampere.tail import tail_of
from ..ptx import lane_id, load_shared, ptx, registers, sync_warp
from .residuals import Residuals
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


class WayOut:
    """Making one declares the kernel's last bindings. `warp` counts the consumers' warps."""

    def __init__(self, ring: Ring) -> None:
        self._ring, self._kernel, self._plan = ring, ring.kernel, ring.plan
        problem = ring.plan.kernel_problem
        self._runs = problem.n[-1], geometry.run_length(ring.plan)

    def prepare(self, warp: Index) -> None:
        """Run by all consumers, ahead of their first tile."""

    def expect(self, tile: Tile, rows: Sequence[Index]) -> None:
        """Run ahead of a tile's products, with the first row of each of the warp's blocks."""

    def drain(self, tile: Tile, blocks: Blocks, warp: Index) -> None:
        raise NotImplementedError


def way_out(ring: Ring) -> WayOut:
    plan = ring.plan
    return (_Held if plan.problem.tail else _Cluster if plan.schedule.clustered else _Strips)(ring)


class _Strips(WayOut):
    """Each warp passes strips of its rows through shared memory, to read them back in runs."""

    def __init__(self, ring: Ring) -> None:
        super().__init__(ring)
        self._epilogue = Epilogue(ring.kernel, ring.plan.kernel_problem, *self._runs)
        self._staged, self._tile = geometry.staged_type(ring.plan), geometry.staging_tile(ring.plan)
        self._height = geometry.strip_rows(ring.plan)
        self._windows = Windows.of(ring.plan.problem, ring.plan.tilings[0])

    def prepare(self, warp: Index) -> None:
        self._start = self._ring.staging + warp * self._tile.bytes
        self._residuals = Residuals(self._ring, self._epilogue.extras, warp)

    def expect(self, tile: Tile, rows: Sequence[Index]) -> None:
        self._residuals.request(tile, rows)

    def drain(self, tile: Tile, blocks: Blocks, warp: Index) -> None:
        lane, columns = lane_id(self._kernel), self._plan.schedule.tile[1]
        self._residuals.wait()
        for left in range(0, columns, STRIP):
            for i, (row, sums) in enumerate(blocks):
                for top in range(0, 16, self._height):
                    fragment = sums[left // 2 + top // 4 :]
                    self._drain(tile, lane, (row + top, left), 16 * i + top, fragment)

    def _drain(
        self,
        tile: Tile,
        lane: Index,
        corner: tuple[Index, int],
        own_top: int,
        fragment: list[Value],
    ) -> None:
        """`own_top` is the strip's first row among the warp's."""
        kernel, epilogue, height = self._kernel, self._epilogue, self._height
        length, width = epilogue.length, min(STRIP, self._plan.schedule.tile[1] - corner[1])
        volume, count = self._windows.volume, height // self._windows.volume
        across = min(1 << math.ceil(math.log2(width // length)), 32)
        down = min(32 // across, count)
        own = lane // across
        if geometry.spreads_rows(self._plan) and across in (2, 4):
            own = own % (8 // across) * across + own // (8 // across) % across + own // 8 * 8

        def run(row: Index, column: Index) -> _Run:
            # Each mask goes with its own point, since a load heeds only the points it uses.
            columns = tile.rows[1].point(corner[1] + column).only_if(less(column, width))
            rows = tile.rows[0].point(corner[0] + row).only_if(less(row, height))
            points = [tile.batch, columns, rows]
            held = self._residuals.held(own_top + row % height, corner[1] + column % width)
            return _Run(row, column, points, epilogue.fetch(points, held))

        def fetch(tops: Sequence[Index]) -> list[list[_Run]]:
            return [
                [run(row, lane % across * length + first) for row in self._windows.rows(own + top)]
                for top in tops
                for first in range(0, width, across * length)
            ]

        def finish(fetched: list[list[_Run]]) -> None:
            staged = [
                [(x.points, self._read(x.row % height, x.column), x.operands) for x in window]
                for window in fetched
            ]
            for window in staged:
                epilogue.finish_window(window)

        # Narrow runs make many passes. A loop over them keeps the code small.
        batch = min(count, down * max(4 // (volume * ceil_div(width, across * length)), 1))
        early = fetch(range(0, count, down)) if batch == count else []
        self._write(lane, width, fragment)
        sync_warp(kernel)
        with kernel.loop(0, count // batch, 1) as i:
            finish(early or fetch([i * batch + top for top in range(0, batch, down)]))
        sync_warp(kernel)

    def _write(self, lane: Index, width: int, fragment: list[Value]) -> None:
        if BYTES[self._staged] == 4:
            for top, column in itertools.product(range(0, self._height, 8), range(0, width, 8)):
                place = self._at(lane // 4 + top, lane % 4 * 2 + column)
                _store_pair(self._kernel, place, fragment[column // 2 + top // 4 :][:2])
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
        length = self._epilogue.length
        each = min(length, 16 // BYTES[self._staged])
        places = (self._at(row, column + i) for i in range(0, length, each))
        return vectors.concatenate(
            [load_shared(self._kernel, x, self._staged, each) for x in places]
        )

    def _at(self, row: Index, column: Index) -> Value:
        offset = self._tile.offset(*geometry.staged_at(self._plan, row, column))
        return self._kernel.value(self._start + offset)


class _Cluster(WayOut):
    """Each of a tile's splits shows its sums to the others, and finishes a share of the tile."""

    def __init__(self, ring: Ring) -> None:
        super().__init__(ring)
        self._epilogue = Epilogue(ring.kernel, ring.plan.problem, *self._runs)
        self._tile, self._start = geometry.parts_tile(ring.plan), ring.tile(0, 0)

    def drain(self, tile: Tile, blocks: Blocks, warp: Index) -> None:
        kernel, epilogue, schedule = self._kernel, self._epilogue, self._plan.schedule
        lane, threads = lane_id(kernel), WARPGROUP * schedule.workers[0]
        ptx(kernel, f"bar.sync 1, {threads};")  # No warp reads the stages any more.
        for top, sums in blocks:
            for row, column, pair in _pairs(lane, sums):
                _store_pair(kernel, self._at(top + row, column), pair)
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
                total = functools.reduce(vectors.add, parts)
                # A read whose sum nothing used could still be under way at the barrier.
                sink = self._ring.staging + kernel.thread % threads * 4
                ptx(kernel, "st.volatile.shared.b32 [$0], $1;", sink, vectors.elements(total)[0])
                epilogue.finish(points, total, operands)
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


class _Held(WayOut):
    """Each warp runs the tail on its own rows."""

    def __init__(self, ring: Ring) -> None:
        super().__init__(ring)
        kernel, problem = ring.kernel, ring.plan.problem
        self._epilogue = Evaluator(kernel, problem.epilogue, problem.extras, *self._runs)
        self._tail = tail_of(kernel, problem, geometry.held_rows(ring.plan), self._epilogue.length)

    def prepare(self, warp: Index) -> None:
        threads = 32 * geometry.consumer_warps(self._plan)
        self._tail.preload(warp * 32 + self._kernel.thread % 32, threads)
        ptx(self._kernel, f"bar.sync 1, {threads};")

    def drain(self, tile: Tile, blocks: Blocks, warp: Index) -> None:
        kernel, epilogue, lane = self._kernel, self._epilogue, lane_id(self._kernel)
        first, channels = warp * (16 * len(blocks)), volume(self._plan.problem.n)
        for i, (top, sums) in enumerate(blocks):
            for row, column, pair in _pairs(lane, sums[: channels // 2]):
                points = [tile.batch, tile.rows[1].point(column), tile.rows[0].point(top + row)]
                run = epilogue.result(vectors.concatenate(pair), epilogue.fetch(points))
                self._tail.put(first + 16 * i + row, column, run)

        def pixels(row: Index) -> list[Point]:
            return [tile.rows[0].point(blocks[0][0] + row // 16 * SLAB + row % 16)]

        sync_warp(kernel)
        self._tail.run(first, 16 * len(blocks), pixels, lane, 32)
        sync_warp(kernel)


def _pairs(lane: Index, sums: list[Value]) -> Iterator[tuple[Index, Index, list[Value]]]:
    """Each with its row in the block, and its column."""
    for i in range(0, len(sums), 2):
        yield lane // 4 + i % 4 * 4, lane % 4 * 2 + i // 4 * 8, sums[i : i + 2]


def _store_pair(kernel: Kernel, place: Index, pair: Sequence[Value]) -> None:
    ptx(kernel, "st.shared.v2.b32 [$0], {$1, $2};", place, *pair)
