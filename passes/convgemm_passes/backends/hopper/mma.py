"""A warpgroup's rows of the tile: wgmma on each stage, then the way out to the epilogue."""

import math

from ...kernels import vectors
from ...kernels.builder import Index, Value, less
from ...kernels.epilogue import Epilogue
from ...kernels.main_loop import Tile
from ...kernels.walk import Point
from ...model.families.wgmma import geometry
from ...model.families.wgmma.geometry import DEPTH_BYTES, SLAB, STRIP
from ...model.size import ceil_div
from ...model.types import BYTES
from ..ptx import lane_id, ptx, registers, sync_warp
from .ring import Ring

_SWIZZLE_MODES = {16: 0, 128: 1, 64: 2, 32: 3}


class Wgmma:
    """`warp` counts the consumers' warps."""

    def __init__(self, ring: Ring, epilogue: Epilogue, warp: Index) -> None:
        self._ring, self._kernel, self._plan = ring, ring.kernel, ring.plan
        self._epilogue, self._warp = epilogue, warp
        schedule = ring.plan.schedule
        self._columns, sharing = schedule.tile[1], schedule.workers[0]
        self._slabs = schedule.tile[0] // (SLAB * sharing)
        self._first_row = warp // 4 % sharing * (self._slabs * SLAB)
        self._staged = geometry.staged_type(ring.plan)

    def start(self, tile: Tile) -> list[Index]:
        zero = self._kernel.constant(0, self._plan.problem.accumulator)
        return [zero] * (self._slabs * self._columns // 2)

    def multiply(self, stage: Index, step: Index, sums: list[Index]) -> list[Index]:
        plan, count = self._plan, self._columns // 2
        width = BYTES[plan.problem.a.dtype]
        depth = DEPTH_BYTES // width
        a, b = ({"i8": "s8"}.get(x.dtype, x.dtype) for x in plan.problem.factors)
        if width == 1:
            types, options = f"s32.{a}.{b}", "1"
        else:
            turned = [int(geometry.transposed(plan, side)) for side in (0, 1)]
            types, options = f"f32.{a}.{b}", f"1, 1, 1, {turned[0]}, {turned[1]}"
        slot = step if plan.schedule.resident else stage
        lines, descriptors = ["wgmma.fence.sync.aligned;"], list[Index]()
        for k in geometry.live_depths(plan):
            for slab in range(self._slabs):
                at = len(sums) + len(descriptors)
                lines.append(
                    f"wgmma.mma_async.sync.aligned.m64n{self._columns}k{depth}.{types} "
                    f"{registers(slab * count, count)}, ${at}, ${at + 1}, {options};"
                )
                row = self._first_row + slab * SLAB
                descriptors += [self._descriptor(stage, 0, row, k), self._descriptor(slot, 1, 0, k)]
        lines.append("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 1;")
        return [*ptx(self._kernel, " ".join(lines), *descriptors, update=self._values(sums))]

    def settle(self, sums: list[Index]) -> list[Index]:
        return [*ptx(self._kernel, "wgmma.wait_group.sync.aligned 0;", update=self._values(sums))]

    def drain(self, tile: Tile, sums: list[Index]) -> None:
        """Each warp passes strips of its rows through shared memory, to read them back in runs."""
        lane, values, count = lane_id(self._kernel), self._values(sums), self._columns // 2
        height = 16 if BYTES[self._staged] == 2 else 8
        for left in range(0, self._columns, STRIP):
            width = min(STRIP, self._columns - left)
            for slab in range(self._slabs):
                fragment = values[slab * count + left // 2 :][: width // 2]
                for top in range(0, 16, height):
                    row = self._first_row + slab * SLAB + self._warp % 4 * 16 + top
                    self._drain_strip(
                        tile, lane, (row, left), (height, width), fragment[top // 4 :]
                    )

    def _drain_strip(
        self,
        tile: Tile,
        lane: Index,
        corner: tuple[Index, int],
        shape: tuple[int, int],
        fragment: list[Value],
    ) -> None:
        kernel, epilogue, (height, width) = self._kernel, self._epilogue, shape
        length = epilogue.length
        across = min(1 << math.ceil(math.log2(width // length)), 32)
        down = min(32 // across, height)

        def runs(top: Index) -> list[tuple[Index, Index, list[Point]]]:
            result = []
            for first in range(0, width, across * length):
                row, column = lane // across + top, lane % across * length + first
                # Each mask goes with its own point, since a load heeds only the points it uses.
                columns = tile.rows[1].point(corner[1] + column).only_if(less(column, width))
                rows = tile.rows[0].point(corner[0] + row).only_if(less(row, height))
                result.append((row, column, [tile.batch, columns, rows]))
            return result

        def fetch(tops: list[Index]) -> list[tuple[Index, Index, list[Point], list[Value]]]:
            return [(*run, epilogue.fetch(run[2])) for top in tops for run in runs(top)]

        def finish(fetched: list[tuple[Index, Index, list[Point], list[Value]]]) -> None:
            staged = [self._read(row % height, column) for row, column, _, _ in fetched]
            for sums, (_, _, points, operands) in zip(staged, fetched, strict=True):
                epilogue.finish(points, sums, operands)

        # Narrow runs make many passes. A loop over them keeps the code small.
        batch = min(height, down * max(4 // ceil_div(width, across * length), 1))
        early = fetch([*range(0, height, down)]) if batch == height else []
        self._write(lane, width, fragment)
        sync_warp(kernel)
        with kernel.loop(0, height // batch, 1) as i:
            finish(early or fetch([i * batch + top for top in range(0, batch, down)]))
        sync_warp(kernel)

    def _write(self, lane: Index, width: int, fragment: list[Value]) -> None:
        """A lane holds, of every 8 columns, two in row `lane // 4` and two 8 rows below."""
        if BYTES[self._staged] == 4:
            for column in range(0, width, 8):
                place = self._staging(lane // 4, lane % 4 * 2 + column)
                pair = fragment[column // 2 :][:2]
                ptx(self._kernel, "st.shared.v2.b32 [$0], {$1, $2};", place, *pair)
            return
        rounding = " ".join(
            f"cvt.rn.{self._staged}x2.f32 h{i}, ${2 * i + 2}, ${2 * i + 1};" for i in range(4)
        )
        store = "stmatrix.sync.aligned.m8n8.x4.shared.b16 [$0], {h0, h1, h2, h3};"
        for column in range(0, width, 16):
            place = self._staging(lane % 16, lane // 16 * 8 + column)
            block = fragment[column // 2 :][:8]
            ptx(self._kernel, f"{{ .reg .b32 h<4>; {rounding} {store} }}", place, *block)

    def _read(self, row: Index, column: Index) -> Value:
        kernel, length = self._kernel, self._epilogue.length
        each = min(length, 16 // BYTES[self._staged])
        dtype, pieces = vectors.vector_type(self._staged, each), []
        for i in range(0, length, each):
            place = self._staging(row, column + i)
            pointer = kernel.pure(
                f"llvm.inttoptr {place} : i32 to !llvm.ptr<3>", "!llvm.ptr<3>", hoist=False
            )
            alignment = each * BYTES[self._staged]
            text = f"llvm.load {pointer} <alignment = {alignment}> : !llvm.ptr<3> -> {dtype}"
            pieces.append(kernel.impure(text, dtype))
        return vectors.concatenate(pieces)

    def _staging(self, row: Index, column: Index) -> Value:
        tile, width = geometry.staging_tile(self._plan), BYTES[self._staged]
        line, byte = divmod(column * width, tile.line_bytes)
        offset = tile.offset(row * (width // 2) + line, byte)
        return self._kernel.value(self._ring.staging + self._warp * tile.bytes + offset)

    def _descriptor(self, stage: Index, side: int, row: Index, k: int) -> Index:
        """Where an instruction's part of a tile starts, and how it continues."""
        tile, width = geometry.shared_tile(self._plan, side), BYTES[self._plan.problem.a.dtype]
        swizzle = tile.padding.swizzle
        turned = geometry.transposed(self._plan, side)
        line, byte = (k, row * width) if turned else (row, k * width)
        panel, eight_lines = tile.lines * swizzle, 8 * swizzle
        offset = byte // swizzle * panel + line * swizzle + byte % swizzle
        if halo := geometry.halo_in_use(self._plan, side):
            # The swizzle follows the address, so a read may start at any line.
            offset = halo.line(line, byte // swizzle) * swizzle + byte % swizzle
            panel, eight_lines = halo.dilation * swizzle, halo.run_pitch * swizzle
        leading, stride = (eight_lines, panel) if turned and swizzle == 16 else (panel, eight_lines)
        fields = _SWIZZLE_MODES[swizzle] << 62 | stride // 16 << 32 | leading // 16 << 16
        start = self._kernel.cast("extui", self._ring.tile(stage, side) // 16, "i64")
        signed = fields - (fields >> 63 << 64)
        return start + self._kernel.widened(offset // 16, "i64") + signed

    def _values(self, sums: list[Index]) -> list[Value]:
        return [self._kernel.value(x) for x in sums]
