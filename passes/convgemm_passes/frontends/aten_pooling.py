"""Repairs PyTorch's adaptive average pooling, which IREE sums in the tensor's own type."""

from collections.abc import Callable, Sequence
from functools import partial

from iree.compiler import ir

from . import tensors
from .extents import Extent, shape_of
from .torch_values import from_builtin, is_tensor, to_builtin, type_of


def _repair(rank: int, op: ir.Operation) -> list[ir.Value] | None:
    """Where its windows tile the image, it is a plain pooling."""
    if not (is_tensor(op.operands[0]) and is_tensor(op.result)):
        return None
    source, result = type_of(op.operands[0]), type_of(op.result)
    counts = [n or 0 for n in result.shape[-rank:]]
    pairs = zip(source.shape[-rank:], counts, strict=True)
    if source.is_integer or not all(n == 1 or (size and n and size % n == 0) for size, n in pairs):
        return None
    image = to_builtin(op.operands[0])
    shape = shape_of(image)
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


REPAIRS: dict[str, Callable[[ir.Operation], Sequence[ir.Value | None] | None]] = {
    f"torch.aten.{prefix}adaptive_avg_pool{rank}d": partial(_repair, rank)
    for prefix in ("", "_")
    for rank in (1, 2, 3)
}
