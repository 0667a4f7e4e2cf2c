"""The boxes under which an image of few channels can be copied with a halo."""

from collections.abc import Iterator
from functools import partial

from ...contraction import Contraction, Space
from ...halo import RUN, dilation_of
from ...patches import single_patch
from ...size import typical
from ...tiling import line_box
from ...types import BYTES
from ...windows import Box, boxes_of
from .geometry import SLAB

# A size along one of the GEMM's spaces, with its box.
type Choice = tuple[int, tuple[int, ...]]


def taps(problem: Contraction, side: int, pixels: Space, inner: Space) -> Iterator[Choice]:
    """Runs of taps, each with a line for its channels."""
    access = problem.factors[side]
    if dilation_of(access, pixels, inner) is None:
        return
    count, channels, width = inner[-2].extent, inner[-1].extent, BYTES[access.dtype]
    if isinstance(count, int) and isinstance(channels, int) and channels * width <= 128:
        line = next(size // width for size in (32, 64, 128) if channels * width <= size)
        box = line_box(inner, line)
        yield from ((run * line, box) for run in range(2, 9) if count % run == 0)


def rows(problem: Contraction, size: int) -> Iterator[Box]:
    """Boxes of pixels for a tile's M."""

    def find(width: int, counts: Box, sides: Box, windows: int) -> Box | None:
        return single_patch(counts, max(width // sides[-1], 1), windows, exact=False)

    for width in (RUN, SLAB, 2 * SLAB):
        if width <= size:
            yield from boxes_of(problem, size, partial(find, width))


def depths(pixels: Space) -> Iterator[Choice]:
    """Boxes of pixels for a tile's K, which they may not overhang."""
    extents = tuple(typical(dim.extent) for dim in pixels)
    for size in (64, 112, 128):
        widths = (x for x in (size, 64, 32, 16, RUN) if size % x == 0)
        boxes = (single_patch(extents, width, size, exact=True) for width in widths)
        if box := next(filter(None, boxes), None):
            yield size, box
