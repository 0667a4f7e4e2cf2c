"""Repairs PyTorch's adaptive average pooling, which IREE sums in the tensor's own type.

Where its windows differ in size, IREE's CUDA code also divides by wrong counts.
"""

from collections.abc import Sequence
from functools import partial

from iree.compiler import ir
from iree.compiler.dialects import arith, linalg

from . import Repair, tensors
from .extents import Dynamic, Extent, index_value, shape_of
from .torch_values import from_builtin, is_tensor, to_builtin, type_of


def _repair(rank: int, op: ir.Operation) -> list[ir.Value] | None:
    """Where its windows tile the image, it is a plain pooling."""
    if not (is_tensor(op.operands[0]) and is_tensor(op.result)):
        return None
    source, result = type_of(op.operands[0]), type_of(op.result)
    counts = [n or 0 for n in result.shape[-rank:]]
    if source.is_integer or 0 in counts or 0 in source.shape[-rank:]:
        return None
    image = to_builtin(op.operands[0])
    shape, element = shape_of(image), tensors.element_type(image)
    pairs = zip(source.shape[-rank:], counts, strict=True)
    if not all(n == 1 or (size and size % n == 0) for size, n in pairs):
        for axis, count in enumerate(counts, len(shape) - rank):
            image = _uneven_means(image, axis, count)
        return [from_builtin(tensors.converted(image, element), op.result)]
    taps = [size // count for size, count in zip(shape[-rank:], counts, strict=True)]
    pooled = [*shape[:-rank], *counts]
    if taps != [1] * rank:
        image = _means(image, pooled, taps)
    return [from_builtin(image, op.result)]


def _means(image: ir.Value, shape: Sequence[Extent], taps: Sequence[Extent]) -> ir.Value:
    element, rank = tensors.element_type(image), len(taps)
    loops = tensors.loops(len(shape) + rank)
    axes = zip(shape[-rank:], loops[-2 * rank :], loops[-rank:], taps, strict=False)
    windows = [tap if count == 1 else output * size + tap for count, output, tap, size in axes]
    inputs = (image, [*loops[: -2 * rank], *windows]), (tensors.empty(taps, element), loops[-rank:])
    return tensors.converted(tensors.means(inputs, shape, taps), element)


def _uneven_means(image: ir.Value, axis: int, count: int) -> ir.Value:
    """Along one axis. Each window is as long as the longest, with zeros past its own end."""
    shape, wide = shape_of(image), tensors.accumulator_type(tensors.element_type(image))
    size, shape[axis] = shape[axis], count
    longest = (size + (2 * count - 2)) // count

    def term() -> ir.Value:
        *place, tap = (Dynamic(linalg.IndexOp(i).result) for i in range(len(shape) + 1))
        start, end = place[axis] * size // count, ((place[axis] + 1) * size + (count - 1)) // count
        inside = arith.cmpi(arith.CmpIPredicate.slt, (start + tap).value, end.value)
        place[axis] = Dynamic(arith.select(inside, (start + tap).value, start.value))
        taps = arith.index_cast(ir.IntegerType.get_signless(32), index_value(end - start))
        element, divisor = (tensors.convert(x, wide) for x in (tensors.item(image, *place), taps))
        return arith.select(inside, arith.divf(element, divisor), tensors.scalar(0, wide))

    terms = tensors.whole(tensors.elementwise([*shape, longest], wide, term))
    return tensors.sums([terms], shape, 1)


REPAIRS: dict[str, Repair] = {
    f"torch.aten.{prefix}adaptive_avg_pool{rank}d": partial(_repair, rank)
    for prefix in ("", "_")
    for rank in (1, 2, 3)
}
