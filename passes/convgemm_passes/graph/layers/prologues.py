"""An elementwise operation runs on the image's way into a kernel: a squeeze-and-excite's scale."""

from dataclasses import replace

from iree.compiler import ir

from ...model.conv import FORWARD, Layout
from ...model.implicit_gemm import Prologue
from ...model.target import Target
from ...model.types import is_float
from .. import edit, folding, scalars
from ..chains import is_storable
from ..constants import Constants
from ..conv_op import ConvOp
from ..elementwise import Elementwise
from ..scalars import READ, SUM, Scalar
from .proposal import Proposal, image_bytes, sole_producer

_DEEPEST, _MOST_READS = 8, 6


def propose(
    op: ir.Operation, kernel: ConvOp, target: Target, constants: Constants
) -> Proposal | None:
    problem, image = kernel.problem, kernel.problem.image
    conv, every = problem.conv, problem.conv.letters(image.layout, "image")
    if conv.direction != FORWARD or not is_float(image.dtype) or image.part:
        return None

    def expanded(value: ir.Value, layout: Layout, users: list[ir.Operation]) -> Scalar:
        source = Elementwise.of(edit.producer(value))
        is_whole = len(conv.letters(layout, "image")) == len(every)
        alone = edit.users(value) == users[-1:] and len(users) < _DEEPEST
        if source is None or not (is_whole and alone) or edit.splat(value) is not None:
            return scalars.read(value, layout)
        return source.evaluate(layout, lambda x, axes: expanded(x, axes, [*users, source.op]))

    if not sole_producer(kernel.tensors[0], op):
        return None
    element = expanded(kernel.tensors[0], image.layout, [op])
    reads = {(x.value, x.layout) for x in scalars.leaves(element) if x.op == READ}
    whole = [x for x in reads if len(conv.letters(x[1], "image")) == len(every)]
    usable = all(x and edit.is_tensor(x) and is_storable(x, target) for x, _ in reads)
    if element.op == READ or len(whole) != 1 or len(reads) > _MOST_READS or not usable:
        return None
    ((source, layout),) = whole
    if layout != image.layout or edit.element_type(source) != image.dtype or source in constants:
        return None
    element = scalars.substituted(element, whole[0], Scalar(SUM, image.dtype))
    program, extras, tensors = scalars.program_of(folding.rounded_once(element), image.dtype, op)
    fused = replace(problem, prologue=Prologue(extras, program))
    made = replace(kernel, problem=fused, tensors=(source, *tensors, *kernel.tensors[1:]))
    return Proposal(fused, [problem], lambda: made, 2 * image_bytes(problem))
