"""Repairs PyTorch's and ONNX's average pooling.

IREE sums in the tensor's own type, and counts a window's pixels in a way that no kernel can fuse.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial, reduce
from math import prod

import numpy as np
from iree.compiler import ir
from iree.compiler.dialects import arith

from . import Repair, onnx, tensors
from .aten import Axis
from .extents import shape_of
from .onnx_values import integer, integers
from .torch_values import (
    constant,
    constant_list,
    from_builtin,
    is_none,
    is_tensor,
    to_builtin,
    type_of,
)
from .widening import widen


def _repair_aten(rank: int, op: ir.Operation) -> list[ir.Value] | None:
    _, *lists, _, counts_padding = list(op.operands)[:6]
    (taps, strides, pads), counted = map(constant_list, lists), constant(counts_padding)
    overridden = not all(map(is_none, list(op.operands)[6:]))
    known = taps and pads and strides is not None and counted is not None
    if not (taps and pads and known and _is_static(op, rank)) or overridden:
        return widen(op)
    taps, strides, pads = (x * (rank // len(x)) for x in (taps, strides or taps, pads))
    axes = [Axis(stride, 1, pad, pad) for stride, pad in zip(strides, pads, strict=True)]
    return _averages(op, taps, axes, bool(counted))


def _repair_onnx(op: ir.Operation) -> list[ir.Value] | None:
    taps = integers(op, "kernel_shape", [])
    if not (taps and _is_static(op, len(taps))):
        return widen(op)

    def same(axis: Axis, taps: int, size: int, outputs: int) -> Axis:
        low, high = onnx.halves(op, max(_span(axis, taps, outputs) - size, 0))
        return replace(axis, low=low, high=high)

    axes = onnx.read_axes(op)
    if onnx.pads_automatically(op):
        axes = list(map(same, axes, taps, *_sides(op, len(taps))))
    return _averages(op, taps, axes, bool(integer(op, "count_include_pad", 0)))


def _is_static(op: ir.Operation, rank: int) -> bool:
    """Whether it pools floats, and all pooled axes have known lengths."""
    values = op.operands[0], op.result
    return all(
        is_tensor(x) and not type_of(x).is_integer and all(type_of(x).shape[-rank:]) for x in values
    )


def _sides(op: ir.Operation, rank: int) -> list[list[int]]:
    """The image's and the result's."""
    return [[n or 0 for n in type_of(x).shape[-rank:]] for x in (op.operands[0], op.result)]


def _span(axis: Axis, taps: int, outputs: int) -> int:
    return (outputs - 1) * axis.stride + (taps - 1) * axis.dilation + 1


def _averages(
    op: ir.Operation, taps: Sequence[int], axes: Sequence[Axis], counts_padding: bool
) -> list[ir.Value]:
    image, (sizes, outputs) = to_builtin(op.operands[0]), _sides(op, len(taps))
    element, outer = tensors.element_type(image), shape_of(image)[: -len(taps)]
    shape, none = [*outer, *outputs], [0] * len(outer)
    loops = tensors.loops(len(shape) + len(taps))
    places, high, counts = loops[: len(outer)], [], []
    for i, (axis, size) in enumerate(zip(axes, sizes, strict=True)):
        places.append(loops[len(outer) + i] * axis.stride + loops[len(shape) + i] * axis.dilation)
        high.append(max(_span(axis, taps[i], outputs[i]) - size - axis.low, 0))
        read = np.add.outer(np.arange(outputs[i]) * axis.stride, np.arange(taps[i]) * axis.dilation)
        ends = (0, axis.low + size + axis.high) if counts_padding else (axis.low, axis.low + size)
        counts.append(((read >= ends[0]) & (read < ends[1])).sum(1))

    low = [axis.low for axis in axes]
    padded = tensors.pad(image, [*none, *low], [*none, *high], tensors.scalar(0, element))
    window = tensors.empty(taps, element), loops[len(shape) :]
    sums = tensors.sums([(padded, places), window], shape, len(taps))
    wide = tensors.element_type(sums)
    uniform = tensors.scalar(prod(int(x[0]) for x in counts if not np.ptp(x)), wide)
    varying = [
        (_vector(x, wide), [loops[i]]) for i, x in enumerate(counts, len(outer)) if np.ptp(x)
    ]

    def mean(total: ir.Value, *factors: ir.Value) -> ir.Value:
        return tensors.convert(arith.divf(total, reduce(arith.mulf, factors, uniform)), element)

    result = tensors.elementwise(shape, element, mean, tensors.whole(sums), *varying)
    return [from_builtin(result, op.result)]


def _vector(numbers: Iterable[int], element: ir.Type) -> ir.Value:
    values = [ir.FloatAttr.get(element, float(x)) for x in numbers]
    kind = tensors.tensor_type([len(values)], element)
    return arith.constant(kind, ir.DenseElementsAttr.get(values, kind))


REPAIRS: dict[str, Repair] = {
    **{f"torch.aten.avg_pool{rank}d": partial(_repair_aten, rank) for rank in (1, 2, 3)},
    "onnx.AveragePool": _repair_onnx,
}
