"""What follows from a block and its workers: threads, tiles, shared memory and registers.

Counts of workers may be arrays, so that one call describes many schedules.
"""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from ... import caching
from ...contraction import Contraction
from ...pointwise import PointwiseTiles
from ...schedule import Plan
from ...shared import Padding
from ...size import ceil_div, divides
from ...types import BYTES
from .block import DIRECT, PACKED, SHARED, WINDOW, Block, block_of
from .footprint import CHUNK
from .pooling import Pooling
from .roles import roles_of
from .tile import Tile

WARP, ROWS = 32, 16  # lanes, and the workers that they multiply for at once
MOST_REGISTERS = 248
# Registers for loads that are under way: from memory, and from a shared tile.
AHEAD = {DIRECT: 48, SHARED: 12}
_SPARE_REGISTERS, _HEAD_REGISTERS = 40, 40


class Geometry:
    def __init__(
        self, block: Block, workers: Sequence[Any], stages: int, padding: Sequence[Padding] = ()
    ) -> None:
        self.block, self.roles, self.target = block, block.roles, block.target
        self.workers, self.stages, self._padding = workers, stages, padding
        self.box = [side * count for side, count in zip(block.sides, workers, strict=True)]
        self.packed = block.family == PACKED

    @classmethod
    def of(cls, plan: Plan) -> "Geometry":
        roles, x = roles_of(plan.problem), plan.schedule
        block = block_of(roles, plan.target, x.family, x.tile, x.copies, x.pitch)
        return cls(block, x.workers, x.stages, x.padding)

    @cached_property
    def steps(self) -> list[Any]:
        """From a tile to the next."""
        return [
            self.pooling.windows(i) * self.pooling.sides[i] if self.pooling and overlap else side
            for i, (side, overlap) in enumerate(zip(self.box, self.roles.overlaps, strict=True))
        ]

    def count(self, dims: Sequence[int]) -> Any:
        return math.prod(self.workers[i] for i in dims)

    @cached_property
    def order(self) -> tuple[int, ...]:
        """The dimensions of workers, slowest first. Lanes follow the larger tensor's memory."""
        roles = self.roles
        if self.packed:
            return roles.terms + roles.columns + roles.pixels
        inner = roles.order(max(roles.outputs, roles.image, key=lambda x: x.bytes))
        return (*(i for i in range(len(roles.dims)) if i not in inner), *inner)

    @cached_property
    def row_warps(self) -> Any:
        return ceil_div(self.count(self.roles.pixels), ROWS)

    @cached_property
    def threads(self) -> Any:
        if self.packed:
            return WARP * self.row_warps * self.count(self.roles.terms + self.roles.columns)
        return self.count(self.order)

    @cached_property
    def subgroups(self) -> Any:
        return ceil_div(self.threads, self.target.subgroup)

    @cached_property
    def parts(self) -> Any:
        """How many partial sums of the workgroup make one result."""
        if self.packed and self.roles.sums_pixels:
            return self.row_warps * int(self.block.packing.shares_of_sums.max())
        return self.count(self.roles.summed)

    @cached_property
    def stages_result(self) -> Any:
        return self.packed | self.roles.sums_pixels | any(self.roles.overlaps) | (self.parts > 1)

    @cached_property
    def slices(self) -> Any:
        """The pieces of the filter. A workgroup holds one."""
        return math.prod(self.roles.tiles_along(i, self.box[i]) for i in self.roles.sliced)

    @cached_property
    def typical_tiles(self) -> Any:
        roles = self.roles
        return math.prod(
            ceil_div(roles.lengths[i] - roles.overlaps[i], self.steps[i]) * roles.offsets(i)
            for i in roles.pixels
        )

    @cached_property
    def tiles(self) -> list[Tile]:
        """Of the image, the other factor and the result, whether or not they are shared."""
        block, result, padding = self.block, list[Tile](), list(self._padding)
        for side, footprint in enumerate(block.footprints):
            dtype = block.staged_type if side == 2 else block.tile_type(side)
            lanes = self.roles.pixels if self.packed else self.order
            is_table = self.packed and side == block.held
            result.append(
                Tile(footprint, dtype, self.workers, None if is_table else lanes, padding)
            )
            del padding[: result[-1].outer]
        return result

    def copies_of(self, side: int) -> Any:
        """How many of a tile shared memory holds."""
        if side == 2:
            return self.parts * self.stages_result
        return (self.block.copies[side] == SHARED) * (1 if side == self.block.held else self.stages)

    @cached_property
    def shared_bytes(self) -> Any:
        own = sum(tile.bytes * self.copies_of(side) for side, tile in enumerate(self.tiles))
        own = own + 16 + (self.pooling.bytes if self.pooling else 0)
        if self.head and self.head.uses_matrices:
            own = own + self.head.bytes(self.head_rows) + 4 * (self.head_rows + ROWS)
        return own + (self.tail.bytes(self.pixels) if self.tail else 0)

    @cached_property
    def pooling(self) -> Pooling | None:
        outlet = self.roles.problem.pooling
        return Pooling(self, outlet) if outlet else None

    @cached_property
    def head(self) -> PointwiseTiles | None:
        head = self.roles.problem.head
        return PointwiseTiles(head, self.target, self.tiles[0].counts[-1]) if head else None

    @property
    def head_rows(self) -> Any:
        """The pixels of the image's tile."""
        return math.prod(self.tiles[0].counts[:-1])

    @property
    def suits_head(self) -> Any:
        """A head fills a shared tile with whole runs, between two barriers."""
        roles, tile = self.roles, self.tiles[0]
        shared = self.block.copies[0] == SHARED and self.stages == 1 and not self.packed
        plain = shared and roles.filter is roles.problem.b and len(tile.counts) > 1
        return plain & (tile.counts[-1] % CHUNK == 0) & (self.threads % self.target.subgroup == 0)

    @cached_property
    def tail(self) -> PointwiseTiles | None:
        tail = self.roles.problem.tail
        return PointwiseTiles(tail, self.target) if tail else None

    @property
    def pixels(self) -> Any:
        """Of a tile."""
        return math.prod(self.box[i] for i in self.roles.pixels)

    @property
    def suits_tail(self) -> Any:
        """A tail needs every channel of a pixel, whole subgroups, and sums that need no redoing."""
        roles = self.roles
        plain = roles.filter is roles.problem.b and not (self.packed or roles.phases)
        return plain & (self.slices == 1) & (self.threads % self.target.subgroup == 0)

    def copy_vector(self, side: int) -> Any:
        return self.block.footprints[side].vector(self.steps, self.target.vector_limit)

    def is_asynchronous(self, side: int) -> Any:
        """Whether cp.async can fill a tile. It moves four bytes or more."""
        width = self.copy_vector(side) * BYTES[self.block.footprints[side].access.dtype]
        return self.target.is_ampere_or_later & (width >= 4)

    def is_cached(self, side: int) -> bool:
        tile = self.tiles[side]
        line = tile.counts[-1] * BYTES[tile.dtype]
        return caching.is_cached(tile.footprint.access, line, self.target)

    def copy_passes(self, side: int) -> Any:
        """About how many vectors of a tile each thread copies."""
        *outer, last = self.tiles[side].counts
        vectors = math.prod(outer) * ceil_div(last, self.copy_vector(side))
        return np.ceil(1.1 * vectors / self.threads)

    @cached_property
    def drain_vector(self) -> Any:
        roles = self.roles
        last = roles.order(roles.problem.out)[-1]
        plain = roles.spacing[last] == 1 and last not in roles.phases
        limit = min(CHUNK, self.target.vector_limit) if plain else 1
        return np.gcd(roles.problem.out.vector(roles.dims[last], limit), self.box[last])

    @cached_property
    def drain_passes(self) -> Any:
        dims = self.roles.order(self.roles.problem.out)
        results = math.prod(self.box[i] for i in dims)
        if self.pooling and any(self.roles.overlaps):
            results = math.prod(map(self.pooling.windows, dims))
            return np.ceil(1.1 * results / self.drain_vector / self.threads) * self.pooling.volume
        return np.ceil(1.1 * results / self.drain_vector / self.threads)

    @property
    def inserts_zeros(self) -> bool:
        """Whether the matrix instructions multiply real elements by zeros that the sum lacks."""
        roles = self.roles
        steps = ((self.box[i] * roles.spacing[i], roles.dims[i].extent) for i in roles.summed)
        if not all(divides(*step) for step in steps):
            return True
        if roles.sums_pixels:
            return bool(self.count(roles.pixels) % ROWS)
        return any((table < 0).any() for table in self.block.packing.tables)

    @property
    def reads_gaps(self) -> bool:
        """Whether a run may take in parts of the image's tile that no copy writes."""
        footprint = self.block.footprints[0]
        return bool(footprint.alignment < CHUNK or self.tiles[0].counts[-1] % CHUNK)

    def run_registers(self, side: int) -> int:
        """What one load of a factor takes, before it is converted."""
        block = self.block
        dtype = block.tile_type(side) if block.copies[side] == SHARED else self.roles.image.dtype
        return int(ceil_div(block.runs[side].length * BYTES[dtype], 4))

    @cached_property
    def streams(self) -> list[int]:
        return [side for side in (0, 1) if side != self.block.held]

    @cached_property
    def load_registers(self) -> int:
        """What a block's loads would take if all were under way at once."""
        return sum(len(self.block.runs[x].starts) * self.run_registers(x) for x in self.streams)

    @cached_property
    def registers(self) -> Any:
        """An upper estimate, for each thread."""
        block, sums_pixels = self.block, self.roles.sums_pixels
        if self.packed:
            held = sum(4 if sums_pixels else len(tables) for tables in block.packing.fragments)
            total: Any = held + (block.open_runs + 1) * (2 if sums_pixels else 4) + AHEAD[SHARED]
        else:
            held = math.prod(block.sides[i] for i in self.roles.terms + self.roles.columns)
            loads = self.load_registers
            total = held + block.open_runs * block.runs[block.streamed].length
            total += min(loads, AHEAD[block.copies[0]]) + block.runs[0].length
            if block.copies[0] == DIRECT and not self.target.is_ampere_or_later:
                total += min(loads, AHEAD[DIRECT]) // self.run_registers(0)  # for their offsets
        for side in self.streams:
            if block.copies[side] == SHARED:
                words = ceil_div(self.copy_vector(side) * BYTES[self.roles.image.dtype], 4)
                carried = np.logical_not(self.is_asynchronous(side))
                total = total + carried * words * self.copy_passes(side)
        if self.head:
            total = np.maximum(total, held + _HEAD_REGISTERS)
        total = total + (self.tail.columns // 2 if self.tail else 0)
        return ceil_div(total + _SPARE_REGISTERS + 4 * len(self.roles.problem.extras), 8) * 8

    @cached_property
    def occupancy(self) -> Any:
        return self.target.occupancy(self.threads, self.registers, self.shared_bytes)

    @cached_property
    def fits(self) -> Any:
        """For AMD, LLVM takes more registers, most of all for the offsets of two streams.

        In backward-weight it may also start all of a block's loads before any product.
        """
        registers = self.registers
        if self.target.backend == "rocm":
            direct = self.roles.sums_pixels and self.block.copies[0] == DIRECT
            registers = 1.25 * registers + direct * len(self.block.runs[0].starts) / 2
            early = max(self.load_registers - AHEAD[self.block.copies[0]], 0)
            registers = np.maximum(registers, self.registers + early * self.roles.sums_pixels)
        return (
            (self.threads <= self.target.threads)
            & (self.tail is None or self.suits_tail)
            & (self.head is None or self.suits_head)
            & (self.pooling is None or self.pooling.fits)
            & (self.shared_bytes <= self.target.shared_bytes)
            & (registers <= MOST_REGISTERS)
            & (self.target.occupancy(self.threads, registers, self.shared_bytes) > 0)
        )


def pooled_in_parts(plan: Plan) -> tuple[Contraction, Contraction] | None:
    """The two kernels, if a plan of any family leaves its pooling unfinished."""
    if plan.schedule.family not in (PACKED, WINDOW) or not (pooling := Geometry.of(plan).pooling):
        return None
    return pooling.split() if pooling.tiles > 1 else None
