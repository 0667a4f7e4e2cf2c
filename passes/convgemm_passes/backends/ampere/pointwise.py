"""A fused pointwise layer's products, in mma.sync."""

import itertools

from ...kernels import vectors
from ...kernels.builder import Index, Value, minimum
from ...kernels.kernel import Kernel
from ...kernels.shared import SharedArray
from ...model.pointwise import CHUNK, PointwiseTiles
from ..ptx import address
from .fragments import Fragments, mma_sync

_UNROLLED = 4  # instructions along the channels


def products(
    kernel: Kernel,
    tiles: PointwiseTiles,
    factors: tuple[SharedArray, SharedArray],
    corner: tuple[Index, Index],
    lane: Index,
) -> list[Value]:
    """A warp takes 16 rows. It reads the filters in an order that gives each lane runs of 8.

    For each 32 columns a lane has the run at `lane % 4 * 8` in row `lane // 4`, and 8 rows below.
    """
    fragments, (top, left) = Fragments(kernel), corner
    line, dtypes = 2 * tiles.pitch, [tiles.dtype] * 2
    held = address(kernel, factors[0].memref, "i32") + (top + lane % 16) * line
    weights = address(kernel, factors[1].memref, "i32")
    sums: list[Index] = [kernel.constant(0, "f32")] * (tiles.columns // 2)

    def filters(block: int, instruction: Index) -> Index:
        """The line that a lane names, of the eight that one instruction takes."""
        number = left + 32 * block + lane % 8 // 2 * 8 + instruction * 2 + lane % 2
        return weights + minimum(number, tiles.filters - 1) * line

    def add(byte: Index, chunks: int) -> None:
        a = fragments.load_matrices(held + lane // 16 % chunks * 16 + byte, 2 * chunks, False)
        matrix, each = lane // 8, 4 // chunks
        for block, first in itertools.product(range(tiles.columns // 32), range(0, 4, each)):
            place = filters(block, matrix // chunks + first) + matrix % chunks * 16 + byte
            b = fragments.load_matrices(place, 4, False)
            for i in range(each):
                at = slice(16 * block + 4 * (first + i), 16 * block + 4 * (first + i + 1))
                own = b[i * chunks :][:chunks]
                sums[at] = mma_sync(dtypes, a, own, [*map(kernel.value, sums[at])])

    rounds, rest = divmod(tiles.channels // CHUNK, 2 * _UNROLLED)
    if rounds:
        with kernel.loop(0, rounds, 1, sums) as i:
            for j in range(_UNROLLED):
                add((i * _UNROLLED + j) * 32, 2)
    for chunk in range(0, rest, 2):
        add(rounds * _UNROLLED * 32 + chunk * 16, min(rest - chunk, 2))
    starts = (block + half for block in range(0, len(sums), 16) for half in (0, 2))
    return [
        vectors.concatenate([kernel.value(sums[x + i // 2 * 4 + i % 2]) for i in range(CHUNK)])
        for x in starts
    ]
