"""Recognises an operation that combines the elements of one tensor: a sum, maximum or minimum."""

from dataclasses import dataclass

from iree.compiler import ir

from ..model import combiners
from ..model.conv import Layout
from ..model.types import BYTES, is_float
from . import edit, scalars
from .scalars import Scalar
from .structured import Structured

COMBINERS = {op: name for name, ops in combiners.OPERATIONS.items() for op in ops}


@dataclass(frozen=True)
class Reduction:
    view: Structured
    combiner: str
    operand: int  # Any others only give a window its size.

    @classmethod
    def of(cls, op: ir.Operation | None) -> "Reduction | None":
        view = Structured.of(op)
        if view is None or len(view.op.results) != 1:
            return None
        *inputs, total = view.body.arguments
        step, kept = edit.producer(view.yielded, *COMBINERS), view.plain_loops(-1)
        if step is None or kept is None or set(kept) >= set(range(view.loops)):
            return None
        terms = [x for x in step.operands if x != total]
        cast = edit.producer(terms[0], "arith.extf") if len(terms) == 1 else None
        term = cast.operands[0] if cast else terms[0] if len(terms) == 1 else None
        if term not in inputs or step.name == "arith.addi" or BYTES.get(str(total.type), 8) > 4:
            return None
        found = cls(view, COMBINERS[step.name], inputs.index(term))
        return found if found._is_whole() else None

    @property
    def source(self) -> ir.Value:
        return self.view.op.operands[self.operand]

    @property
    def initial(self) -> ir.Value:
        return list(self.view.op.operands)[-1]

    def finished(self, total: Scalar, layout: Layout) -> Scalar:
        """An element of the result, given the combination of the source's elements."""
        dtype = edit.element_type(self.initial)
        neutral = edit.number(self.initial) == combiners.identity(self.combiner, dtype)
        if not neutral and not edit.producer(self.initial, "tensor.empty"):
            start = scalars.cast(scalars.read(self.initial, layout), total.dtype)
            op = combiners.operation(self.combiner, total.dtype)
            total = Scalar(op, total.dtype, (total, start))
        return scalars.cast(total, dtype)

    def across_row(self, source: Layout) -> Layout | None:
        """The result's layout, if this combines floats along the axis `g` and no other."""
        loops, kept = self.view.plain_loops(self.operand), self.view.plain_loops(-1)
        if loops is None or kept is None or not is_float(edit.element_type(self.source)):
            return None
        letters = {loop: x for loop, x in zip(loops, source, strict=True) if loop is not None}
        reduced = "".join(x for loop, x in letters.items() if loop not in kept)
        whole = len(letters) == self.view.loops and reduced == "g"
        return tuple("" if x is None else letters[x] for x in kept) if whole else None

    def _is_whole(self) -> bool:
        """Whether both tensors are plain ones, of which no axis is only read at 0."""
        for i in (self.operand, -1):
            tensor = list(self.view.op.operands)[i]
            if not edit.is_tensor(tensor) or edit.element_type(tensor) not in BYTES:
                return False
            axes = list(zip(self.view.maps[i], edit.shape(tensor), strict=True))
            if any(terms is None or n == 0 or (not terms and n != 1) for terms, n in axes):
                return False
            if ir.RankedTensorType(tensor.type).encoding is not None:
                return False
        return True
