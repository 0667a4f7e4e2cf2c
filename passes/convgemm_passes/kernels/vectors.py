"""Short vectors in registers. A vector of one element is a scalar."""

from collections.abc import Sequence

from ..model.types import accumulator, is_float, widening
from .builder import Value, join


def vector_type(dtype: str, length: int) -> str:
    return dtype if length == 1 else f"vector<{length}x{dtype}>"


def shape_of(x: Value) -> tuple[str, int]:
    """The element type and the length."""
    if not x.type.startswith("vector"):
        return x.type, 1
    length, dtype = x.type[len("vector<") : -1].split("x", 1)
    return dtype, int(length)


def elements(x: Value) -> list[Value]:
    dtype, length = shape_of(x)
    if length == 1:
        return [x]
    text = "vector.extract {}[{}] : {} from {}"
    return [x.builder.pure(text.format(x, i, dtype, x.type), dtype, x) for i in range(length)]


def concatenate(pieces: Sequence[Value]) -> Value:
    if len(pieces) == 1:
        return pieces[0]
    scalars = [scalar for piece in pieces for scalar in elements(piece)]
    result = vector_type(scalars[0].type, len(scalars))
    return scalars[0].builder.pure(
        f"vector.from_elements {join(scalars)} : {result}", result, *scalars
    )


def split(x: Value, length: int) -> list[Value]:
    if shape_of(x)[1] == length:
        return [x]
    scalars = elements(x)
    return [concatenate(scalars[i : i + length]) for i in range(0, len(scalars), length)]


def broadcast(x: Value, length: int) -> Value:
    if shape_of(x)[1] == length:
        return x
    result = vector_type(x.type, length)
    return x.builder.pure(f"vector.broadcast {x} : {x.type} to {result}", result, x)


def bitcast(x: Value, result: str) -> Value:
    if x.type == result:
        return x
    return x.builder.pure(f"vector.bitcast {x} : {x.type} to {result}", result, x)


def reinterpreted(x: Value, dtype: str, length: int) -> Value:
    """The same bits as other elements, of which there may be just one. For NVVM and ROCDL."""
    result = vector_type(dtype, length)
    if x.type == result:
        return x
    return x.builder.pure(f"llvm.bitcast {x} : {x.type} to {result}", result, x)


def widen(x: Value, dtype: str) -> Value:
    """Converts elements of `dtype` to its accumulator's type."""
    return x.builder.cast(widening(dtype), x, vector_type(accumulator(dtype), shape_of(x)[1]))


def add(x: Value, y: Value) -> Value:
    op = "addf" if is_float(shape_of(x)[0]) else "addi"
    return x.builder.pure(f"arith.{op} {x}, {y} : {x.type}", x.type, x, y)


def multiply_add(x: Value, y: Value, total: Value) -> Value:
    b = total.builder
    if is_float(shape_of(total)[0]):
        return b.pure(f"math.fma {x}, {y}, {total} : {total.type}", total.type, x, y, total)
    return add(b.pure(f"arith.muli {x}, {y} : {x.type}", x.type, x, y), total)
