"""`convgemm.conv`, the unregistered operation that carries a convolution between passes.

Its operands are the image, the filter, the epilogue's tensors, the concatenation that it writes
into, if any, and the dynamic extents. Its region is the epilogue. Each pass adds what it decides
to its attributes. Pooling and normalisation are the same operation with `filterless` set, to the
combiner or to nothing. A layer that is fused with it is an attribute, and adds its tensors
and any further results.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from iree.compiler import ir

from ..diagnostics import CompileError
from ..kernels.builder import join
from ..model.conv import Conv, Operand
from ..model.implicit_gemm import Problem, Prologue
from ..model.program import Program, Step
from ..model.size import Size
from ..model.types import stored
from . import edit, shapes
from .attributes import decode, encode

NAME, FILTERLESS = "convgemm.conv", "filterless"
_FUSED: dict[str, type[object]] = {
    "prologue": Prologue,
    "addend": Problem,
    "tail": Problem,
    "head": Problem,
    "outlets": tuple[Problem, ...],
    "stores_result": bool,
}


@dataclass(frozen=True)
class ConvOp:
    problem: Problem
    tensors: tuple[ir.Value, ...]
    parameters: tuple[ir.Value, ...]
    destination: ir.Value | None = None

    @classmethod
    def read(cls, op: ir.Operation) -> "ConvOp":
        image, *others = attribute(op, "operands", tuple[Operand, ...])
        conv, result = attribute(op, "conv", Conv), attribute(op, "result", Operand)
        filter_ = None if FILTERLESS in op.attributes else others.pop(0)
        combiner = "" if filter_ else attribute(op, FILTERLESS, str)
        problem = Problem(conv, image, filter_, result, tuple(others), _read_program(op), combiner)
        fused: dict[str, Any] = {
            x: attribute(op, x, _FUSED[x]) for x in _FUSED if x in op.attributes
        }
        problem = replace(problem, **fused)
        count = len(problem.inputs)
        tensors, rest = tuple(op.operands)[:count], list(op.operands)[count:]
        destination = rest.pop(0) if problem.last.result.part else None
        return cls(problem, tensors, tuple(rest), destination)

    @property
    def factors(self) -> tuple[ir.Value, ...]:
        return self.tensors[: len(self.problem.summed)]

    @property
    def extras(self) -> tuple[ir.Value, ...]:
        return self.tensors[len(self.problem.summed) :]

    @property
    def channel_axis(self) -> int | None:
        """The last of the result's axes that runs over groups or filters alone, if any does."""
        letters = [self.problem.conv.letters((x,), "result") for x in self.problem.result.layout]
        return max((i for i, x in enumerate(letters) if x in ("g", "k", "gk")), default=None)

    @property
    def result_shape(self) -> list[Size]:
        return self.problem.last.conv.shape(self.problem.last.result, "result")

    def create(self, before: ir.Operation, location: ir.Location) -> ir.Value:
        """Gives its first result."""
        problem, written = self.problem, [self.destination] if self.destination else []
        operands = (*self.tensors, *written, *self.parameters)
        before.context.allow_unregistered_dialects = True
        results = [
            edit.tensor_type(x.conv.shape(x.result, "result"), stored(x.result.dtype))
            for x in problem.stored
        ]
        op = edit.build(
            before,
            f'%y:{len(results)} = "{NAME}"({join(f"%{i}" for i in range(len(operands)))}) '
            f"({{{program_text(problem.epilogue)}}}) {{conv = {encode(problem.conv)}, "
            f"operands = {encode((*problem.factors, *problem.extras))}, "
            f"result = {encode(problem.result)}}} "
            f": ({join(x.type for x in operands)}) -> ({join(results)})",
            *operands,
        )
        op.location = location
        if problem.filter is None:
            set_attribute(op, FILTERLESS, problem.combiner)
        for name in _FUSED:
            if getattr(problem, name) != getattr(Problem, name):
                set_attribute(op, name, getattr(problem, name))
        return op.results[0]

    def extent(self, before: ir.Operation, size: Size) -> shapes.Extent:
        return shapes.compute(before, size, self.parameters)


def attribute[T](op: ir.Operation, name: str, kind: type[T], source: str = "convgemm-raise") -> T:
    if name not in op.attributes:
        raise CompileError(op.location, f"this convolution has no {name}: run {source} first")
    try:
        return decode(kind, op.attributes[name])
    except (ValueError, TypeError) as error:
        raise CompileError(op.location, f"cannot read this convolution's {name}: {error}") from None


def set_attribute(op: ir.Operation, name: str, value: object) -> None:
    op.attributes[name] = ir.Attribute.parse(encode(value))


def step_of(op: ir.Operation, operands: Sequence[int]) -> Step:
    """A scalar operation as a program's step, without fast-math flags: they would lose NaNs."""
    names = [name for name in op.attributes if name in _MEANINGFUL]
    attributes = join(f"{name} = {op.attributes[name]}" for name in names)
    return Step(op.name, tuple(operands), edit.element_type(op.result), attributes)


_MEANINGFUL = ("value", "predicate", "roundingmode")


def _read_program(op: ir.Operation) -> Program:
    block = op.regions[0].blocks[0]
    *body, terminator = (x.operation for x in block)
    values = itertools.chain(block.arguments, (x.result for x in body))
    numbers = {value: i for i, value in enumerate(values)}
    steps = tuple(step_of(x, [numbers[value] for value in x.operands]) for x in body)
    return Program(
        tuple(str(x.type) for x in block.arguments), steps, numbers[terminator.operands[0]]
    )


def program_text(program: Program) -> str:
    types = [*program.inputs, *(step.dtype for step in program.steps)]
    lines = [f"^bb0({join(f'%v{i}: {dtype}' for i, dtype in enumerate(program.inputs))}):"]
    for i, step in enumerate(program.steps, len(program.inputs)):
        lines.append(
            f'%v{i} = "{step.op}"({join(f"%v{j}" for j in step.operands)}) {{{step.attributes}}} '
            f": ({join(types[j] for j in step.operands)}) -> {step.dtype}"
        )
    lines.append(f'"convgemm.yield"(%v{program.result}) : ({types[program.result]}) -> ()')
    return "\n".join(lines)
