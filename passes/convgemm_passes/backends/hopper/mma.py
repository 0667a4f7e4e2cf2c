"""A warpgroup's rows of the tile: wgmma on each stage."""

from ...kernels.builder import Index, Value
from ...kernels.main_loop import Tile
from ...model.families.wgmma import geometry
from ...model.families.wgmma.geometry import DEPTH_BYTES, SLAB
from ...model.types import BYTES
from ..ptx import ptx, registers
from .drain import WayOut
from .ring import Ring

_SWIZZLE_MODES = {16: 0, 128: 1, 64: 2, 32: 3}


class Wgmma:
    """`warp` counts the consumers' warps."""

    def __init__(self, ring: Ring, way_out: WayOut, warp: Index) -> None:
        self._ring, self._kernel, self._plan = ring, ring.kernel, ring.plan
        self._warp, schedule = warp, ring.plan.schedule
        self._columns, sharing = schedule.tile[1], schedule.workers[0]
        self._slabs = schedule.tile[0] // (SLAB * sharing)
        self._first_row = warp // 4 % sharing * (self._slabs * SLAB)
        self._blocks = [self._first_row + warp % 4 * 16 + i * SLAB for i in range(self._slabs)]
        self._way_out = way_out

    def start(self, tile: Tile) -> list[Index]:
        self._way_out.expect(tile, self._blocks)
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
        values, count = self._values(sums), self._columns // 2
        blocks = [(row, values[i * count :][:count]) for i, row in enumerate(self._blocks)]
        self._way_out.drain(tile, blocks, self._warp)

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
        place = self._ring.tile(stage, side)
        if self._plan.schedule.clustered:  # The upper bits then name the workgroup.
            place = self._kernel.value(place) & 0x3FFFF
        start = self._kernel.cast("extui", place // 16, "i64")
        signed = fields - (fields >> 63 << 64)
        return start + self._kernel.widened(offset // 16, "i64") + signed

    def _values(self, sums: list[Index]) -> list[Value]:
        return [self._kernel.value(x) for x in sums]
