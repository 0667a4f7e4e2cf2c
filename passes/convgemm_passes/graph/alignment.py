"""Keeps a kernel's inputs aligned.

IREE binds a contiguous slice in place, at whatever byte it starts. Vector loads and Vulkan's
descriptors both need an aligned start.
"""

import math

from iree.compiler import ir

from ..model.types import BYTES
from . import edit, shapes
from .elementwise import Elementwise

_ALIGNMENT = 256  # the most that Vulkan may ask
_VIEWS = (
    "tensor.expand_shape",
    "tensor.collapse_shape",
    "tensor.cast",
    "tensor.reshape",
    "flow.tensor.reshape",
)


def aligned(before: ir.Operation, tensor: ir.Value) -> ir.Value:
    """The tensor, or a copy of it if it might start at an odd address."""
    return shapes.opaque(before, tensor) if _may_be_misaligned(tensor) else tensor


def _may_be_misaligned(tensor: ir.Value) -> bool:
    while op := edit.producer(tensor):
        if op.name == "flow.tensor.slice" or (
            op.name == "tensor.extract_slice" and _starts_oddly(op)
        ):
            return True
        copy = Elementwise.of(op)  # IREE drops a copy that moves nothing.
        if copy and not copy.body and copy.reads and edit.is_tensor(copy.reads[0][0]):
            tensor = copy.reads[0][0]
        elif op.name in (*_VIEWS, "tensor.extract_slice"):
            tensor = op.operands[0]
        else:
            break
    return False


def _starts_oddly(op: ir.Operation) -> bool:
    whole = edit.shape(op.operands[0])
    offsets, sizes = edit.mixed(op, "static_offsets", 1), edit.mixed(op, "static_sizes", 2)
    first = next((i for i, size in enumerate(sizes) if size != 1), len(sizes))
    inner = zip(sizes[first + 1 :], whole[first + 1 :], strict=True)
    if any(isinstance(size, int) and extent not in (size, None) for size, extent in inner):
        return False  # Not contiguous, so it is copied anyway.
    width = BYTES[edit.element_type(op.result)]
    return any(
        (offset if isinstance(offset, int) else 1)
        * math.prod(n or 1 for n in whole[i + 1 :])
        * width
        % _ALIGNMENT
        for i, offset in enumerate(offsets)
    )
