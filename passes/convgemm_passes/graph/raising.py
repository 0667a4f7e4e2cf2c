"""`convgemm-raise`: makes one `convgemm.conv` of a convolution and the operations around it."""

from dataclasses import replace

from iree.compiler import ir

from ..diagnostics import CompileError, leave, located
from ..model.conv import BACKWARD_DATA, BACKWARD_WEIGHT, Conv, Operand
from ..model.implicit_gemm import Problem
from ..model.program import Program
from ..model.size import product, typical
from ..model.target import Target
from ..model.types import BYTES, accumulator, is_float
from ..options import Options
from . import edit, quantised, scalars
from .absorb import absorb
from .conv_op import ConvOp
from .match import Match, Unsupported, is_convolution, match
from .scalars import SUM, Scalar
from .structured import Structured
from .targets import NoTarget, read_target

# The most points in a space of the GEMM: its indices are 32 bits wide.
_LARGEST_SPACE = (1 << 31) - (1 << 16)
_LARGEST_SPACING = 256


def raise_convolutions(module: ir.Operation, options: Options) -> None:
    convolutions = _convolutions(module)
    try:
        target = read_target(module)
    except NoTarget as reason:
        for view in convolutions:
            leave(view.op, str(reason), options)
        return
    if convolutions and quantised.expand_affine_ops(module):
        convolutions = _convolutions(module)
    for view in reversed(convolutions):  # Extents are then traced through linalg alone.
        with located(view.op):
            try:
                _raise(view, target)
            except Unsupported as reason:
                leave(view.op, str(reason), options)
    edit.erase_unused([view.op.results[0] for view in convolutions])


def _convolutions(module: ir.Operation) -> list[Structured]:
    views = map(Structured.of, edit.operations(module, "linalg."))
    return [view for view in views if view and is_convolution(view)]


def _raise(view: Structured, target: Target) -> None:
    found = match(view)
    absorb(found)
    if scale := quantised.absorb_dequantisation(found):
        absorb(found)
    quantised.absorb_shift(found.image)
    quantised.absorb_shift(found.filter)
    found.conv = found.parameters.settle(replace(found.conv, direction=_direction(found)))
    _check_limits(found, target)
    edit.replace(view.op, view.op.result, _raised(found, scale))


def _direction(found: Match) -> str:
    conv, letters = found.conv, "".join(found.image.layout)
    if any(window.spacing > 1 or window.flipped for window in conv.windows):
        return BACKWARD_DATA
    # Every framework puts the batch before the channels.
    sums_over_batch = "n" in letters and 0 <= letters.find("c") < letters.find("n")
    taps, outputs = (
        typical(product(getattr(window, name) for window in conv.windows))
        for name in ("taps", "outputs")
    )
    return (
        BACKWARD_WEIGHT
        if sums_over_batch or ("n" not in letters and taps > outputs)
        else conv.direction
    )


def _check_limits(found: Match, target: Target) -> None:
    conv, op = found.conv, found.op
    for dtype in (found.image.dtype, found.filter.dtype, edit.element_type(op.result)):
        if 8 * BYTES[dtype] not in target.storage_bits:
            lack = f"the target {target.arch} has no storage for {dtype}"
            if is_float(dtype):  # IREE would go on, and give wrong values.
                raise CompileError(op.location, f"{lack}: name your GPU as the target")
            raise Unsupported(lack)
    windows = "".join(map(str, range(len(conv.windows))))
    reach = [w.outputs * w.stride + w.taps * w.dilation + abs(typical(w.pad)) for w in conv.windows]
    spaces = (
        conv.extent("n" + windows, "result"),
        conv.extent("c" + windows, "filter"),
        conv.filters,
    )
    if any(isinstance(size, int) and size > _LARGEST_SPACE for size in (*spaces, *reach)):
        raise Unsupported(f"one of its dimensions as a GEMM exceeds {_LARGEST_SPACE}")
    if any(window.spacing > _LARGEST_SPACING for window in conv.windows):
        raise Unsupported(f"its transposed stride exceeds {_LARGEST_SPACING}")


def _raised(found: Match, scale: Scalar | None) -> ir.Value:
    op, conv = found.op, found.conv
    initial = list(op.operands)[-1]
    if _is_empty(conv):
        return initial
    dtype = accumulator(found.image.dtype)
    image, filter_ = (Operand(x.dtype, x.layout) for x in (found.image, found.filter))
    problem = Problem(
        conv, image, filter_, Operand(dtype, found.result_layout), (), Program((dtype,))
    )
    raised = ConvOp(
        problem, (found.image.value, found.filter.value), tuple(found.parameters.values)
    )

    total = quantised.corrected(Scalar(SUM, dtype), found, raised)
    if scale:
        total = scalars.arithmetic("mul", Scalar("arith.sitofp", "f32", (total,)), scale)
    if edit.number(initial) != 0 and not edit.producer(initial, "tensor.empty"):
        start = scalars.cast(scalars.read(initial, found.result_layout), total.dtype)
        total = scalars.arithmetic("add", total, start)
    result = scalars.cast(total, edit.element_type(op.result))
    return scalars.with_epilogue(raised, result, found.result_layout, op).create(op, op.location)


def _is_empty(conv: Conv) -> bool:
    extents = [conv.batch, conv.groups, conv.channels, conv.filters]
    return 0 in extents + [n for window in conv.windows for n in (window.taps, window.outputs)]
