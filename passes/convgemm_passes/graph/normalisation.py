"""`convgemm-raise-normalisation`: one kernel for a layer norm or softmax over a kernel's channels.

It matches no formula: any elementwise operations, and reductions over those channels, will do.
"""

from iree.compiler import ir

from ..model.conv import FORWARD, Conv, Operand, Window
from ..model.families import rows
from ..model.implicit_gemm import Problem
from ..model.program import Program, Step
from ..model.target import Target
from ..model.types import is_float
from ..options import Options
from . import conv_op, edit, fusion
from .chains import Chains
from .conv_op import ConvOp
from .match import MOST_WINDOWS
from .targets import read_target


def raise_normalisation(module: ir.Operation, options: Options) -> None:
    kernels = edit.operations(module, conv_op.NAME)
    if not kernels:
        return
    target = read_target(module)
    chains, found = Chains(module, target), []
    for op in reversed(kernels):
        if copy := _copy_by_rows(op, target):
            chain = chains.grow(copy, op.result, rows=True)
            found += [chain] * (len(chain.layouts) > 1)
    fusion.rewrite(module, found, chains.taken)


def _copy_by_rows(op: ir.Operation, target: Target) -> ConvOp | None:
    """A kernel that only copies the result of `op`, whose channels are its groups."""
    source = ConvOp.read(op)
    sizes, dtype = source.result_shape, edit.element_type(op.result)
    varying = [i for i, size in enumerate(sizes) if size != 1]
    if not varying or not is_float(dtype) or len(sizes) > MOST_WINDOWS:
        return None
    axis = varying[-1] if source.channel_axis is None else source.channel_axis
    length = sizes.pop(axis)
    if not isinstance(length, int) or length > rows.longest(target):
        return None
    layout = list("n0123456789"[: len(sizes)])
    layout.insert(axis, "g")
    windows = tuple(Window(size, 1, size) for size in sizes[1:])
    conv = Conv(FORWARD, sizes[0] if sizes else 1, length, 1, 1, windows)
    steps = (Step("arith.truncf", (0,), dtype),) * (dtype != "f32")
    tensor = Operand(dtype, tuple(layout))
    problem = Problem(conv, tensor, None, tensor, (), Program(("f32",), steps, len(steps)))
    return ConvOp(problem, (op.result,), source.parameters)
