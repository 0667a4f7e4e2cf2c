"""Three ways to fill a stage: TMA, cp.async, and plain loads and stores."""

import math
from collections import ChainMap
from collections.abc import Callable
from itertools import islice

from ...kernels import feed, vectors
from ...kernels.builder import Flag, Index, Value, all_of, equal, less, minimum, select
from ...kernels.gather import Chunk, Step, chunks, load_chunks
from ...kernels.tensor import coordinate
from ...kernels.unaligned import Shifted
from ...model.caching import LINE_BYTES
from ...model.families.wgmma import geometry
from ...model.families.wgmma.geometry import WARPGROUP
from ...model.size import ceil_div
from ...model.types import BYTES
from ..ampere.gather import copy_chunk
from ..ptx import address, arrive, elect, fence_for_async_reads, ptx, registers, sync_warp
from .ring import MAP_BYTES, Ring

# A first coordinate at which a whole box lies outside the tensor, and so reads as zeros.
_NOWHERE = -256
_CHUNKS_AT_ONCE = 8  # in a thread's registers


class _Copy:
    arrivals = WARPGROUP  # at the stage's full barrier
    takes_part: Flag = True  # whether this one of the producer's threads does

    def __init__(self, ring: Ring, side: int, segment: int) -> None:
        self._ring, self._side, self._kernel = ring, side, ring.kernel
        plan = ring.plan.segments[segment]
        self._tile, self._gather = geometry.shared_tile(plan, side), geometry.gather(plan, side)
        self._cached = geometry.is_cached(plan, side)
        self._access = plan.problem.factors[side]
        self._width = BYTES[self._access.dtype]
        dim, vector = self._gather.dim, self._gather.vector
        self._tensor = (
            Shifted(self._kernel, self._access, dim)
            if self._gather.shifted
            else feed.factor(self._kernel, plan.problem, side, dim, vector)
        )
        self._base = address(self._kernel, self._tensor.memref, "i64")
        self._thread = self._kernel.thread % WARPGROUP

    def prefetch(self) -> None:
        """Asks L2 for the workgroup's share of a small operand. In a network, a filter is cold."""
        kernel, access = self._kernel, self._access
        most = kernel.target.chip.cache_size / 32  # A larger one would hold up the first tiles.
        if not isinstance(access.elements, int) or access.bytes > most:
            return
        end = access.bytes // 16 * 16
        each = ceil_div(end, LINE_BYTES * kernel.workgroups) * LINE_BYTES
        start = kernel.workgroup * each
        place = self._base + kernel.widened(start, "i64")
        text = "cp.async.bulk.prefetch.L2.global [$0], $1;"
        with kernel.when(less(start, end)):
            ptx(kernel, text, place, minimum(each, end - start))

    def _destination(self, stage: Index, chunk: Chunk) -> Index:
        offset = self._tile.offset(chunk.line, chunk.position * self._width)
        return self._ring.tile(stage, self._side) + offset  # type: ignore[no-any-return]


class PlainCopy(_Copy):
    def fetch(self, step: Step, stage: Index) -> Callable[[], None]:
        kernel = self._kernel
        loading = load_chunks(self._tensor, self._gather, self._thread, self._side, step)
        loaded = list(islice(loading, _CHUNKS_AT_ONCE))

        def complete() -> None:
            while loaded:
                for chunk, value in loaded:
                    words = vectors.elements(vectors.bitcast(value, "vector<4xi32>"))
                    text = f"st.shared.v4.b32 [$0], {registers(1, 4)};"
                    ptx(kernel, text, self._destination(stage, chunk), *words, when=chunk.present)
                loaded[:] = islice(loading, _CHUNKS_AT_ONCE)
            fence_for_async_reads(kernel)
            arrive(kernel, self._ring.arrival(stage, self._side))

        return complete


class AsyncCopy(_Copy):
    def fetch(self, step: Step, stage: Index) -> Callable[[], None]:
        for _, chunk in chunks(self._gather, self._thread, self._side, step):
            copy_chunk(self._tensor, chunk, self._destination(stage, chunk), self._cached)
        ptx(
            self._kernel,
            "cp.async.mbarrier.arrive.noinc.shared::cta.b64 [$0];",
            self._ring.arrival(stage, self._side),
        )
        return lambda: None


