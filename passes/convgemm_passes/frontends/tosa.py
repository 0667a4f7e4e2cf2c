"""Repairs TOSA's convolutions."""

from iree.compiler import ir

from ..graph import edit
from . import tensors
from .convolution import Convolution, Layout, Window, lower
from .extents import shape_of

_TRANSPOSED = "tosa.transpose_conv2d"
_DEPTHWISE = "tosa.depthwise_conv2d"


def _stock_converts(op: ir.Operation) -> bool:
    if not all(edit.producer(point, "tosa.const") for point in op.operands[3:]):
        return False
    return op.name != _TRANSPOSED or all(v.type.has_static_shape for v in (*op.operands, op.result))


def _windows(op: ir.Operation) -> list[Window]:
    strides = list(op.attributes["stride"])
    if op.name != _TRANSPOSED:
        pads = list(op.attributes["pad"])
        return list(map(Window, strides, op.attributes["dilation"], pads[::2], pads[1::2]))
    cuts = [-amount for amount in op.attributes["out_pad"]]
    taps = shape_of(op.operands[1])[1:3]
    return list(map(Window.transposed, taps, strides, (1, 1), cuts[::2], cuts[1::2]))


def _repair_convolution(op: ir.Operation) -> list[ir.Value] | None:
    if not all(map(tensors.is_numeric, (*op.operands, op.result))) or _stock_converts(op):
        return None
    image, filter_, bias, image_point, filter_point = op.operands
    groups = edit.shape(filter_)[2] if op.name == _DEPTHWISE else 1
    if groups is None:
        return None
    windows = _windows(op)
    axes = "n * gc, * gc k, n * gk" if op.name == _DEPTHWISE else "n * c, k * c, n * k"
    element = tensors.element_type(op.result)
    points = None
    if isinstance(element, ir.IntegerType):
        points = (tensors.item(image_point), tensors.item(filter_point))
    layout = Layout.parse(axes, len(windows))
    conv = Convolution(image, filter_, layout, windows, groups, bias, points)
    return [tensors.cast(lower(conv, element), op.result.type)]


REPAIRS = dict.fromkeys(
    ("tosa.conv2d", "tosa.conv3d", _DEPTHWISE, _TRANSPOSED), _repair_convolution
)
