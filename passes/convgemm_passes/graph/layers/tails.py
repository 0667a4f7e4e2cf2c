"""A pointwise layer runs in the kernel that makes its image."""

from dataclasses import replace

from iree.compiler import ir

from ...model.implicit_gemm import Problem
from ...model.target import Target
from ..constants import Constants
from ..conv_op import ConvOp
from .proposal import Proposal, is_simple_pointwise, neighbour


def propose(op: ir.Operation, kernel: ConvOp, target: Target, _: Constants) -> Proposal | None:
    tail, host = kernel.problem, neighbour(kernel.tensors[0], op, kernel)
    if host is None or not is_simple_pointwise(tail) or not _meet(host.problem, tail):
        return None
    fused = replace(host.problem, tail=tail)
    made = replace(kernel, problem=fused, tensors=(*host.tensors, *kernel.tensors[1:]))
    return Proposal(fused, [host.problem, tail], lambda: made)


def _meet(host: Problem, tail: Problem) -> bool:
    """Whether the tail's channels are the host's groups and filters, and their batches one."""
    conv, letters = host.conv, host.conv.letters(host.result.layout, "result")
    channels = "".join(x for x in letters if x in "gk")
    return (
        letters.endswith(channels)
        and (isinstance(conv.batch, int) or conv.separates(host.result.layout, "result"))
        and conv.extent("gk", "result") == tail.conv.channels
        and host.image.dtype == tail.image.dtype
    )
