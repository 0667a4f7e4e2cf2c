"""Repairs group and instance normalisation.

IREE flattens a group's channels and pixels, which ties the tensor to channels-first, and sums them
in the tensor's own type. Here only the channels' statistics are grouped, and they are f32.
"""

from collections.abc import Sequence
from math import prod

from iree.compiler import ir
from iree.compiler.dialects import arith, math

from ..graph import edit
from . import Repair, tensors
from .extents import shape_of
from .onnx_values import attribute, integer
from .tensors import whole
from .torch_values import constant, from_builtin, is_none, is_tensor, number, to_builtin, type_of


def _normalise(
    image: ir.Value, groups: object, epsilon: float | None, affine: Sequence[ir.Value]
) -> ir.Value | None:
    """`affine` is the scale and the shift. Each is none, or has an entry by group or by channel."""
    if not is_tensor(image) or not all(is_none(x) or is_tensor(x) for x in affine):
        return None
    kind = type_of(image)
    if kind.is_integer or len(kind.shape) < 3 or epsilon is None or not isinstance(groups, int):
        return None
    channels = kind.shape[1]
    lengths = {type_of(x).shape for x in affine if not is_none(x)}
    if not channels or groups < 1 or channels % groups or lengths - {(groups,), (channels,)}:
        return None

    x = to_builtin(image)
    shape, wide = shape_of(x), tensors.accumulator_type(kind.element)
    batch, channel = tensors.loops(len(shape))[:2]
    x = tensors.converted(x, wide)
    mean = _group_means(x, groups), [batch, channel]
    deviations = tensors.elementwise(shape, wide, arith.subf, whole(x), mean)
    squares = tensors.elementwise(shape, wide, lambda d: arith.mulf(d, d), whole(deviations))
    offset = arith.constant(wide, epsilon)
    reciprocal = tensors.elementwise(
        shape[:2],
        wide,
        lambda variance: math.rsqrt(arith.addf(variance, offset)),
        whole(_group_means(squares, groups)),
    )
    y = tensors.elementwise(shape, wide, arith.mulf, whole(deviations), (reciprocal, mean[1]))
    for operation, given in zip((arith.mulf, arith.addf), affine, strict=True):
        if not is_none(given):
            vector = _repeated(tensors.converted(to_builtin(given), wide), channels)
            y = tensors.elementwise(shape, wide, operation, whole(y), (vector, [channel]))
    return tensors.converted(y, kind.element)


def _group_means(x: ir.Value, groups: int) -> ir.Value:
    """By image and channel."""
    batch, channels, *pixels = shape_of(x)
    assert isinstance(channels, int)
    means = tensors.means([whole(x)], [batch, channels], pixels)
    if groups == channels:
        return means
    grouped = tensors.expand(means, [[batch], [groups, channels // groups]])
    return _repeated(
        tensors.means([whole(grouped)], [batch, groups], [channels // groups]), channels
    )


def _repeated(values: ir.Value, channels: int) -> ir.Value:
    """With an entry for each channel along the last axis, in place of one for each group."""
    *outer, groups = shape_of(values)
    assert isinstance(groups, int)
    if groups == channels:
        return values
    element, parts = tensors.element_type(values), [groups, channels // groups]
    spread = tensors.elementwise([*outer, *parts], element, lambda x: x, whole(values))
    result = tensors.tensor_type([*outer, channels], element)
    return tensors.collapse(spread, [*([size] for size in outer), parts], result)


def _replacing(op: ir.Operation, y: ir.Value | None) -> list[ir.Value | None] | None:
    return y and [from_builtin(y, op.results[0]), *[None] * (len(op.results) - 1)]


def _repair_group_norm(op: ir.Operation) -> list[ir.Value | None] | None:
    image, groups, scale, shift, epsilon, _ = op.operands
    return _replacing(op, _normalise(image, constant(groups), number(epsilon), (scale, shift)))


def _repair_native(op: ir.Operation) -> list[ir.Value | None] | None:
    image, scale, shift, *_, groups, epsilon = op.operands
    if any(edit.users(statistic) for statistic in list(op.results)[1:]):
        return None
    return _replacing(op, _normalise(image, constant(groups), number(epsilon), (scale, shift)))


def _repair_instance_norm(op: ir.Operation) -> list[ir.Value | None] | None:
    image, scale, shift, mean, variance, own_statistics, _, epsilon, _ = op.operands
    if not (constant(own_statistics) and is_none(mean) and is_none(variance)):
        return None
    return _replacing(op, _normalise(image, _channels(image), number(epsilon), (scale, shift)))


def _repair_onnx_group_norm(op: ir.Operation) -> list[ir.Value | None] | None:
    image, *affine = op.operands
    return _replacing(op, _normalise(image, integer(op, "num_groups", 0), _epsilon(op), affine))


def _repair_onnx_instance_norm(op: ir.Operation) -> list[ir.Value | None] | None:
    image, *affine = op.operands
    return _replacing(op, _normalise(image, _channels(image), _epsilon(op), affine))


def _repair_onnx_reshape(op: ir.Operation) -> list[ir.Value | None] | None:
    """PyTorch exports a group norm as an instance norm between two reshapes."""
    norm = _onnx_producer(op.operands[0], "InstanceNormalization")
    reshape = norm and _onnx_producer(norm.operands[0], "Reshape")
    if norm is None or reshape is None:
        return None
    image, (flat, *affine) = reshape.operands[0], norm.operands
    if image.type != op.result.type or not (is_tensor(image) and is_tensor(flat)):
        return None
    before, after = type_of(image).shape, type_of(flat).shape
    each = {prod(size or 0 for size in shape[1:]) for shape in (before, after)}
    if len(each) > 1 or 0 in each:  # Otherwise both have the same batch.
        return None
    return _replacing(op, _normalise(image, _channels(flat), _epsilon(norm), affine))


def _onnx_producer(value: ir.Value, name: str) -> ir.Operation | None:
    op = edit.producer(value, "torch.operator")
    return op if op and op.attributes["name"].value == f"onnx.{name}" else None


def _epsilon(op: ir.Operation) -> float:
    found = attribute(op, "epsilon")
    return 1e-5 if found is None else float(found.value)


def _channels(image: ir.Value) -> int | None:
    return type_of(image).shape[1] if is_tensor(image) and len(type_of(image).shape) > 1 else None


REPAIRS: dict[str, Repair] = {
    "torch.aten.group_norm": _repair_group_norm,
    "torch.aten.native_group_norm": _repair_native,
    "torch.aten.instance_norm": _repair_instance_norm,
    "onnx.GroupNormalization": _repair_onnx_group_norm,
    "onnx.InstanceNormalization": _repair_onnx_instance_norm,
    "onnx.Reshape": _repair_onnx_reshape,
}
