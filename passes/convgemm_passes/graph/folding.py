"""Simplifies an epilogue: one rounding at its end, and batch norm as one multiply and add."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache

import ml_dtypes
import numpy as np
from iree.compiler import ir

from ..model.combiners import ADD, POOLED
from ..model.conv import Conv, Layout
from ..model.implicit_gemm import Problem
from ..model.size import product, typical
from . import edit, scalars
from .absorb import through_reshape
from .constants import Constants
from .elementwise import Elementwise
from .scalars import READ, SUM, TABLE, Scalar, Table

_TYPES = {"f64": np.float64, "f32": np.float32, "f16": np.float16, "bf16": ml_dtypes.bfloat16}
_FUNCTIONS: dict[str, Callable[..., Table]] = {
    "arith.addf": np.add,
    "arith.subf": np.subtract,
    "arith.mulf": np.multiply,
    "arith.divf": np.divide,
    "arith.negf": np.negative,
    "arith.extf": np.positive,
    "arith.truncf": np.positive,
    "math.sqrt": np.sqrt,
    "math.rsqrt": lambda x: 1 / np.sqrt(x),
}


def per_channel(value: ir.Value, layout: Layout, conv: Conv, constants: Constants) -> Scalar | None:
    """A float tensor's values as a table, if they are known now and vary only by channel."""
    letters, dtype = conv.letters(layout, "result"), edit.element_type(value)
    static = isinstance(conv.groups, int) and isinstance(conv.filters, int)
    if (
        letters not in ("g", "k", "gk")
        or not static
        or dtype not in _TYPES
        or value not in constants
    ):
        return None

    @cache
    def expand(tensor: ir.Value, axes: Layout) -> Scalar:
        op = edit.producer(tensor)
        if elementwise := Elementwise.of(op):
            return elementwise.evaluate(axes, expand)
        if op and (source := through_reshape(op, axes, lambda x: conv.extent(x, "result"))):
            return expand(op.operands[0], source)
        return scalars.read(tensor, axes)

    @cache
    def evaluate(x: Scalar) -> Table | None:
        if x.dtype not in _TYPES or "rounding" in x.attributes:
            return None
        if x.op == READ:
            contents, varying = constants.contents(x.value), conv.letters(x.layout, "result")
            shape = [conv.extent(axis, "result") if axis in varying else 1 for axis in "gk"]
            if contents is None:
                return None
            return (
                np.frombuffer(contents, _TYPES[x.dtype])
                .astype(float)
                .reshape(list(map(typical, shape)))
            )
        operands = [evaluate(operand) for operand in x.operands]
        if x.op not in _FUNCTIONS or any(operand is None for operand in operands):
            return known(x)
        return _FUNCTIONS[x.op](*operands).astype(_TYPES[x.dtype]).astype(float)

    with np.errstate(all="ignore"):
        table = evaluate(expand(value, layout))
    return (
        None
        if table is None or dtype == "f64"
        else scalars.cast(Scalar(TABLE, "f32", table=table), dtype)
    )


def rounded_once(result: Scalar) -> Scalar:
    """If the result is a 16-bit float, does all the arithmetic of that type in f32 instead."""
    narrow = result.dtype

    @cache
    def widened(x: Scalar) -> Scalar:
        if not x.operands:
            return scalars.cast(x, "f32") if x.dtype == narrow else x
        operands = tuple(map(widened, x.operands))
        if x.op == "arith.bitcast" or "rounding" in x.attributes:  # These need the exact type.
            pairs = zip(operands, x.operands, strict=True)
            exact = replace(x, operands=tuple(scalars.cast(y, old.dtype) for y, old in pairs))
            return scalars.cast(exact, "f32") if x.dtype == narrow else exact
        dtype = "f32" if x.dtype == narrow else x.dtype
        if x.op in ("arith.extf", "arith.truncf") and operands[0].dtype == dtype:
            return operands[0]
        return replace(x, dtype=dtype, operands=operands)

    return scalars.cast(widened(result), narrow) if narrow in ("f16", "bf16") else result


def exact_means(result: Scalar, problem: Problem) -> Scalar:
    """Divides a sum by the number of its terms, where the IR has that number rounded to 16 bits.

    In f16 the pixels of a 256x256 image are already infinitely many.
    """
    counts = {"convgemm.row_add": problem.conv.groups}
    if problem.combiner == ADD:
        total = POOLED if problem.epilogue.around_pooling()[0] else SUM
        counts[total] = product(window.taps for window in problem.conv.windows)

    @cache
    def exact(x: Scalar) -> Scalar:
        operands = tuple(map(exact, x.operands))
        if x.op == "arith.divf" and isinstance(count := counts.get(operands[0].op), int):
            (divisor,) = operands[1].operands if operands[1].op == "arith.extf" else (None,)
            if divisor and count != divisor.number == float(
                np.float32(count).astype(_TYPES[divisor.dtype])
            ):
                value = f"value = {count}.0 : f32"
                operands = operands[0], Scalar("arith.constant", "f32", attributes=value)
        return replace(x, operands=operands)

    with np.errstate(over="ignore"):
        return result if problem.filter else exact(result)


def fold_affine(result: Scalar) -> Scalar:
    """Makes one multiplication and one addition of each run of them that involves a table."""

    @cache
    def affine(x: Scalar) -> tuple[Scalar, Table, Table, int]:
        """`x` as `base * scale + shift`, and the number of operations that this stands for."""
        tables = [known(operand) for operand in x.operands]
        if x.dtype == "f32" and len(tables) == 2 and (tables[0] is None) != (tables[1] is None):
            side = int(tables[0] is not None)
            (base, scale, shift, count), other = affine(x.operands[side]), tables[1 - side]
            assert other is not None
            sign = 1 - 2 * side
            folded = {
                "arith.addf": (scale, shift + other),
                "arith.subf": (sign * scale, sign * (shift - other)),
                "arith.mulf": (scale * other, shift * other),
            }.get(x.op)
            if folded and all(_is_ordinary(table) for table in folded):
                return base, *folded, count + 1
        return x, np.ones((1, 1)), np.zeros((1, 1)), 0

    @cache
    def rebuilt(x: Scalar) -> Scalar:
        base, scale, shift, count = affine(x)
        if count > 2 and max(scale.size, shift.size) > 1:
            scaled = scalars.arithmetic("mul", rebuilt(base), Scalar(TABLE, "f32", table=scale))
            return scalars.arithmetic("add", scaled, Scalar(TABLE, "f32", table=shift))
        if (
            x.op == "arith.extf"
            and x.dtype == "f32"
            and (table := known(x)) is not None
            and table.size > 1
        ):
            return Scalar(TABLE, "f32", table=table)
        return replace(x, operands=tuple(map(rebuilt, x.operands)))

    with np.errstate(all="ignore"):
        return rebuilt(result)


def known(x: Scalar) -> Table | None:
    """A constant or a table, through casts that keep its values."""
    if x.op == "arith.extf" or (x.op == "arith.truncf" and x.operands[0].op == TABLE):
        return known(x.operands[0])
    return x.table if x.number is None else np.full((1, 1), float(x.number))


def _is_ordinary(table: Table) -> bool:
    """Whether every entry is zero or a normal f32."""
    limits, sizes = np.finfo(np.float32), np.abs(table)
    return bool(np.all((sizes == 0) | ((sizes >= limits.tiny) & (sizes <= limits.max))))
