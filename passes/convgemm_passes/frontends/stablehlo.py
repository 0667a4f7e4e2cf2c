"""Repairs StableHLO's convolutions, which JAX exports."""

import re
from collections.abc import Sequence

from iree.compiler import ir

from ..graph import edit
from . import tensors
from .convolution import Convolution, Layout, Window, lower, to_signed
from .extents import Extent, from_integer


def _per_axis(op: ir.Operation, name: str, default: int) -> list[int]:
    rank = op.result.type.rank - 2
    return list(op.attributes[name]) if name in op.attributes else [default] * rank


def _groups(op: ir.Operation) -> tuple[int, int]:
    return op.attributes["feature_group_count"].value, op.attributes["batch_group_count"].value


def _layout(op: ir.Operation) -> Layout:
    """Reads `[b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f]`."""
    by_batch = _groups(op)[1] > 1
    names = (
        {"b": "gn", "f": "c"} if by_batch else {"b": "n", "f": "gc"},
        {"i": "c", "o": "gk"},
        {"b": "n", "f": "gk"},
    )
    lists = re.findall(r"\[(.*?)\]", str(op.attributes["dimension_numbers"]))
    return Layout(
        *(
            [letters.get(axis, axis) for axis in axes.split(", ")]
            for letters, axes in zip(names, lists, strict=True)
        )
    )


def _is_unsigned(value: ir.Value) -> bool:
    element = tensors.element_type(value)
    return isinstance(element, ir.IntegerType) and bool(element.is_unsigned)


def _stock_converts(op: ir.Operation) -> bool:
    if op.name == "stablehlo.dynamic_conv":
        return False
    image, filter_ = op.operands
    layout, (feature_groups, batch_groups) = _layout(op), _groups(op)
    widens = tensors.element_type(image) != tensors.element_type(op.result)
    if widens and (_is_unsigned(image) or _is_unsigned(filter_)):
        return False
    shapes = zip(
        (layout.image, layout.filter, layout.result), (image, filter_, op.result), strict=True
    )
    dynamic = {
        axis
        for axes, value in shapes
        for axis, size in zip(axes, edit.shape(value), strict=True)
        if size is None
    }
    if feature_groups == batch_groups == 1:
        crops = any(amount < 0 for amount in _static_pads(op))
        return not any(crops or axis.isdigit() for axis in dynamic)
    if dynamic:
        return False
    if batch_groups == 1 and edit.shape(filter_)[layout.filter.index("c")] == 1:
        return not widens and not any(_per_axis(op, "window_reversal", False))
    # IREE dilates a grouped filter by inserting zeros, which turns an Inf between taps into NaN.
    return max(_per_axis(op, "rhs_dilation", 1)) == 1


def _static_pads(op: ir.Operation) -> list[int]:
    """The low and the high padding of each axis in turn."""
    if "padding" in op.attributes:
        return list(op.attributes["padding"])
    return [0, 0] * int(op.result.type.rank - 2)


def _pads(op: ir.Operation, rank: int) -> Sequence[Extent]:
    if op.name != "stablehlo.dynamic_conv":
        return _static_pads(op)
    return [from_integer(tensors.item(op.operands[2], i // 2, i % 2)) for i in range(2 * rank)]


def _signless(element: ir.Type) -> ir.Type:
    is_integer = isinstance(element, ir.IntegerType)
    return ir.IntegerType.get_signless(element.width) if is_integer else element


def _bitcast(value: ir.Value, element: ir.Type) -> ir.Value:
    if tensors.element_type(value) == element:
        return value
    to = ir.RankedTensorType.get(value.type.shape, element)
    return ir.Operation.create("stablehlo.bitcast_convert", [to], [value]).result


def _signed(value: ir.Value) -> tuple[ir.Value, ir.Value]:
    """An integer tensor as a signed one and its zero point."""
    element = _signless(tensors.element_type(value))
    zero = tensors.scalar(0, element)
    if _is_unsigned(value):
        return to_signed(_bitcast(value, element)), to_signed(zero)
    return value, zero


def _repair_convolution(op: ir.Operation) -> list[ir.Value] | None:
    image, filter_ = op.operands[:2]
    if not all(map(tensors.is_numeric, (image, filter_, op.result))):
        return None
    rank = op.result.type.rank - 2
    if rank == 0 or 0 in op.result.type.shape or _stock_converts(op):
        return None
    pads = _pads(op, rank)
    windows = map(
        Window,
        _per_axis(op, "window_strides", 1),
        _per_axis(op, "rhs_dilation", 1),
        pads[::2],
        pads[1::2],
        _per_axis(op, "lhs_dilation", 1),
        map(bool, _per_axis(op, "window_reversal", False)),
    )
    points = None
    if _is_unsigned(image) or _is_unsigned(filter_):
        (image, image_point), (filter_, filter_point) = _signed(image), _signed(filter_)
        points = (image_point, filter_point)
    conv = Convolution(image, filter_, _layout(op), list(windows), max(_groups(op)), None, points)
    element = tensors.element_type(op.result)
    return [tensors.cast(_bitcast(lower(conv, _signless(element)), element), op.result.type)]


REPAIRS = {
    "stablehlo.convolution": _repair_convolution,
    "stablehlo.dynamic_conv": _repair_convolution,
}
