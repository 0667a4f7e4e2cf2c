"""One description for the convolutions of every front end, and its lowering to linalg."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import prod

from iree.compiler import ir
from iree.compiler.dialects import arith

from . import tensors
from .extents import Dynamic, Extent, maximum, shape_of


def reach(taps: Extent, dilation: int) -> Extent:
    """How many positions lie from the first of `taps` to the last, both counted."""
    return (taps - 1) * dilation + 1


@dataclass(frozen=True)
class Window:
    """One spatial axis: output o and tap t read position o*stride + t*dilation - low.

    The image's elements lie `spread` positions apart, with zeros between them. Negative padding
    crops. `outputs` is needed only where the result stops before the padded image does.
    """

    stride: int = 1
    dilation: int = 1
    low: Extent = 0
    high: Extent = 0
    spread: int = 1
    flipped: bool = False
    outputs: Extent | None = None

    @classmethod
    def transposed(
        cls, taps: Extent, stride: int, dilation: int, low: Extent, high: Extent
    ) -> "Window":
        """The window of a transposed convolution whose full result loses `low` and `high`."""
        margin = reach(taps, dilation) - 1
        return cls(1, dilation, margin - low, margin - high, spread=stride, flipped=True)


@dataclass(frozen=True)
class Layout:
    """Names the axes of the three tensors.

    The letters are n (batch), c (input channels), k (output channels) and a digit for each
    spatial axis. A prefix merges an outer axis in: g for the groups, n for a batch of one.
    """

    image: Sequence[str]
    filter: Sequence[str]
    result: Sequence[str]

    @classmethod
    def parse(cls, text: str, rank: int) -> "Layout":
        """Reads "n gc *, gk c *, n gk *", where a star stands for the spatial axes."""
        spatial = " ".join(map(str, range(rank)))
        return cls(*(part.split() for part in text.replace("*", spatial).split(",")))


@dataclass(frozen=True)
class Convolution:
    image: ir.Value
    filter: ir.Value
    layout: Layout
    windows: Sequence[Window]
    groups: int = 1
    bias: ir.Value | None = None
    # Scalars of the image's and the filter's element types, subtracted before multiplying.
    zero_points: tuple[ir.Value, ir.Value] | None = None


def lower(conv: Convolution, element: ir.Type) -> ir.Value:
    """Emits `conv` as one linalg.generic that sums in at least 32 bits, with `element` results."""
    if conv.groups == 1:
        axes = (conv.layout.image, conv.layout.filter, conv.layout.result)
        layout = Layout(*([axis.replace("g", "") for axis in each] for each in axes))
        conv = replace(conv, layout=layout)
    accumulator = tensors.accumulator_type(element)

    conv, outputs = _fit_windows(conv)
    image, image_sizes = _split(_padded_image(conv), conv.layout.image, conv.groups)
    filter_, filter_sizes = _split(_flipped_filter(conv), conv.layout.filter, conv.groups)
    sizes = image_sizes | filter_sizes | outputs

    parts = [[sizes[letter] for letter in axis] for axis in conv.layout.result]
    shape: list[Extent] = [prod(part) for part in parts]
    zeros = tensors.filled(
        [size for part in parts for size in part], tensors.scalar(0, accumulator)
    )
    total = _contract(conv, image, filter_, zeros)
    total = tensors.collapse(total, parts, tensors.tensor_type(shape, accumulator))
    if conv.bias is not None:
        # Added afterwards: with dynamic sizes, IREE cannot bufferize a sum that starts from it.
        channels = next(i for i, axis in enumerate(conv.layout.result) if "k" in axis)
        total = tensors.elementwise(
            shape,
            accumulator,
            tensors.add,
            tensors.whole(total),
            tensors.along(conv.bias, channels),
        )
    return tensors.converted(total, element)


def _by_axis(conv: Convolution) -> dict[str, Window]:
    return {str(axis): window for axis, window in enumerate(conv.windows)}


def _fit_windows(conv: Convolution) -> tuple[Convolution, dict[str, Extent]]:
    """Counts each axis's outputs, and ends the padded image with the last position read.

    IREE miscompiles an image with positions left over once it folds a loop of one step away.
    """
    sizes = dict(zip(conv.layout.image, shape_of(conv.image), strict=True))
    taps = dict(zip(conv.layout.filter, shape_of(conv.filter), strict=True))
    windows, outputs = [], {}
    for axis, window in _by_axis(conv).items():
        padded = reach(sizes[axis], window.spread) + (window.low + window.high)
        slack = padded - reach(taps[axis], window.dilation)
        outputs[axis] = slack // window.stride + 1 if window.outputs is None else window.outputs
        unread = slack - (outputs[axis] - 1) * window.stride
        is_known = isinstance(unread, int)
        windows.append(replace(window, high=window.high - unread) if is_known else window)
    return replace(conv, windows=windows), outputs


def _padded_image(conv: Convolution) -> ir.Value:
    windows = [_by_axis(conv).get(axis, Window()) for axis in conv.layout.image]
    low = [maximum(window.low, 0) for window in windows]
    high = [maximum(window.high, 0) for window in windows]
    element = tensors.element_type(conv.image)
    zero = conv.zero_points[0] if conv.zero_points else tensors.scalar(0, element)
    spreads = [window.spread for window in windows]
    if max(spreads) == 1:
        padded = tensors.pad(conv.image, low, high, zero)
    else:
        axes = zip(shape_of(conv.image), spreads, low, high, strict=True)
        shape = [
            size if (s, a, b) == (1, 0, 0) else reach(size, s) + a + b for size, s, a, b in axes
        ]
        padded = tensors.scatter(conv.image, tensors.filled(shape, zero), low, spreads)
    return tensors.crop(
        padded,
        [maximum(0 - window.low, 0) for window in windows],
        [maximum(0 - window.high, 0) for window in windows],
    )


def _flipped_filter(conv: Convolution) -> ir.Value:
    shape = shape_of(conv.filter)
    last = {
        position: shape[position] - 1
        for position, axis in enumerate(conv.layout.filter)
        if _by_axis(conv).get(axis, Window()).flipped and shape[position] != 1
    }

    def origin(axis: int, index: Dynamic) -> Extent:
        return last[axis] - index if axis in last else index

    return tensors.gather(conv.filter, shape, origin) if last else conv.filter


def _split(value: ir.Value, axes: Sequence[str], groups: int) -> tuple[ir.Value, dict[str, Extent]]:
    """Gives each letter an axis of its own. Returns the tensor and each letter's size."""
    parts: list[list[Extent]] = []
    for axis, size in zip(axes, shape_of(value), strict=True):
        outer = [groups if letter == "g" else 1 for letter in axis[:-1]]
        parts.append([*outer, size // prod(outer)])
    sizes = [size for part in parts for size in part]
    return tensors.expand(value, parts), dict(zip("".join(axes), sizes, strict=True))


def _contract(conv: Convolution, image: ir.Value, filter_: ir.Value, init: ir.Value) -> ir.Value:
    windows = _by_axis(conv)
    parallel = "".join(conv.layout.result)
    loops = tensors.loops(len(parallel) + 1 + len(windows))
    outer = dict(zip(parallel, loops, strict=False))
    inner = dict(zip(["c", *windows], loops[len(parallel) :], strict=True))
    in_filter = outer | inner
    in_image = in_filter | {
        axis: outer[axis] * window.stride + inner[axis] * window.dilation
        for axis, window in windows.items()
    }
    accumulator = tensors.element_type(init)
    is_float = isinstance(accumulator, ir.FloatType)
    subtract, multiply = (arith.subf, arith.mulf) if is_float else (arith.subi, arith.muli)

    def body(x: ir.Value, w: ir.Value, *rest: ir.Value) -> ir.Value:
        *zero_points, total = rest
        factors = [tensors.convert(each, accumulator) for each in (x, w)]
        if zero_points:
            factors = list(map(subtract, factors, zero_points))
        return tensors.add(total, multiply(*factors))

    inputs: list[tensors.Access] = [
        (image, [in_image[letter] for letter in "".join(conv.layout.image)]),
        (filter_, [in_filter[letter] for letter in "".join(conv.layout.filter)]),
        *((tensors.convert(point, accumulator), []) for point in conv.zero_points or ()),
    ]
    return tensors.generic(inputs, tensors.whole(init), body, reductions=len(inner))


def to_signed(value: ir.Value) -> ir.Value:
    """Moves unsigned integers, a tensor or a scalar, down by half their range.

    A difference between two moved values is unchanged, so the zero point absorbs the move.
    """
    if isinstance(value.type, ir.RankedTensorType):
        element = tensors.element_type(value)
        return tensors.elementwise(shape_of(value), element, to_signed, tensors.whole(value))
    return arith.addi(value, tensors.scalar(-(1 << value.type.width - 1), value.type))
