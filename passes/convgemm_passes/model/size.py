"""Sizes that may be known only when the kernel runs."""

import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, fields, is_dataclass, replace
from typing import Any


class Symbolic:
    """A run-time integer. Arithmetic on it builds a `Formula`."""

    def __add__(self, other: "Size") -> "Size":
        return self if other == 0 else Formula(operator.add, self, other)

    def __mul__(self, other: "Size") -> "Size":
        return 0 if other == 0 else self if other == 1 else Formula(operator.mul, self, other)

    def __floordiv__(self, other: int) -> "Size":
        return self if other == 1 else Formula(operator.floordiv, self, other)

    __radd__, __rmul__ = __add__, __mul__


type Size = int | Symbolic


@dataclass(frozen=True)
class Parameter(Symbolic):
    """A dynamic extent: the dispatch's `index`th constant. Schedules are chosen for `typical`."""

    index: int
    typical: int


@dataclass(frozen=True)
class Lookup(Symbolic):
    """The entry of `table` that the value of a dimension selects."""

    table: tuple[int, ...]
    dim: str


@dataclass(frozen=True)
class Formula(Symbolic):
    function: Callable[[Any, Any], Any]
    left: Size
    right: Size


def lookup(table: Sequence[int], dim: str) -> Size:
    return table[0] if len(set(table)) == 1 else Lookup(tuple(table), dim)


def evaluate(size: Size, leaf: Callable[[Any], Any]) -> Any:
    """Computes a size, given what each `Parameter` and `Lookup` in it stands for."""
    if isinstance(size, Formula):
        return size.function(evaluate(size.left, leaf), evaluate(size.right, leaf))
    return size if isinstance(size, int) else leaf(size)


def leaves(size: Size) -> list[Symbolic]:
    """Each `Parameter` and `Lookup` in a size."""
    if isinstance(size, Formula):
        return leaves(size.left) + leaves(size.right)
    return [] if isinstance(size, int) else [size]


def typical(size: Size) -> int:
    """A value to plan for: the size itself if it is static, a table's largest entry."""
    if isinstance(size, int):
        return size
    return int(evaluate(size, lambda x: x.typical if isinstance(x, Parameter) else max(x.table)))


def rescaled[T](described: T, factor: float) -> T:
    """A size, or any frozen description that holds sizes, with other typical extents."""
    if isinstance(described, Parameter):
        return replace(described, typical=max(round(described.typical * factor), 1))
    if isinstance(described, tuple):
        return tuple(rescaled(item, factor) for item in described)  # type: ignore[return-value]
    if is_dataclass(described) and not isinstance(described, type):
        changes = {f.name: rescaled(getattr(described, f.name), factor) for f in fields(described)}
        return replace(described, **changes)
    return described


def divides(divisor: int, size: Size) -> bool:
    """Whether `size` is certain to be a multiple of `divisor`."""
    if isinstance(size, int):
        return size % divisor == 0
    if isinstance(size, Formula) and size.function is operator.mul:
        return divides(divisor, size.left) or divides(divisor, size.right)
    return divisor == 1


def ceil_div(size: Any, divisor: int) -> Any:
    return (size + (divisor - 1)) // divisor


def product(sizes: Iterable[Size]) -> Size:
    result: Size = 1
    for size in sizes:
        result *= size
    return result
