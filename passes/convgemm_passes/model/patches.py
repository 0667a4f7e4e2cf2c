"""Finds the box that covers a space in the fewest tiles."""

import itertools
import math
import operator
from collections.abc import Iterator
from functools import lru_cache

from .size import ceil_div

# Each further box in a tile costs a further copy instruction.
_BOX_COST = 0.03


@lru_cache(maxsize=4096)
def best_patch(
    extents: tuple[int, ...],
    longest: tuple[int, ...],
    size: int,
    may_overhang: tuple[bool, ...] | None = None,
) -> tuple[int, ...] | None:
    """The best box for tiles of `size`, with no side above `longest`.

    With `may_overhang`, boxes fill the tile, and divide each extent that it does not free.
    """

    def legal(box: tuple[int, ...]) -> bool:
        volume = math.prod(box)
        if volume % 8 and volume * 2 <= size:
            return False
        if may_overhang is None:
            return True
        sides = zip(extents, box, may_overhang, strict=True)
        return size % volume == 0 and all(free or e % side == 0 for e, side, free in sides)

    def score(box: tuple[int, ...]) -> tuple[float, tuple[int, ...]]:
        per_tile = size // math.prod(box)
        tiles = ceil_div(math.prod(map(ceil_div, extents, box)), per_tile)
        return tiles * (1 + _BOX_COST * (per_tile - 1)), tuple(-side for side in reversed(box))

    return min(filter(legal, _boxes(extents, longest, size, size)), key=score, default=None)


def single_patch(
    extents: tuple[int, ...], width: int, size: int, exact: bool
) -> tuple[int, ...] | None:
    """The best box whose last side is `width`, for tiles that are one box each.

    An `exact` one fills its tile, and divides the extents.
    """
    heights = [range(1, min(extent, size // width) + 1) for extent in extents[-3:-1]]
    boxes = [(1,) * (len(extents) - 3) + (*x, width) for x in itertools.product(*heights)]
    fitting = [
        box
        for box in boxes
        if size // 2 < math.prod(box) <= size
        and not (exact and (math.prod(box) < size or any(map(operator.mod, extents, box))))
    ]
    return min(fitting, key=lambda box: math.prod(map(ceil_div, extents, box)), default=None)


def _boxes(
    extents: tuple[int, ...], longest: tuple[int, ...], room: int, size: int
) -> Iterator[tuple[int, ...]]:
    extent, most = extents[-1], min(longest[-1], room)
    if len(extents) == 1:
        yield from {(max(min(room // share, most), 1),) for share in (1, 2, 4, 8)}
        return
    for side in range(1, most + 1):
        even = side == ceil_div(extent, ceil_div(extent, side))
        if even or (size % side == 0 and side < 2 * extent):
            for box in _boxes(extents[:-1], longest[:-1], room // side, size):
                yield (*box, side)
