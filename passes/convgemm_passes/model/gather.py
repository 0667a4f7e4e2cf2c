"""How threads share the copying of an operand's tile, element by element or in vectors."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from .contraction import Access, Axis, Dim, Space
from .shared import Traffic
from .size import ceil_div, divides, typical
from .tiling import Tiling
from .types import BYTES

_SHORTEST_SHIFTED = 32  # bytes


def can_shift(access: Access, space: Space) -> bool:
    """Whether a tensor has long lines that start at odd places, and ends with a whole vector."""
    dim, width = space[-1], BYTES[access.dtype]
    return (
        access.axes[-1:] == (Axis.along(dim),)
        and access.vector(dim, 4) * width < 4
        and typical(dim.extent) * width > _SHORTEST_SHIFTED
        and divides(16 // width, access.elements)
    )


@dataclass(frozen=True)
class Gather:
    """Each thread moves blocks of the tile. Pairs are (rows, K).

    A block is loaded in vectors of `vector` elements along `load_axis`, where memory is
    contiguous, and stored in chunks of 16 bytes along `store_axis`. Where the two differ the
    block is transposed in registers.
    """

    tile: tuple[int, int]
    block: tuple[int, int]
    threads: tuple[int, int]
    vector: int
    dim: Dim  # along which its vectors run
    load_axis: int
    store_axis: int
    shifted: bool = False  # Its vectors start anywhere, and are cut from two aligned ones.

    @classmethod
    def of(
        cls,
        access: Access,
        rows: Tiling,
        k: Tiling,
        chunk: int,
        store_axis: int,
        threads: int,
        shifts: bool = False,
    ) -> "Gather":
        load_axis = 0 if access.runs_along(rows.dims) else 1
        along = (rows, k)[load_axis]
        vector = access.vector(along.dims[-1], math.gcd(chunk, along.box[-1]))
        shifts &= load_axis == store_axis == 1 and along.box[-1] % chunk == 0
        if shifted := shifts and can_shift(access, along.dims):
            vector = chunk
        block = [1, 1]
        block[load_axis] = vector
        block[store_axis] = chunk
        grid = [0, 0]
        grid[load_axis] = math.gcd(along.size // block[load_axis], threads)
        if load_axis != store_axis:  # Leave threads for the other axis, to keep blocks squarish.
            chunks = (rows, k)[store_axis].size // chunk
            grid[load_axis] = min(grid[load_axis], max(32, threads // math.gcd(chunks, threads)))
        grid[1 - load_axis] = threads // grid[load_axis]
        return cls(
            (rows.size, k.size),
            (block[0], block[1]),
            (grid[0], grid[1]),
            vector,
            along.dims[-1],
            load_axis,
            store_axis,
            shifted,
        )

    @property
    def passes(self) -> tuple[int, ...]:
        return tuple(ceil_div(self.tile[i], self.block[i] * self.threads[i]) for i in (0, 1))

    @property
    def loads(self) -> int:
        """The number of loads that a thread issues for one tile."""
        return math.prod(self.passes) * math.prod(self.block) // self.vector

    def can_be_asynchronous(self, element_bytes: int) -> bool:
        """cp.async moves 4 aligned bytes or more, and cannot transpose."""
        plain = self.load_axis == self.store_axis and not self.shifted
        return plain and self.vector * element_bytes >= 4

    def blocks(self, thread: Any) -> Iterator[tuple[Any, Any]]:
        """The corners of a thread's blocks. Those of the last pass may lie past the tile."""
        fast = self.threads[self.load_axis]
        place = (thread % fast, thread // fast)[:: -1 if self.load_axis else 1]
        for i in range(self.passes[0]):
            for j in range(self.passes[1]):
                yield (
                    (place[0] + i * self.threads[0]) * self.block[0],
                    (place[1] + j * self.threads[1]) * self.block[1],
                )

    def traffic(self, lanes: int, element_bytes: int) -> Traffic:
        """The stores of the first `lanes` threads."""
        corners = [next(self.blocks(lane)) for lane in range(lanes)]
        line, byte = 1 - self.store_axis, self.store_axis
        places = [(corner[line], corner[byte] * element_bytes) for corner in corners]
        return Traffic(places, 16, math.prod(self.passes) * self.block[line])
