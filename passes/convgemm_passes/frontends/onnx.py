"""Repairs ONNX's Conv and ConvTranspose, and the ops that pad and shuffle around them."""

from dataclasses import replace
from functools import partial

from iree.compiler import ir

from ..diagnostics import CompileError
from . import Repair, aten, padding, tensors
from .aten import Axis
from .convolution import Convolution, Window, lower, reach
from .extents import Extent, from_integer, maximum, shape_of
from .onnx_values import constant_numbers, integer, integers, opset, optional_input, text
from .torch_values import from_builtin, is_tensor, to_builtin, type_of


def is_typed(op: ir.Operation, filter_: ir.Value) -> bool:
    """Whether the importer has recorded the ranks and element types that a repair needs."""
    values = (op.operands[0], filter_, op.result)
    if not all(map(is_tensor, values)):
        return False
    ranks = {len(type_of(value).shape) for value in values}
    return len(ranks) == 1 and min(ranks) > 2


def pads_automatically(op: ir.Operation) -> bool:
    return text(op, "auto_pad", "NOTSET").startswith("SAME")


def read_axes(op: ir.Operation) -> list[Axis]:
    """The node's spatial axes, with no padding where `auto_pad` decides it."""
    rank = len(type_of(op.result).shape) - 2
    ones, zeros = [1] * rank, [0] * rank
    pads = integers(op, "pads", zeros) if text(op, "auto_pad", "NOTSET") == "NOTSET" else zeros
    strides, dilations = integers(op, "strides", ones), integers(op, "dilations", ones)
    extra = integers(op, "output_padding", zeros)
    return list(map(Axis, strides, dilations, pads[:rank], pads[-rank:], extra))


def describe(
    op: ir.Operation, image: ir.Value, filter_: ir.Value, bias: ir.Value | None
) -> Convolution:
    """The forward convolution that the attributes of `op` ask for, on builtin tensors."""
    conv = aten.convolve(image, filter_, bias, read_axes(op), integer(op, "group", 1), False)
    if not pads_automatically(op):
        return conv

    def same(window: Window, size: Extent, taps: Extent) -> Window:
        total = reach(taps, window.dilation) - 1
        if window.stride > 1:
            after_last_start = size - 1 - (size - 1) // window.stride * window.stride
            total = maximum(total - after_last_start, 0)
        low, high = halves(op, total)
        return replace(window, low=low, high=high)

    windows = map(same, conv.windows, shape_of(image)[2:], shape_of(filter_)[2:])
    return replace(conv, windows=list(windows))


def halves[Amount: (int, Extent)](op: ir.Operation, total: Amount) -> tuple[Amount, Amount]:
    less, more = total // 2, total - total // 2
    return (less, more) if text(op, "auto_pad", "NOTSET") == "SAME_UPPER" else (more, less)


def _inputs(op: ir.Operation) -> tuple[ir.Value, ir.Value, ir.Value | None]:
    bias = optional_input(op, 2)
    image, filter_ = to_builtin(op.operands[0]), to_builtin(op.operands[1])
    return image, filter_, None if bias is None else to_builtin(bias)


def _has_empty_bias(op: ir.Operation) -> bool:
    return len(op.operands) > 2 and optional_input(op, 2) is None


def _repair_conv(op: ir.Operation) -> list[ir.Value] | None:
    image, filter_ = op.operands[:2]
    if not is_typed(op, filter_):
        return None
    # IREE pads the image itself where the two ends differ.
    axes = [replace(axis, low=0, high=0) for axis in read_axes(op)]
    groups = integer(op, "group", 1)
    if not _has_empty_bias(op) and aten.stock_converts(image, filter_, axes, groups, False):
        return None
    return [from_builtin(lower(describe(op, *_inputs(op)), type_of(op.result).element), op.result)]


