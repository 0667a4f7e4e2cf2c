"""How a space is cut into tiles."""

import math
from dataclasses import dataclass
from functools import cached_property

from .contraction import Dim, Space
from .size import Size, ceil_div, divides, product


@dataclass(frozen=True)
class Tiling:
    """The space is covered by boxes, numbered row-major; a tile is a run of consecutive boxes.

    A box of one vector gives the flat tiles of im2col; a box as large as the tile gives the
    patch that a tensor copy moves at once. Places in a tile past its last whole box are unused.
    """

    dims: Space
    box: tuple[int, ...]
    size: int

    @cached_property
    def box_volume(self) -> int:
        return math.prod(self.box)

    @cached_property
    def per_tile(self) -> int:
        return self.size // self.box_volume

    @cached_property
    def counts(self) -> tuple[Size, ...]:
        """The number of boxes along each dimension."""
        return tuple(ceil_div(d.extent, side) for d, side in zip(self.dims, self.box, strict=True))

    @cached_property
    def tiles(self) -> Size:
        return ceil_div(product(self.counts), self.per_tile)  # type: ignore[no-any-return]

    @property
    def ragged(self) -> bool:
        """Whether the last tile may hold boxes that lie past the space."""
        return not divides(self.per_tile, product(self.counts))

    @property
    def overhanging(self) -> list[Dim]:
        """The dimensions whose last box may reach past their end."""
        sides = zip(self.dims, self.box, strict=True)
        return [dim for dim, side in sides if not divides(side, dim.extent)]


def line_box(space: Space, length: int) -> tuple[int, ...]:
    """A box that is a run along the innermost dimension."""
    return (1,) * (len(space) - 1) + (length,)
