"""Describes an operand's tiles to Hopper's tensor copy engine (TMA), where that is possible."""

from dataclasses import dataclass
from itertools import pairwise

from .contraction import Access, Axis
from .size import Size, divides, product
from .tiling import Tiling
from .types import BYTES

_MOST_AXES, LONGEST_SIDE, _LARGEST_STEP = 5, 256, 8


@dataclass(frozen=True)
class MapAxis:
    """Its coordinate is the sum of some of the tensor's, each times a weight."""

    parts: tuple[tuple[Axis, Size], ...]
    extent: Size
    stride: Size  # in elements
    side: int = 1  # of the box
    step: int = 1  # between the elements of the box


def tensor_map(access: Access, rows: Tiling, k: Tiling, inner: Tiling) -> list[MapAxis] | None:
    """The map's axes, innermost first. `inner` is whichever tiling runs along a line."""
    outer, width = (k if inner is rows else rows), BYTES[access.dtype]
    if (
        access.vector(inner.dims[-1], 16) * width != 16
        or any(axis.divisor > 1 for axis in access.axes)
        or inner.box_volume != inner.box[-1]
        or inner.box_volume * width not in (16, 32, 64, 128)
        or (outer.box_volume % 8 and outer.per_tile > 1)
        # Zeros from past the tensor are all that can fill the part of a box past the sum's end.
        or any(Axis.along(dim) not in access.axes for dim in k.overhanging)
    ):
        return None

    rest = dict(enumerate(access.axes))
    axes = []
    sides = [*zip(outer.dims, outer.box, strict=True), (inner.dims[-1], inner.box[-1])]
    for dim, side in reversed([(dim, side) for dim, side in sides if side > 1]):
        at = next((i for i, axis in rest.items() if axis.uses((dim,))), None)
        if at is None:
            return None
        axis = rest.pop(at)
        step = dict(axis.terms)[dim.name]
        if not 1 <= step <= _LARGEST_STEP or side * step > LONGEST_SIDE:
            return None
        axes.append(MapAxis(((axis, 1),), axis.extent, access.strides[at], side, step))
    for at in [i for i, axis in rest.items() if axis.checked]:
        axis = rest.pop(at)
        axes.append(MapAxis(((axis, 1),), axis.extent, access.strides[at]))
    if rest:  # Coordinates that need neither a box nor a bound share one axis.
        last = max(rest)
        if not all(access.adjoins(*pair) for pair in pairwise(access.axes[min(rest) : last + 1])):
            return None
        extents = [axis.extent for axis in access.axes[: last + 1]]
        parts = tuple((axis, product(extents[i + 1 :])) for i, axis in rest.items())
        axes.append(MapAxis(parts, product(extents), access.strides[last]))
    aligned = all(divides(16, axis.stride * width) for axis in axes[1:])
    small = all(not isinstance(axis.extent, int) or axis.extent < 1 << 31 for axis in axes)
    return axes if aligned and small and len(axes) <= _MOST_AXES else None