def _repair_conv_transpose(op: ir.Operation) -> list[ir.Value] | None:
    image, filter_ = op.operands[:2]
    if not is_typed(op, filter_):
        return None
    axes, groups = read_axes(op), integer(op, "group", 1)
    infers_pads = pads_automatically(op) or bool(integers(op, "output_shape", []))
    is_too_old = opset(op) in range(11)
    is_plain = not (infers_pads or is_too_old or _has_empty_bias(op))
    if is_plain and aten.stock_converts(image, filter_, axes, groups, True):
        return None
    conv = aten.convolve(*_inputs(op), axes, groups, True)
    if infers_pads:
        conv = replace(conv, windows=_inferred_windows(op, conv, axes))
    return [from_builtin(lower(conv, type_of(op.result).element), op.result)]


def _inferred_windows(op: ir.Operation, conv: Convolution, axes: list[Axis]) -> list[Window]:
    """The windows of a ConvTranspose whose padding follows from the size of its result."""
    wanted = integers(op, "output_shape", []) or type_of(op.result).shape
    sizes, filter_sizes = shape_of(conv.image)[2:], shape_of(conv.filter)[2:]
    windows = []
    for axis, size, taps, outputs in zip(
        axes, sizes, filter_sizes, wanted[-len(axes) :], strict=True
    ):
        total = reach(taps, axis.dilation) + axis.output_padding - axis.stride
        if outputs is not None:
            total += size * axis.stride - outputs
        # Without auto_pad, a result larger than the full one grows at its end only.
        low, _ = halves(op, total if pads_automatically(op) else maximum(total, 0))
        high = total - low - axis.output_padding
        windows.append(Window.transposed(taps, axis.stride, axis.dilation, low, high))
    return windows


def _repair_pad(op: ir.Operation) -> list[ir.Value] | None:
    folds = {"wrap": padding.wrap, "reflect": padding.reflect, "edge": padding.repeat_edge}
    fold = folds.get(text(op, "mode", "constant"))
    if not (is_tensor(op.operands[0]) and is_tensor(op.result)):
        return None
    shape = type_of(op.operands[0]).shape
    pads, named_axes = optional_input(op, 1), optional_input(op, 3)
    known = integers(op, "pads", []) if pads is None else constant_numbers(pads)
    if not (fold or (pads is not None and padding.crops(known))):
        return None
    axes = list(range(len(shape))) if named_axes is None else constant_numbers(named_axes)
    if axes is None:
        raise CompileError(op.location, "the axes of this Pad must be a constant or an initializer")
    amounts: list[Extent] = list(known or ())
    if known is None:
        vector = to_builtin(pads)
        amounts = [from_integer(tensors.item(vector, i)) for i in range(2 * len(axes))]
    low: list[Extent] = [0] * len(shape)
    high = low.copy()
    for position, axis in enumerate(axes):
        low[axis], high[axis] = amounts[position], amounts[position + len(axes)]
    source, value = to_builtin(op.operands[0]), optional_input(op, 2)
    if fold:
        return [from_builtin(padding.pad(source, low, high, fold), op.result)]
    zero = tensors.scalar(0, tensors.element_type(source))
    fill = zero if value is None else tensors.item(to_builtin(value))
    return [from_builtin(padding.constant(source, low, high, fill), op.result)]


def _repair_blocks(shuffle: str, op: ir.Operation) -> list[ir.Value] | None:
    """IREE moves the wrong elements in the order CRD, which is that of PyTorch's pixel shuffle."""
    if text(op, "mode", "DCR") != "CRD":
        return None
    side = {"value": ir.Attribute.parse(f"{integer(op, 'blocksize', 1)} : i64")}
    factor = ir.Operation.create("torch.constant.int", [ir.Type.parse("!torch.int")], [], side)
    return [ir.Operation.create(shuffle, [op.result.type], [*op.operands, factor.result]).result]


REPAIRS: dict[str, Repair] = {
    "onnx.Conv": _repair_conv,
    "onnx.ConvTranspose": _repair_conv_transpose,
    "onnx.DepthToSpace": partial(_repair_blocks, "torch.aten.pixel_shuffle"),
    "onnx.SpaceToDepth": partial(_repair_blocks, "torch.aten.pixel_unshuffle"),
    "onnx.Pad": _repair_pad,
}
