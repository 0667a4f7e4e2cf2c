"""Operations whose every result element depends on one element of each operand."""

from collections.abc import Callable
from dataclasses import dataclass

from iree.compiler import ir

from ..model.conv import Layout
from . import edit, scalars
from .conv_op import step_of
from .scalars import Scalar
from .structured import Structured


@dataclass(frozen=True)
class Elementwise:
    op: ir.Operation
    # Each operand that is read, with the result's axis along each of its own, or None for a unit.
    reads: list[tuple[ir.Value, list[int | None]]]
    body: list[ir.Operation]
    arguments: list[ir.Value]  # what the body calls those operands
    yielded: ir.Value

    @classmethod
    def of(cls, op: ir.Operation | None) -> "Elementwise | None":
        if op is None or len(op.results) != 1 or not edit.is_tensor(op.result):
            return None
        if is_arithmetic(op) and op.operands:
            operands = list(dict.fromkeys(op.operands))
            reads: list[tuple[ir.Value, list[int | None]]] = [
                (x, [*range(len(edit.shape(x)))] if edit.is_tensor(x) else []) for x in operands
            ]
            return cls(op, reads, [op], operands, op.result)
        view = Structured.of(op)
        result_loops = view.plain_loops(-1) if view else None
        if view is None or result_loops is None or not set(result_loops) >= set(range(view.loops)):
            return None
        # Assertions are dropped, as IREE drops them from its own GPU code.
        body = [x.operation for x in list(view.body)[:-1] if x.operation.name != "cf.assert"]
        if not all(map(is_arithmetic, body)):
            return None
        reads, arguments = [], []
        for i, argument in enumerate(view.body.arguments):
            if edit.users(argument):
                value, loops = op.operands[i], view.plain_loops(i)
                sizes = edit.shape(value) if edit.is_tensor(value) else []
                if loops is None or any(
                    x is None and n != 1 for x, n in zip(loops, sizes, strict=True)
                ):
                    return None
                reads.append((value, [x if x is None else result_loops.index(x) for x in loops]))
                arguments.append(argument)
        return cls(op, reads, body, arguments, view.yielded)

    @property
    def inputs(self) -> list[ir.Value]:
        """Its operands, and the scalars that its body takes from outside."""
        inside = {*self.arguments, *(op.result for op in self.body)}
        used = [self.yielded, *(x for op in self.body for x in op.operands)]
        return [*(value for value, _ in self.reads), *(x for x in used if x not in inside)]

    @property
    def keeps_values(self) -> bool:
        """Whether it does no more than move or widen them."""
        return all(op.name in ("arith.extf", "arith.extsi", "arith.extui") for op in self.body)

    @property
    def widens(self) -> bool:
        """Whether it gives each element of a tensor once, as a wider float."""
        if [op.name for op in self.body] != ["arith.extf"] or len(self.reads) != 1:
            return False
        once = set(self.reads[0][1]) == set(range(len(edit.shape(self.op.result))))
        return once and self.yielded == self.body[0].result and edit.is_tensor(self.reads[0][0])

    def evaluate(self, layout: Layout, read: Callable[[ir.Value, Layout], Scalar]) -> Scalar:
        """An element of the result, given the result's layout."""
        known = {
            argument: read(value, tuple("" if axis is None else layout[axis] for axis in axes))
            for argument, (value, axes) in zip(self.arguments, self.reads, strict=True)
        }

        def scalar(value: ir.Value) -> Scalar:
            return known.get(value) or scalars.read(value)

        for op in self.body:
            step = step_of(op, ())
            known[op.result] = Scalar(
                step.op, step.dtype, tuple(map(scalar, op.operands)), step.attributes
            )
        return scalar(self.yielded)


def is_arithmetic(op: ir.Operation) -> bool:
    types = {edit.element_type(x) for x in (*op.operands, *op.results)}
    scalar = all(t[0] in "fib" and t != "index" for t in types)
    return op.name.startswith(("arith.", "math.")) and len(op.results) == 1 and scalar
