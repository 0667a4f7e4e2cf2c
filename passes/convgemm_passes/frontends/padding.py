"""Padding that crops, or that repeats the tensor's own elements in one gather."""

from collections.abc import Callable, Sequence

from iree.compiler import ir
from iree.compiler.dialects import arith

from . import tensors
from .extents import Dynamic, Extent, index_value, maximum, shape_of

# Maps a position, which may lie outside an axis of the given size, to one inside it.
type Fold = Callable[[Dynamic, Extent], Extent]


def wrap(position: Dynamic, size: Extent) -> Dynamic:
    period = index_value(size)
    remainder = Dynamic(arith.remsi(position.value, period))
    return Dynamic(arith.remsi((remainder + size).value, period))


def reflect(position: Dynamic, size: Extent) -> Extent:
    last = size - 1
    beyond = wrap(position, maximum(2 * last, 1)) - last
    return last - maximum(beyond, 0 - beyond)


def repeat_edge(position: Dynamic, size: Extent) -> Extent:
    last = size - 1
    return last - maximum(last - maximum(position, 0), 0)


def crops(amounts: Sequence[int] | None) -> bool:
    """IREE pads with a constant only by amounts that are not negative."""
    return amounts is not None and min(amounts, default=0) < 0


def constant(
    source: ir.Value, low: Sequence[Extent], high: Sequence[Extent], fill: ir.Value
) -> ir.Value:
    cropped = tensors.crop(source, *([maximum(0 - x, 0) for x in ends] for ends in (low, high)))
    return tensors.pad(cropped, [maximum(x, 0) for x in low], [maximum(x, 0) for x in high], fill)


def pad(source: ir.Value, low: Sequence[Extent], high: Sequence[Extent], fold: Fold) -> ir.Value:
    """Negative amounts crop, before anything is repeated."""
    sizes = shape_of(source)

    def origin(axis: int, index: Dynamic) -> Extent:
        if low[axis] == 0 and high[axis] == 0:
            return index
        first = maximum(0 - low[axis], 0)
        kept = sizes[axis] - first - maximum(0 - high[axis], 0)
        return first + fold(index - maximum(low[axis], 0), kept)

    shape = [size + a + b for size, a, b in zip(sizes, low, high, strict=True)]
    return tensors.gather(source, shape, origin)
