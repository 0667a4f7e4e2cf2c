"""What the rules for fusing layers have in common."""

from collections.abc import Callable
from dataclasses import dataclass

from iree.compiler import ir

from ...model.conv import FORWARD
from ...model.implicit_gemm import Problem
from ...model.pointwise import CHUNK
from ...model.size import Parameter, divides, product, typical
from ...model.types import BYTES, is_float
from .. import conv_op, edit
from ..conv_op import ConvOp


@dataclass(frozen=True)
class Proposal:
    fused: Problem
    apart: list[Problem]  # the kernels that it replaces
    make: Callable[[], ConvOp]
    elementwise_bytes: int = 0  # that an operation of IREE's moves, which it replaces too


def sole_producer(value: ir.Value, user: ir.Operation) -> ir.Operation | None:
    """The operation that makes a tensor, if it is read just once."""
    op = edit.producer(value)
    uses = [use.owner.operation for use in value.uses]
    return op if op and uses == [user] and op.block == user.block else None


def neighbour(value: ir.Value, user: ir.Operation, kernel: ConvOp) -> ConvOp | None:
    """The convolution that makes a tensor for `user` alone. Only their batch may be dynamic."""
    op = sole_producer(value, user)
    if op is None or op.name != conv_op.NAME:
        return None
    other, batch = ConvOp.read(op), kernel.problem.conv.batch
    problem = other.problem
    if not problem.filter or problem.tail or other.destination or problem.conv.batch != batch:
        return None
    only_batch = all(len(x.parameters) == isinstance(batch, Parameter) for x in (kernel, other))
    return (
        other
        if only_batch and all(x.problem.conv.direction == FORWARD for x in (kernel, other))
        else None
    )


def image_bytes(problem: Problem) -> int:
    return typical(product(problem.conv.shape(problem.image, "image"))) * BYTES[problem.image.dtype]


def is_simple_pointwise(layer: Problem) -> bool:
    """Whether it is a plain product of rows of channels, in whole vectors."""
    conv = layer.conv
    assert layer.filter
    pixels = conv.letters(layer.image.layout, "image").removesuffix("c")
    return (
        conv.is_pointwise
        and all(x.stride == 1 and x.size == x.outputs for x in conv.windows)
        and not (layer.prologue or layer.addend or layer.head or layer.image.part)
        and is_float(layer.image.dtype)
        and layer.image.dtype == layer.filter.dtype
        and divides(CHUNK, conv.channels)
        and divides(CHUNK, conv.filters)
        and conv.letters(layer.filter.layout, "filter") == "kc"
        and conv.letters(layer.result.layout, "result") == pixels + "k"
        and "c" not in pixels
    )
