"""Sizes and positions that are either known now or computed at run time, with one arithmetic."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from iree.compiler import ir
from iree.compiler.dialects import arith, tensor

from ..graph import edit

type Operator = Callable[[Dynamic, Extent], Dynamic]


def _operator(build: Callable[..., ir.Value], neutral: int | None, swap: bool = False) -> Operator:
    def apply(self: "Dynamic", other: "Extent") -> "Dynamic":
        if other == neutral:
            return self
        operands = (self.value, index_value(other))
        return Dynamic(build(*(reversed(operands) if swap else operands)))

    return apply


@dataclass(frozen=True)
class Dynamic:
    """A value of type `index`. Its operators emit IR."""

    value: ir.Value

    __add__ = __radd__ = _operator(arith.addi, 0)
    __mul__ = __rmul__ = _operator(arith.muli, 1)
    __sub__ = _operator(arith.subi, 0)
    __rsub__ = _operator(arith.subi, None, swap=True)
    __floordiv__ = _operator(arith.floordivsi, 1)


type Extent = int | Dynamic


def index_value(extent: Extent) -> ir.Value:
    return arith.constant(ir.IndexType.get(), extent) if isinstance(extent, int) else extent.value


def from_integer(value: ir.Value) -> Dynamic:
    return Dynamic(arith.index_cast(ir.IndexType.get(), value))


def maximum(a: Extent, b: Extent) -> Extent:
    if isinstance(a, int) and isinstance(b, int):
        return max(a, b)
    return Dynamic(arith.maxsi(index_value(a), index_value(b)))


def shape_of(value: ir.Value) -> list[Extent]:
    return [
        Dynamic(tensor.dim(value, index_value(axis))) if size is None else size
        for axis, size in enumerate(edit.shape(value))
    ]


def static_part(extents: Sequence[Extent]) -> list[int]:
    return [e if isinstance(e, int) else ir.ShapedType.get_dynamic_size() for e in extents]


def dynamic_part(extents: Sequence[Extent]) -> list[ir.Value]:
    return [e.value for e in extents if isinstance(e, Dynamic)]
