"""Moves through a tiled space: division once, then only increments and carries."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from ..model.size import divides
from ..model.tiling import Tiling
from .builder import Flag, Index, all_of, less, natural, select
from .kernel import Kernel


@dataclass(frozen=True)
class Point:
    """Values of some of a contraction's dimensions, and whether they lie in their space."""

    values: Mapping[str, Index] = field(default_factory=dict)
    valid: Flag = True

    def only_if(self, flag: Flag) -> "Point":
        return Point(self.values, all_of(self.valid, flag))

    def moved(self, dim: str, by: int) -> "Point":
        if by == 0 or dim not in self.values:
            return self
        return Point({**self.values, dim: self.values[dim] + by}, self.valid)


def digits(number: Index, radices: Sequence[Index]) -> list[Index]:
    """A number in a mixed radix, outermost first. The first digit takes what is left."""
    result: list[Index] = []
    for radix in reversed(radices[1:]):
        number, digit = divmod(number, radix)
        result.insert(0, digit)
    return [number, *result]


def numbered(places: Iterable[tuple[Index, Index]]) -> Index:
    """The inverse of `digits`. Each digit comes with its radix."""
    number: Index = 0
    for digit, radix in places:
        number = number * radix + digit
    return number


class Walk:
    """Stands at one tile. `origin`, the digits of its first box, is all that a loop carries."""

    def __init__(
        self, kernel: Kernel, tiling: Tiling, tile: Index, at: Mapping[str, Index]
    ) -> None:
        self.tiling = tiling
        self._counts = [kernel.size(count, at) for count in tiling.counts]
        self._extents = [kernel.size(dim.extent, at) for dim in tiling.dims]
        self.origin = digits(tile * tiling.per_tile, self._counts)

    def advance(self) -> None:
        self.origin[:] = self._plus(self.tiling.per_tile)

    def corner(self, box: Index) -> Point:
        """The first point of one of the tile's boxes."""
        tiling = self.tiling
        if tiling.per_tile == 1 or divides(tiling.per_tile, tiling.counts[-1]):
            place = [*self.origin[:-1], self.origin[-1] + box]  # A tile never wraps.
        else:
            place = self._plus(box)
        values = {
            d.name: x * side for d, x, side in zip(tiling.dims, place, tiling.box, strict=True)
        }
        return Point(values, less(place[0], self._counts[0]) if tiling.ragged else True)

    def point(self, local: Index) -> Point:
        """The point at a place in the tile."""
        tiling = self.tiling
        box, inside = divmod(local, tiling.box_volume)
        used = less(box, tiling.per_tile) if tiling.size % tiling.box_volume else True
        corner = self.corner(0 if tiling.per_tile == 1 else box)
        values, checks = {}, [corner.valid, used]
        for dim, extent, x in zip(
            tiling.dims, self._extents, digits(inside, tiling.box), strict=True
        ):
            values[dim.name] = corner.values[dim.name] + x
            if dim in tiling.overhanging:
                checks.append(less(values[dim.name], extent))
        return Point(values, all_of(*checks))

    def _plus(self, boxes: Index) -> list[Index]:
        result: list[Index] = []
        carry: Index = 0
        steps = digits(boxes, self._counts)
        for i in range(len(steps) - 1, 0, -1):
            digit, count = self.origin[i] + steps[i] + carry, self._counts[i]
            unmoved = all(isinstance(x, int) and x == 0 for x in (steps[i], carry))
            stays = unmoved or less(digit, count)
            result.insert(0, natural(select(stays, digit, digit - count)))
            carry = select(stays, 0, 1)
        return [self.origin[0] + steps[0] + carry, *result]
