"""Assembles an epilogue and the list of tensors that it reads."""

from dataclasses import dataclass, replace

from iree.compiler import ir

from ..model.conv import Layout, Operand
from ..model.program import Program, Step
from . import edit
from .conv_op import ConvOp


@dataclass(frozen=True)
class Scalar:
    """An input (`number` < 0, counting down from the sum) or a step."""

    number: int
    dtype: str


class ProgramBuilder:
    def __init__(self, before: ir.Operation, accumulator: str) -> None:
        self._before = before
        self.sum = Scalar(-1, accumulator)
        self._tensors: dict[tuple[ir.Value, Layout], Scalar] = {}
        self._steps: dict[Step, Scalar] = {}

    def read(self, value: ir.Value, layout: Layout = ()) -> Scalar:
        """An element of a tensor laid out over the result's dimensions, or a scalar."""
        dtype = edit.element_type(value)
        if (constant := edit.splat(value)) is not None:
            return self.apply("arith.constant", dtype, attributes=f"value = {constant}")
        if not edit.is_tensor(value):
            extract = edit.producer(value, "tensor.extract")
            if extract and set(edit.shape(extract.operands[0])) <= {1}:
                value = extract.operands[0]
            else:
                text = f"%t = tensor.from_elements %0 : tensor<{dtype}>"
                value = edit.build(self._before, text, value).result
            layout = ("",) * len(edit.shape(value))
        return self._tensors.setdefault((value, layout), Scalar(-2 - len(self._tensors), dtype))

    def apply(self, op: str, dtype: str, *operands: Scalar, attributes: str = "") -> Scalar:
        step = Step(op, tuple(x.number for x in operands), dtype, attributes)
        return self._steps.setdefault(step, Scalar(len(self._steps), dtype))

    def attach(self, conv: ConvOp, result: Scalar, layout: Layout) -> ConvOp:
        """The convolution with this epilogue in place of its own."""
        inputs = (self.sum, *self._tensors.values())

        def final(number: int) -> int:
            return -1 - number if number < 0 else len(inputs) + number

        steps = tuple(replace(s, operands=tuple(map(final, s.operands))) for s in self._steps)
        program = Program(tuple(x.dtype for x in inputs), steps, final(result.number))
        problem = replace(
            conv.problem,
            result=Operand(result.dtype, layout),
            extras=tuple(Operand(x.dtype, axes) for (_, axes), x in self._tensors.items()),
            epilogue=program.rounded_once(),
        )
        tensors = (*conv.tensors[:2], *(value for value, _ in self._tensors))
        return ConvOp(problem, tensors, conv.parameters)
