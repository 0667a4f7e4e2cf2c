"""A pointwise layer runs in the kernel that makes its image."""

from dataclasses import replace

from iree.compiler import ir

from ...model.implicit_gemm import Problem
from ...model.size import divides
from ...model.tail import CHUNK
from ...model.target import Target
from ...model.types import is_float
from ..constants import Constants
from ..conv_op import ConvOp
from .proposal import Proposal, neighbour


def propose(op: ir.Operation, kernel: ConvOp, target: Target, _: Constants) -> Proposal | None:
    tail, host = kernel.problem, neighbour(kernel.tensors[0], op, kernel)
    if host is None or not _suits(tail) or not _meet(host.problem, tail):
        return None
    fused = replace(host.problem, tail=tail)
    made = replace(kernel, problem=fused, tensors=(*host.tensors, *kernel.tensors[1:]))
    return Proposal(fused, [host.problem, tail], lambda: made)


def _suits(tail: Problem) -> bool:
    conv = tail.conv
    assert tail.filter
    pixels = conv.letters(tail.image.layout, "image").removesuffix("c")
    return (
        conv.is_pointwise
        and all(x.stride == 1 and x.size == x.outputs for x in conv.windows)
        and not (tail.prologue or tail.addend)
        and is_float(tail.image.dtype)
        and tail.image.dtype == tail.filter.dtype
        and divides(CHUNK, conv.channels)
        and divides(CHUNK, conv.filters)
        and conv.letters(tail.filter.layout, "filter") == "kc"
        and conv.letters(tail.result.layout, "result") == pixels + "k"
        and "c" not in pixels
    )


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
