"""Kernels that only copy a tensor. A chain of operations then grows from one."""

from collections.abc import Container
from dataclasses import replace

from iree.compiler import ir

from ..model.conv import FORWARD, Conv, Operand, Window
from ..model.implicit_gemm import Problem
from ..model.program import Program, Step
from ..model.target import Target
from . import edit, shapes
from .absorb import absorb_image
from .chains import Chain
from .conv_op import ConvOp
from .limits import check_limits
from .match import MOST_WINDOWS, Factor, Reading, Unsupported

FLOATS = ("f32", "f16", "bf16")


def copy_of(
    op: ir.Operation, tensor: ir.Value, axis: int, target: Target, dtypes: Container[str] = FLOATS
) -> ConvOp:
    """Its groups run along `axis`."""
    sizes, dtype = shapes.numbered(tensor), edit.element_type(tensor)
    length = sizes.pop(axis)
    if dtype not in dtypes or len(sizes) > MOST_WINDOWS:
        raise Unsupported("it is not a tensor of floats")
    layout = list("n0123456789"[: len(sizes)])
    layout.insert(axis, "g")
    windows = tuple(Window(size, 1, size) for size in sizes[1:])
    conv = Conv(FORWARD, sizes[0] if sizes else 1, length, 1, 1, windows)
    check_limits(op, conv, [dtype], target)
    steps = (Step("arith.truncf", (0,), dtype),) * (dtype != "f32")
    operand = Operand(dtype, tuple(layout))
    problem = Problem(conv, operand, None, operand, (), Program(("f32",), steps, len(steps)))
    return ConvOp(problem, (tensor,), ())


def reframed(copy: ConvOp, before: ir.Operation) -> ConvOp | None:
    """The copy of a tensor that is cropped or padded with zeros, straight from that tensor."""
    problem, parameters = copy.problem, shapes.Parameters(before)
    image = Factor(copy.tensors[0], problem.image.dtype, layout=problem.image.layout)
    parameters.values += copy.parameters
    found = Reading(before, problem.conv, image, image.layout, parameters, keeps_layout=True)
    absorb_image(found)
    plain = image.layout == problem.image.layout and all(x.spacing == 1 for x in found.conv.windows)
    if found.conv == problem.conv or not plain:
        return None
    conv = parameters.settle(found.conv)
    return ConvOp(replace(problem, conv=conv), (image.value,), tuple(parameters.values))


def with_parameters(copy: ConvOp, before: ir.Operation) -> ConvOp:
    (tensor,) = copy.tensors
    dynamic = (i for i, size in enumerate(edit.shape(tensor)) if size is None)
    extents = (shapes.as_value(before, shapes.extent(before, tensor, i)) for i in dynamic)
    return replace(copy, parameters=tuple(extents))


def with_extents(chain: Chain) -> Chain:
    last = list(chain.layouts)[-1].owner.operation
    return replace(chain, kernel=with_parameters(chain.kernel, last))
