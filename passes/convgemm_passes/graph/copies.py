"""Kernels that only copy a tensor. A chain of operations then grows from one."""

from collections.abc import Container
from dataclasses import replace

from iree.compiler import ir

from ..model.conv import FORWARD, Conv, Operand, Window
from ..model.implicit_gemm import Problem
from ..model.places import Place
from ..model.program import Program, Step
from ..model.target import Target
from . import edit, shapes
from .chains import Chain
from .conv_op import ConvOp
from .limits import check_limits
from .match import MOST_WINDOWS, Unsupported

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


def of_crop(copy: ConvOp) -> ConvOp | None:
    """The copy of static slices that keep the groups whole, from where those lie."""
    (tensor,), image = copy.tensors, copy.problem.image
    shape, cuts = edit.shape(tensor), dict[int, range]()
    while (op := edit.producer(tensor, "tensor.extract_slice")) and (more := _cuts(op)):
        if image.layout.index("g") in more:
            break
        for axis, outer in more.items():
            inner = cuts.get(axis, range(len(outer)))
            cuts[axis] = outer[inner.start : inner.stop : inner.step]
        tensor = op.operands[0]
    if not cuts or 0 in shape:
        return None
    places = tuple(
        Place(image.layout[axis], edit.shape(tensor)[axis] or 0, x[0], x[-1], x.step, x[0])
        for axis, x in sorted(cuts.items())
    )
    problem = replace(copy.problem, image=replace(image, places=places))
    return replace(copy, problem=problem, tensors=(tensor,))


def _cuts(op: ir.Operation) -> dict[int, range] | None:
    """What a slice takes of each axis that it does not span, if all of that is static."""
    sizes, cuts = edit.shape(op.operands[0]), {}
    names = enumerate(("offsets", "sizes", "strides"), 1)
    for axis, cut in enumerate(
        zip(*(edit.mixed(op, f"static_{x}", i) for i, x in names), strict=True)
    ):
        match cut:
            case (0, _, 1) if shapes.keeps_strides(op, axis):
                pass
            case (int(start), int(count), int(step)) if sizes[axis] and step > 0:
                cuts[axis] = range(start, start + count * step, step)
            case _:
                return None
    return cuts if len(sizes) == len(edit.shape(op.result)) else None


def with_parameters(copy: ConvOp, before: ir.Operation) -> ConvOp:
    (tensor,) = copy.tensors
    dynamic = (i for i, size in enumerate(edit.shape(tensor)) if size is None)
    extents = (shapes.as_value(before, shapes.extent(before, tensor, i)) for i in dynamic)
    return replace(copy, parameters=tuple(extents))


def with_extents(chain: Chain) -> Chain:
    last = list(chain.layouts)[-1].owner.operation
    return replace(chain, kernel=with_parameters(chain.kernel, last))
