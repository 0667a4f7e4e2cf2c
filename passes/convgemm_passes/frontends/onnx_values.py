"""Reads the attributes, optional inputs and constants of imported ONNX nodes."""

import re
from typing import Any

import numpy as np
from iree.compiler import ir

from ..graph.edit import producer
from .torch_values import is_none, type_of


def attribute(op: ir.Operation, name: str) -> ir.Attribute | None:
    key = f"torch.onnx.{name}"
    return op.attributes[key] if key in op.attributes else None


def text(op: ir.Operation, name: str, default: str) -> str:
    found = attribute(op, name)
    return default if found is None else str(found.value)


def integer(op: ir.Operation, name: str, default: int) -> int:
    found = attribute(op, name)
    return default if found is None else int(found.value)


def integers(op: ir.Operation, name: str, default: list[int]) -> list[int]:
    return [each.value for each in attribute(op, name) or ()] or default


def opset(op: ir.Operation) -> int | None:
    """The version of the operator set, which the importer records on the function."""
    key = "torch.onnx_meta.opset_version"
    if key in op.attributes:
        return int(op.attributes[key].value)
    return None if op.parent is None else opset(op.parent)


def optional_input(op: ir.Operation, position: int) -> ir.Value | None:
    if position >= len(op.operands) or is_none(op.operands[position]):
        return None
    return op.operands[position]


def constant_numbers(value: ir.Value) -> list[Any] | None:
    """The elements of a tensor of integers or of f32 that is a Constant node or an initializer."""
    op = producer(value)
    if op is None or len(op.operands):
        return None
    if listed := integers(op, "value_ints", []):
        return listed
    data = attribute(op, "value")
    if data is None:
        return None
    if isinstance(data, ir.DenseIntElementsAttr | ir.DenseFPElementsAttr):
        return list(data)
    # The bindings cannot read a resource, but an op without a parent prints those that it uses:
    # four bytes of alignment, then the data.
    copy = op.clone(ip=False).operation
    blob = re.search(r'"0x[0-9A-F]{8}([0-9A-F]*)"\s*}\s*}\s*#-}\s*$', copy.get_asm())
    copy.erase()
    if blob is None:
        return None
    type_ = type_of(value)
    kind = "u" if type_.is_unsigned else "i" if type_.is_integer else "f"
    return list(
        np.frombuffer(bytes.fromhex(blob[1]), f"<{kind}{type_.element.width // 8}").tolist()
    )
