"""Repairs PyTorch's convolutions, their gradients and the padding ahead of them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from iree.compiler import ir

from . import Repair, padding, tensors
from .convolution import Convolution, Layout, Window, lower, reach
from .extents import Extent, shape_of
from .torch_values import (
    constant,
    constant_list,
    elements,
    from_builtin,
    is_none,
    is_tensor,
    number,
    to_builtin,
    to_extent,
    type_of,
)

FORWARD = "n gc *, gk c *, n gk *"
TRANSPOSED = "n gc *, gc k *, n gk *"
# The filter's gradient is a convolution in which the batch and the channels trade places.
_FILTER_GRADIENT = "c gn *, c gk *, gk n *"

type Operands = dict[str, ir.Value]


@dataclass(frozen=True)
class Axis:
    """One spatial axis in PyTorch's terms, with the padding at each end given separately."""

    stride: int
    dilation: int
    low: int
    high: int
    output_padding: Extent = 0

    def window(self, taps: Extent, transposed: bool) -> Window:
        geometry = (self.stride, self.dilation, self.low, self.high - self.output_padding)
        return Window.transposed(taps, *geometry) if transposed else Window(*geometry)

    def excess(self, taps: int | None) -> int:
        """How far the padding may cut into the spread image of the transposed convolution."""
        return max(self.low - ((taps or 1) - 1) * self.dilation, 0)


def stock_converts(
    image: ir.Value, filter_: ir.Value, axes: Sequence[Axis], groups: int, transposed: bool
) -> bool:
    """Whether IREE converts this `aten.convolution` rightly. ONNX's ops become one too."""
    type_ = type_of(filter_)
    outer, inner, *taps = type_.shape
    if len(type_of(image).shape) != len(type_.shape) or type_.is_integer:
        return False
    if any(axis.low != axis.high for axis in axes):
        return False
    if not transposed:
        return not (
            len(taps) == 3 and groups > 1 and inner in (1, None) and outer in (groups, None)
        )
    depthwise = groups > 1 and outer in (groups, None) and inner in (1, None)
    # IREE cuts the excess from a buffer that has no room for more output padding than that.
    overruns = any(
        axis.excess(size)
        and (size is None or axis.output_padding not in range(axis.excess(size) + 1))
        for axis, size in zip(axes, taps, strict=True)
    )
    return not (depthwise or overruns)


def convolve(
    image: ir.Value,
    filter_: ir.Value,
    bias: ir.Value | None,
    axes: Sequence[Axis],
    groups: int,
    transposed: bool,
) -> Convolution:
    """Describes a channels-first convolution of builtin tensors, batched or not."""
    layout = TRANSPOSED if transposed else FORWARD
    if image.type.rank < filter_.type.rank:
        layout = layout.replace("n ", "n")
    taps = shape_of(filter_)[2:]
    windows = [axis.window(size, transposed) for axis, size in zip(axes, taps, strict=True)]
    return Convolution(image, filter_, Layout.parse(layout, len(axes)), windows, groups, bias)


@dataclass(frozen=True)
class _Call:
    """The constant arguments of a convolution op."""

    axes: list[Axis]
    groups: int
    transposed: bool
    # Whether a list has one entry that stands for several axes, which IREE reads past.
    abbreviated: bool


