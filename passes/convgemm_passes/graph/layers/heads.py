"""A pointwise layer runs in the kernel of the depthwise layer that reads its result."""

from dataclasses import replace

from iree.compiler import ir

from ...model.target import Target
from ..constants import Constants
from ..conv_op import ConvOp
from .proposal import Proposal, is_simple_pointwise, neighbour

_MOST_CHANNELS = 128  # Each slice of the image reads them all, and its halo is computed twice.


def propose(op: ir.Operation, kernel: ConvOp, target: Target, _: Constants) -> Proposal | None:
    problem, conv = kernel.problem, kernel.problem.conv
    if conv.channels != 1 or problem.prologue or problem.image.part:
        return None
    first = neighbour(kernel.tensors[0], op, kernel)
    if first is None or not is_simple_pointwise(head := first.problem):
        return None
    meet = (
        conv.letters(problem.image.layout, "image").endswith("g")
        and conv.groups == head.conv.filters
        and head.image.dtype == problem.image.dtype
        and all(x.spacing == x.repeats == 1 for x in conv.windows)
    )
    if not meet or not isinstance(head.conv.channels, int) or head.conv.channels > _MOST_CHANNELS:
        return None
    fused = replace(problem, head=head)
    made = replace(kernel, problem=fused, tensors=(*first.tensors, *kernel.tensors[1:]))
    return Proposal(fused, [head, problem], lambda: made)
