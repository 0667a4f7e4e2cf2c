"""Parts a reduction from the arithmetic on its terms, as in a norm, so that a kernel can take both.

IREE joins them again if none does.
"""

from iree.compiler import ir

from ..kernels.builder import join
from . import edit, shapes
from .reductions import COMBINERS, Reduction
from .structured import Structured


def part_terms(module: ir.Operation) -> None:
    for op in edit.operations(module, "linalg.generic"):
        if len(op.operands) == 2 and (view := Structured.of(op)) and _has_arithmetic(view):
            _part(view)


def _has_arithmetic(view: Structured) -> bool:
    """Whether it combines a function of each element of a tensor."""
    every, (element, total) = set(range(view.loops)), view.body.arguments
    read, kept = view.plain_loops(0), view.plain_loops(1)
    step = edit.producer(view.yielded, *COMBINERS)
    if step is None or read is None or kept is None or set(read) != every or set(kept) >= every:
        return False
    combines = list(step.operands).count(total) == 1 and edit.users(total) == [step]
    combines &= len(edit.users(step.result)) == 1
    is_float = isinstance(total.type, ir.FloatType)
    return combines and is_float and element not in step.operands and not Reduction.of(view.op)


def _part(view: Structured) -> None:
    op, (_, total), kept = view.op, view.body.arguments, view.plain_loops(1) or []
    step, (source, initial) = view.yielded.owner.operation, op.operands
    (term,) = (x for x in step.operands if x != total)
    terms = shapes.empty(op, shapes.extents(op, source), str(total.type))
    kinds = join('"parallel"' if x in kept else '"reduction"' for x in range(view.loops))
    summed = edit.build(
        op,
        f"""%y = linalg.generic
            {{indexing_maps = {op.attributes["indexing_maps"]}, iterator_types = [{kinds}]}}
            ins(%0 : {terms.type}) outs(%1 : {initial.type}) {{
        ^bb0(%x: {total.type}, %total: {total.type}):
            %new = {step.name} %x, %total : {total.type}
            linalg.yield %new : {total.type}
        }} -> {initial.type}""",
        terms,
        initial,
    )
    op.result.replace_all_uses_with(summed.result)

    # The operation itself becomes the elementwise one.
    list(view.body)[-1].operands[0] = term
    step.erase()
    op.operands[1], summed.operands[0] = terms, op.result
    op.result.set_type(terms.type)
    op.attributes["indexing_maps"] = ir.ArrayAttr.get(
        [ir.AffineMapAttr.get(view.affine_maps[0])] * 2
    )
    parallel = ir.Attribute.parse("#linalg.iterator_type<parallel>")
    op.attributes["iterator_types"] = ir.ArrayAttr.get([parallel] * view.loops)
    op.move_before(summed)
