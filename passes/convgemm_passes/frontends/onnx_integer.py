"""Repairs ONNX's ConvInteger and QLinearConv."""

from dataclasses import replace

from iree.compiler import ir
from iree.compiler.dialects import arith, math

from . import onnx, tensors
from .convolution import lower, to_signed
from .extents import shape_of
from .onnx_values import constant_numbers, integer, optional_input
from .torch_values import from_builtin, is_none, to_builtin, type_of


def _is_per_channel(value: ir.Value | None) -> bool:
    return value is not None and any(size != 1 for size in type_of(value).shape)


def _stock_converts(op: ir.Operation) -> bool:
    """Whether IREE has an integer convolution for this node, and pads it with the zero point."""
    axes = onnx.read_axes(op)
    if onnx.pads_automatically(op) or any(axis.low != axis.high for axis in axes):
        return False
    if any(map(is_none, op.operands)):
        return False
    return len(axes) in ((2, 3) if integer(op, "group", 1) == 1 else (1, 2))


def _signed(value: ir.Value) -> ir.Value:
    builtin = to_builtin(value)
    return to_signed(builtin) if type_of(value).is_unsigned else builtin


def _zero_point(point: ir.Value | None, of: ir.Value) -> ir.Value | None:
    """The zero point of `_signed(of)` as a scalar, or None if it may differ between channels."""
    type_ = type_of(of)
    known = [0] if point is None else constant_numbers(point)
    if known is not None and len(set(known)) == 1:
        half = 1 << type_.element.width - 1
        return tensors.scalar(known[0] - half * type_.is_unsigned, type_.element)
    if _is_per_channel(point):
        return None
    value = tensors.item(to_builtin(point))
    return to_signed(value) if type_.is_unsigned else value


def _accumulate(
    op: ir.Operation,
    image: tuple[ir.Value, ir.Value | None],
    filter_: tuple[ir.Value, ir.Value | None],
    bias: ir.Value | None = None,
) -> ir.Value:
    """The exact sums. `image` and `filter_` each pair a tensor with its zero point."""
    i32 = ir.IntegerType.get_signless(32)
    conv = onnx.describe(op, _signed(image[0]), _signed(filter_[0]), bias)
    image_point, filter_point = _zero_point(image[1], image[0]), _zero_point(filter_[1], filter_[0])
    if filter_point is not None:
        return lower(replace(conv, zero_points=(image_point, filter_point)), i32)
    # A convolution is linear in its filter: subtract that of a filter made of the zero points.
    element = tensors.element_type(conv.filter)
    conv = replace(conv, zero_points=(image_point, tensors.scalar(0, element)))
    points = tensors.elementwise(
        shape_of(conv.filter), element, lambda point: point, tensors.along(_signed(filter_[1]), 0)
    )
    total, excess = lower(conv, i32), lower(replace(conv, filter=points, bias=None), i32)
    return tensors.elementwise(
        shape_of(total), i32, arith.subi, *map(tensors.whole, (total, excess))
    )


def _repair_conv_integer(op: ir.Operation) -> list[ir.Value] | None:
    image, filter_ = op.operands[:2]
    image_point, filter_point = optional_input(op, 2), optional_input(op, 3)
    if not onnx.is_typed(op, filter_) or (
        _stock_converts(op) and not _is_per_channel(filter_point)
    ):
        return None
    return [from_builtin(_accumulate(op, (image, image_point), (filter_, filter_point)), op.result)]


def _repair_qlinear_conv(op: ir.Operation) -> list[ir.Value] | None:
    image, image_scale, image_point, filter_, filter_scale, filter_point = op.operands[:6]
    result_scale, result_point = op.operands[6:8]
    bias = optional_input(op, 8)
    if not onnx.is_typed(op, filter_):
        return None
    # IREE dequantizes a filter with a scale for each channel, but leaves the bias unscaled.
    per_channel = _is_per_channel(filter_scale)
    is_simple = per_channel == _is_per_channel(filter_point) and not (per_channel and bias)
    if is_simple and _stock_converts(op):
        return None
    offsets = None if bias is None else to_builtin(bias)
    total = _accumulate(op, (image, image_point), (filter_, filter_point), offsets)
    type_, f32 = type_of(op.result), ir.F32Type.get()
    half = 1 << type_.element.width - 1

    def requantize(sum_: ir.Value, *rest: ir.Value) -> ir.Value:
        x_scale, w_scale, y_scale = (tensors.convert(scale, f32) for scale in rest[:3])
        scale = arith.divf(arith.mulf(x_scale, w_scale), y_scale)
        steps = math.roundeven(arith.mulf(tensors.convert(sum_, f32), scale))
        point = arith.uitofp(f32, rest[3]) if type_.is_unsigned else arith.sitofp(f32, rest[3])
        least = 0 if type_.is_unsigned else -half
        level = arith.maximumf(arith.addf(steps, point), tensors.scalar(least, f32))
        level = arith.minimumf(level, tensors.scalar(least + 2 * half - 1, f32))
        return tensors.convert(arith.fptosi(sum_.type, level), type_.element)

    parameters = (image_scale, filter_scale, result_scale, result_point)
    inputs = [tensors.whole(total), *(tensors.along(to_builtin(p), 1) for p in parameters)]
    result = tensors.elementwise(shape_of(total), type_.element, requantize, *inputs)
    return [from_builtin(result, op.result)]


REPAIRS = {"onnx.ConvInteger": _repair_conv_integer, "onnx.QLinearConv": _repair_qlinear_conv}
