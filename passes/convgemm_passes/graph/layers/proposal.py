"""What the rules for fusing layers have in common."""

from collections.abc import Callable
from dataclasses import dataclass

from iree.compiler import ir

from ...model.conv import FORWARD
from ...model.implicit_gemm import Problem
from ...model.size import Parameter, product, typical
from ...model.types import BYTES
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
