"""Reads values of the torch dialect, and carries its tensors to builtin types and back."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from iree.compiler import ir

from ..graph import edit
from .extents import Extent, from_integer

_TENSOR = re.compile(r"!torch\.vtensor<\[([\d?,]*)\],([su]i\d+|b?f\d+)>")


@dataclass(frozen=True)
class TensorType:
    shape: tuple[int | None, ...]
    dtype: str

    @property
    def element(self) -> ir.Type:
        return ir.Type.parse(self.dtype.lstrip("su"))

    @property
    def is_integer(self) -> bool:
        return "i" in self.dtype

    @property
    def is_unsigned(self) -> bool:
        return self.dtype.startswith("u")


def is_tensor(value: ir.Value) -> bool:
    """Whether `value` is a tensor of real numbers with a known rank."""
    return _TENSOR.fullmatch(str(value.type)) is not None


def type_of(value: ir.Value) -> TensorType:
    match = _TENSOR.fullmatch(str(value.type))
    assert match, value.type
    sizes = re.findall(r"[^,]+", match[1])
    return TensorType(tuple(None if size == "?" else int(size) for size in sizes), match[2])


def is_none(value: ir.Value) -> bool:
    return str(value.type) == "!torch.none"


def constant(value: ir.Value) -> int | str | None:
    """The value of a constant integer, boolean or string."""
    op = edit.producer(value, "torch.constant.int", "torch.constant.bool", "torch.constant.str")
    if op is None:
        return None
    known: int | str = op.attributes["value"].value
    return known


def number(value: ir.Value) -> float | None:
    op = edit.producer(value, "torch.constant.float", "torch.constant.int")
    return None if op is None else float(op.attributes["value"].value)


def elements(value: ir.Value) -> list[ir.Value] | None:
    op = edit.producer(value, "torch.prim.ListConstruct")
    return None if op is None else list(op.operands)


def constant_list(value: ir.Value) -> list[int] | None:
    items = elements(value)
    known = [each for each in map(constant, items or ()) if isinstance(each, int)]
    return known if items is not None and len(known) == len(items) else None


def to_extent(value: ir.Value) -> Extent:
    known = constant(value)
    if isinstance(known, int):
        return known
    return from_integer(_cast("torch_c.to_i64", value, ir.IntegerType.get_signless(64)))


def to_builtin(value: ir.Value) -> ir.Value:
    type_ = type_of(value)
    shape = [ir.ShapedType.get_dynamic_size() if size is None else size for size in type_.shape]
    return _cast("torch_c.to_builtin_tensor", value, ir.RankedTensorType.get(shape, type_.element))


def from_builtin(value: ir.Value, like: ir.Value, dtype: str = "") -> ir.Value:
    """With the shape of `like`, and by default with its type."""
    wanted = torch_type(type_of(like).shape, dtype or type_of(like).dtype)
    exact = torch_type(edit.shape(value), dtype or type_of(like).dtype)
    result = _cast("torch_c.from_builtin_tensor", value, exact)
    return result if exact == wanted else _cast("torch.tensor_static_info_cast", result, wanted)


def torch_type(shape: Iterable[int | None], dtype: str) -> ir.Type:
    sizes = ",".join("?" if size is None else str(size) for size in shape)
    return ir.Type.parse(f"!torch.vtensor<[{sizes}],{dtype}>")


def _cast(name: str, value: ir.Value, to: ir.Type) -> ir.Value:
    # A module that holds only the torch dialect has not loaded torch_c.
    value.context.get_dialect_descriptor(name.partition(".")[0])
    return ir.Operation.create(name, [to], [value]).result