class TensorCopy(_Copy):
    """The runtime cannot pass a tensor map, so each workgroup builds its own in scratch memory."""

    arrivals = 1

    def __init__(self, ring: Ring, side: int, segment: int) -> None:
        super().__init__(ring, side, segment)
        self._axes, self._segment = geometry.map_of(ring.plan.segments[segment], side), segment
        self._map: Index = 0

    def locate_map(self, scratch: Value) -> None:
        kernel = self._kernel
        first = (address(kernel, scratch, "i64") + (MAP_BYTES - 1)) // MAP_BYTES * MAP_BYTES
        number = (self._segment * kernel.workgroups + kernel.workgroup) * 2 + self._side
        self._map = first + kernel.widened(number * MAP_BYTES, "i64")

    def build_map(self) -> None:
        """Run by one whole warp, whose threads may then issue the copy."""
        kernel, lane = self._kernel, self._kernel.thread % 32
        draft = self._ring.drafts + self._side * MAP_BYTES

        def put(field: str, operands: object, *arguments: Index, bits: int = 32) -> None:
            text = f"tensormap.replace.tile.{field}.shared::cta.b1024.b{bits} [$0], {operands};"
            ptx(kernel, text, draft, *arguments)

        if self._segment:  # The draft has held the first map.
            sync_warp(kernel)
        ptx(kernel, "st.shared.b32 [$0], 0; bar.warp.sync -1;", draft + lane * 4)
        with kernel.when(equal(lane, 0)):
            put("global_address", "$1", self._base + self._access.start * self._width, bits=64)
            put("rank", len(self._axes) - 1)
            put("elemtype", self._width - 1)  # u8 or u16: the engine only moves bits
            put("swizzle_mode", int(math.log2(self._tile.padding.swizzle // 16)))
            for i, axis in enumerate(self._axes):
                put("global_dim", f"{i}, $1", kernel.size(axis.extent))
                put("box_dim", f"{i}, {axis.side * axis.step}")
                put("element_stride", f"{i}, {axis.step}")
                if i:
                    stride = kernel.size(axis.stride * self._width, dtype="i64")
                    put("global_stride", f"{i - 1}, $1", kernel.value(stride, "i64"), bits=64)
        # The assembler does not wait for the fence to drop a map that an earlier kernel left
        # cached at this address. Waiting for an empty group of bulk copies does.
        ptx(
            kernel,
            "bar.warp.sync -1; tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic"
            f".release.gpu.sync.aligned [$0], [$1], {MAP_BYTES}; "
            f"fence.proxy.tensormap::generic.acquire.gpu [$0], {MAP_BYTES}; "
            "cp.async.bulk.commit_group; cp.async.bulk.wait_group.read 0;",
            self._map,
            draft,
        )

    def fetch(self, step: Step, stage: Index) -> Callable[[], None]:
        kernel, barrier = self._kernel, self._ring.arrival(stage, self._side)
        outer, inner = (step.rows[self._side], step.k)[:: 1 if self._gather.store_axis else -1]
        across, down = inner.tiling, outer.tiling
        panels, lines = across.per_tile, down.per_tile * down.box_volume
        if halo := geometry.halo_in_use(self._ring.plan, self._side):
            panels, lines = 1, halo.lines(lines)
        size = panels * lines * across.box_volume * self._width
        copy = (
            f"cp.async.bulk.tensor.{len(self._axes)}d.shared::cluster.global"
            f".mbarrier::complete_tx::bytes [$0], [$2, {registers(3, len(self._axes))}], [$1];"
        )
        with kernel.when(self.takes_part), kernel.when(elect(kernel)):
            ptx(kernel, f"mbarrier.arrive.expect_tx.shared::cta.b64 _, [$0], {size};", barrier)
            for i in range(panels):
                for j in range(down.per_tile):
                    points = (step.batch, outer.corner(j), inner.corner(i))
                    at = ChainMap(*(dict(point.values) for point in points))
                    first, *others = (
                        sum(coordinate(kernel, x, at) * kernel.size(w) for x, w in axis.parts)
                        for axis in self._axes
                    )
                    first = select(all_of(*(point.valid for point in points)), first, _NOWHERE)
                    offset = (
                        i * self._tile.lines + j * down.box_volume
                    ) * self._tile.padding.swizzle
                    destination = self._ring.tile(stage, self._side) + offset
                    ptx(kernel, copy, destination, barrier, self._map, first, *others)
        return lambda: None