def _read(operands: Operands) -> _Call | None:
    if not (is_tensor(operands["image"]) and is_tensor(operands["filter"])):
        return None
    taps = type_of(operands["filter"]).shape[2:]
    mode = constant(operands["padding"])
    groups = constant(operands["groups"])
    transposed = (
        constant(operands["transposed"]) if "transposed" in operands else "extra" in operands
    )
    lists: dict[str, list[int] | None] = {
        name: constant_list(operands[name])
        for name in ("stride", "dilation", "padding", "extra")
        if name in operands and not (name == "padding" and mode) and (transposed or name != "extra")
    }
    if None in lists.values() or not isinstance(groups, int) or transposed is None:
        return None

    def per_axis(name: str, default: int) -> list[int]:
        given = lists.get(name) or [default]
        return given * len(taps) if len(given) == 1 else given

    dilations, low = per_axis("dilation", 1), per_axis("padding", 0)
    high = low
    if mode == "same":
        totals = [(size - 1) * d for size, d in zip(taps, dilations, strict=True) if size]
        if len(totals) < len(taps):
            return None
        low, high = [total // 2 for total in totals], [total - total // 2 for total in totals]
    axes = list(map(Axis, per_axis("stride", 1), dilations, low, high, per_axis("extra", 0)))
    abbreviated = any(len(given or ()) < len(taps) for given in lists.values())
    return _Call(axes, groups, bool(transposed), abbreviated)


def _repair_convolution(signature: str, op: ir.Operation) -> list[ir.Value] | None:
    operands = dict(zip(signature.split(), op.operands, strict=False))
    image, filter_, bias = operands["image"], operands["filter"], operands["bias"]
    call = _read(operands)
    if call is None or not is_tensor(op.result):
        return None
    geometry = (call.axes, call.groups, call.transposed)
    if not call.abbreviated and stock_converts(image, filter_, *geometry):
        return None
    offsets = None if is_none(bias) else to_builtin(bias)
    conv = convolve(to_builtin(image), to_builtin(filter_), offsets, *geometry)
    return [from_builtin(lower(conv, type_of(op.result).element), op.result)]


def _repair_tbc(op: ir.Operation) -> list[ir.Value] | None:
    *inputs, amount = op.operands
    if not all(map(is_tensor, [*inputs, op.result])):
        return None
    image, filter_, bias = map(to_builtin, inputs)
    window = Window(low=to_extent(amount), high=to_extent(amount))
    conv = Convolution(image, filter_, Layout.parse("* n c, * c k, * n k", 1), [window], bias=bias)
    return [from_builtin(lower(conv, type_of(op.result).element), op.result)]


def _repair_backward(op: ir.Operation) -> list[ir.Value | None] | None:
    signature = "gradient image filter _ stride padding dilation transposed extra groups"
    operands = dict(zip(signature.split(), op.operands, strict=False))
    call = _read(operands)
    if call is None or not is_tensor(operands["gradient"]):
        return None
    wanted = [is_tensor(result) and any(True for _ in result.uses) for result in op.results]
    taps = type_of(operands["filter"]).shape[2:]
    if not (call.transposed or call.abbreviated or any(map(Axis.excess, call.axes, taps))):
        return None
    gradient, image, filter_ = (to_builtin(value) for value in list(op.operands)[:3])
    element = tensors.element_type(gradient)
    builders: tuple[Callable[[], ir.Value], ...] = (
        lambda: lower(_image_gradient(gradient, image, filter_, call), element),
        lambda: lower(_filter_gradient(gradient, image, filter_, call), element),
        lambda: _bias_gradient(gradient),
    )
    return [
        from_builtin(build(), result) if is_wanted else None
        for build, result, is_wanted in zip(builders, op.results, wanted, strict=True)
    ]


def _image_gradient(
    gradient: ir.Value, image: ir.Value, filter_: ir.Value, call: _Call
) -> Convolution:
    if call.transposed:
        return convolve(gradient, filter_, None, call.axes, call.groups, transposed=False)

    def with_unread_end(axis: Axis, size: Extent, outputs: Extent, taps: Extent) -> Axis:
        if axis.stride == 1:
            return axis
        read = reach(outputs, axis.stride) + reach(taps, axis.dilation) - 1
        return replace(axis, output_padding=size + axis.low + axis.high - read)

    axes = map(with_unread_end, call.axes, *(shape_of(v)[2:] for v in (image, gradient, filter_)))
    return convolve(gradient, filter_, None, list(axes), call.groups, transposed=True)


def _filter_gradient(
    gradient: ir.Value, image: ir.Value, filter_: ir.Value, call: _Call
) -> Convolution:
    windows = [
        Window(axis.dilation, axis.stride, axis.low, axis.high - axis.output_padding, outputs=taps)
        for axis, taps in zip(call.axes, shape_of(filter_)[2:], strict=True)
    ]
    large, small = (gradient, image) if call.transposed else (image, gradient)
    layout = Layout.parse(_FILTER_GRADIENT, len(windows))
    return Convolution(large, small, layout, windows, call.groups)


def _bias_gradient(gradient: ir.Value) -> ir.Value:
    channel, batch, *spatial = tensors.loops(gradient.type.rank)
    terms = gradient, [batch, channel, *spatial]
    total = tensors.sums([terms], shape_of(gradient)[1:2], 1 + len(spatial))
    return tensors.converted(total, tensors.element_type(gradient))


def _repair_pad(op: ir.Operation, mode: str | None = None) -> list[ir.Value] | None:
    source, amounts = op.operands[0], elements(op.operands[1])
    folds = {"circular": padding.wrap, "reflect": padding.reflect, "replicate": padding.repeat_edge}
    fold = folds.get(str(mode or constant(op.operands[2])))
    fill = 0 if is_none(value := list(op.operands)[-1]) else number(value)
    crops = fill is not None and padding.crops(constant_list(op.operands[1]))
    if not (fold or crops) or amounts is None or not (is_tensor(source) and is_tensor(op.result)):
        return None
    low, high = _ends([to_extent(amount) for amount in amounts], len(type_of(source).shape))
    if fold:
        return [from_builtin(padding.pad(to_builtin(source), low, high, fold), op.result)]
    filler = tensors.scalar(fill or 0, type_of(source).element)
    return [from_builtin(padding.constant(to_builtin(source), low, high, filler), op.result)]


def _ends(amounts: Sequence[Extent], rank: int) -> tuple[list[Extent], list[Extent]]:
    """PyTorch lists padding in pairs of low and high, from the last axis backwards."""
    every = [*amounts, *[0] * (2 * rank - len(amounts))]
    return every[-2::-2], every[::-2]


def _repair_squeeze(op: ir.Operation) -> list[ir.Value] | None:
    """A decomposed unbatched convolution ends in `squeeze.dims`, which IREE lacks."""
    axes = elements(op.operands[1])
    if axes is None or len(axes) != 1:
        return None
    operands = [op.operands[0], *axes]
    return [ir.Operation.create("torch.aten.squeeze.dim", [op.result.type], operands).result]


# Operands by op. "extra" is the output padding.
_SIGNATURES = {
    "conv1d conv2d conv3d conv1d.padding conv2d.padding conv3d.padding": (
        "image filter bias stride padding dilation groups"
    ),
    "conv_transpose1d conv_transpose2d.input conv_transpose3d.input": (
        "image filter bias stride padding extra groups dilation"
    ),
    "convolution _convolution _convolution.deprecated": (
        "image filter bias stride padding dilation transposed extra groups"
    ),
}

REPAIRS: dict[str, Repair] = {
    **{
        f"torch.aten.{name}": partial(_repair_convolution, signature)
        for names, signature in _SIGNATURES.items()
        for name in names.split()
    },
    "torch.aten.conv_tbc": _repair_tbc,
    "torch.aten.convolution_backward": _repair_backward,
    "torch.aten.squeeze.dims": _repair_squeeze,
    "torch.aten.pad": _repair_pad,
    "torch.aten.constant_pad_nd": partial(_repair_pad, mode="constant"),
    "torch.aten._pad_circular": partial(_repair_pad, mode="circular"),
    **{
        f"torch.aten.{name}_pad{rank}d": partial(_repair_pad, mode=mode)
        for name, mode in (("reflection", "reflect"), ("replication", "replicate"))
        for rank in (1, 2, 3)
    },
}
