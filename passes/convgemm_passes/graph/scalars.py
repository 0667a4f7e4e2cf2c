"""Scalar expressions over a convolution's sum and other tensors, from which epilogues are made."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import numpy.typing as npt
from iree.compiler import ir

from ..model.conv import Layout, Operand
from ..model.places import Place
from ..model.program import Program, Step
from ..model.types import is_float
from . import edit
from .conv_op import ConvOp

SUM, READ, TABLE = "sum", "read", "table"

# Values by group and filter. Either axis may be broadcast.
type Table = npt.NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class Scalar:
    """An operation on other scalars, the convolution's `SUM`, a `READ` or a `TABLE`."""

    op: str
    dtype: str
    operands: tuple["Scalar", ...] = ()
    attributes: str = ""
    value: ir.Value | None = None
    layout: Layout = ()  # of `value`, over the convolution's dimensions
    places: tuple[Place, ...] = ()
    table: Table | None = None

    @property
    def number(self) -> float | None:
        """Its value, if it is a constant."""
        if self.op != "arith.constant":
            return None
        return ir.Attribute.parse(self.attributes.removeprefix("value = ")).value  # type: ignore[no-any-return]

    @property
    def letters(self) -> set[str]:
        """The dimensions along which it varies."""
        return set("".join(self.layout)).union(*(x.letters for x in self.operands))


def read(value: ir.Value, layout: Layout = ()) -> Scalar:
    """An element of a tensor, or a scalar of the host program."""
    dtype = edit.element_type(value)
    if (attribute := edit.splat(value)) is not None:
        return Scalar("arith.constant", dtype, attributes=f"value = {attribute}")
    extract = edit.producer(value, "tensor.extract")
    if extract and set(edit.shape(extract.operands[0])) <= {1}:
        value = extract.operands[0]
        layout = ("",) * len(edit.shape(value))
    return Scalar(READ, dtype, value=value, layout=layout)


def leaves(x: Scalar) -> set[Scalar]:
    @cache
    def below(y: Scalar) -> set[Scalar]:
        return set().union(*map(below, y.operands)) if y.operands else {y}

    return below(x)


def substituted(x: Scalar, source: tuple[ir.Value, Layout], new: Scalar) -> Scalar:
    """With `new` in place of each read of a tensor in a layout."""

    @cache
    def rebuilt(y: Scalar) -> Scalar:
        if y.op == READ and (y.value, y.layout) == source:
            return new
        return replace(y, operands=tuple(map(rebuilt, y.operands)))

    return rebuilt(x)


def integer(number: float) -> Scalar:
    return Scalar("arith.constant", "i32", attributes=f"value = {int(number)} : i32")


def arithmetic(op: str, x: Scalar, y: Scalar) -> Scalar:
    """`op` is "add", "sub" or "mul"."""
    return Scalar(f"arith.{op}{'f' if is_float(x.dtype) else 'i'}", x.dtype, (x, y))


def cast(x: Scalar, dtype: str) -> Scalar:
    """Between floats, or between signed integers."""
    if x.dtype == dtype:
        return x
    ops = ("extf", "truncf") if is_float(dtype) else ("extsi", "trunci")
    return Scalar(f"arith.{ops[_bits(dtype) < _bits(x.dtype)]}", dtype, (x,))


def _bits(dtype: str) -> int:
    return int(dtype.lstrip("bfi"))


def constant(before: ir.Operation, table: Table) -> ir.Value:
    values = ir.DenseElementsAttr.get(np.ascontiguousarray(table, np.float32))
    place = {"loc": before.location, "ip": ir.InsertionPoint(before)}
    return ir.Operation.create(
        "arith.constant", [values.type], [], {"value": values}, **place
    ).result


def of_program(program: Program, inputs: Sequence[Scalar]) -> Scalar:
    known = list(inputs)
    for step in program.steps:
        operands = tuple(known[i] for i in step.operands)
        known.append(Scalar(step.op, step.dtype, operands, step.attributes))
    return known[program.result]


def with_epilogue(conv: ConvOp, result: Scalar, layout: Layout, before: ir.Operation) -> ConvOp:
    """The convolution with `result`, stored in `layout`, in place of its own epilogue."""
    program, extras, tensors = program_of(result, conv.problem.epilogue.inputs[0], before)
    stored = Operand(result.dtype, layout)
    problem = replace(conv.problem, result=stored, extras=extras, epilogue=program)
    return ConvOp(problem, (*conv.factors, *tensors), conv.parameters)


def program_of(
    result: Scalar, dtype: str, before: ir.Operation
) -> tuple[Program, tuple[Operand, ...], list[ir.Value]]:
    """With the tensors that it reads. `dtype` is that of its input 0."""
    reads: dict[tuple[ir.Value, Operand], int] = {}
    steps: dict[Step, int] = {}

    @cache
    def number(x: Scalar) -> int:
        """Inputs count down from -1, and steps up from 0."""
        if x.op == SUM:
            return -1
        if x.table is not None:
            axes = tuple(
                letter * (size > 1) for letter, size in zip("gk", x.table.shape, strict=True)
            )
            return number(read(constant(before, x.table), axes))
        if x.op == READ:
            operand = Operand(x.dtype, x.layout, places=x.places)
            return reads.setdefault((x.value, operand), -2 - len(reads))
        step = Step(x.op, tuple(map(number, x.operands)), x.dtype, x.attributes)
        return steps.setdefault(step, len(steps))

    def final(provisional: int) -> int:
        return -1 - provisional if provisional < 0 else 1 + len(reads) + provisional

    def tensor(value: ir.Value) -> ir.Value:
        text = f"%t = tensor.from_elements %0 : tensor<{value.type}>"
        return value if edit.is_tensor(value) else edit.build(before, text, value).result

    last = number(result)
    extras = tuple(operand for _, operand in reads)
    program = Program(
        (dtype, *(extra.dtype for extra in extras)),
        tuple(replace(step, operands=tuple(map(final, step.operands))) for step in steps),
        final(last),
    )
    return program, extras, [tensor(value) for value, _ in reads]
