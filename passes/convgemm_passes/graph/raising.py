"""`convgemm-raise`: makes one `convgemm.conv` of a convolution and the operations around it."""

from dataclasses import replace

from iree.compiler import ir

from ..diagnostics import CompileError, leave
from ..model.conv import BACKWARD_DATA, BACKWARD_WEIGHT, Conv, Operand
from ..model.implicit_gemm import Problem
from ..model.program import Program
from ..model.size import product, typical
from ..model.target import Target
from ..model.types import BYTES, accumulator, is_float
from ..options import Options
from . import edit
from .absorb import absorb
from .conv_op import ConvOp
from .match import Match, Unsupported, is_convolution, match
from .programs import ProgramBuilder, Scalar
from .structured import Structured
from .targets import NoTarget, read_target

# The most points in a space of the GEMM: its indices are 32 bits wide.
_LARGEST_SPACE = (1 << 31) - (1 << 16)
_LARGEST_SPACING = 256


def raise_convolutions(module: ir.Operation, options: Options) -> None:
    views = map(Structured.of, edit.operations(module, "linalg."))
    convolutions = [view for view in views if view and is_convolution(view)]
    try:
        target = read_target(module)
    except NoTarget as reason:
        for view in convolutions:
            leave(view.op, str(reason), options)
        return
    for view in reversed(convolutions):  # Erasing one never erases a later one.
        try:
            found = match(view)
            absorb(found)
            found.conv = replace(found.conv, direction=_direction(found))
            _check_limits(found, target)
        except Unsupported as reason:
            leave(view.op, str(reason), options)
        else:
            edit.replace(view.op, view.op.result, _raised(found))


def _direction(found: Match) -> str:
    conv, letters = found.conv, "".join(found.image.layout)
    if any(window.spacing > 1 or window.flipped for window in conv.windows):
        return BACKWARD_DATA
    # Every framework puts the batch before the channels.
    sums_over_batch = "n" in letters and 0 <= letters.find("c") < letters.find("n")
    taps, outputs = (
        typical(product(getattr(window, name) for window in conv.windows)) for name in ("taps", "outputs")
    )
    return BACKWARD_WEIGHT if sums_over_batch or ("n" not in letters and taps > outputs) else conv.direction


def _check_limits(found: Match, target: Target) -> None:
    conv, op = found.conv, found.op
    for dtype in (found.image.dtype, found.filter.dtype, edit.element_type(op.result)):
        if 8 * BYTES[dtype] not in target.storage_bits:
            # IREE would go on, and give wrong values.
            raise CompileError(
                op.location,
                f"the target {target.arch} has no storage for {dtype}: name your GPU as the target",
            )
    windows = "".join(map(str, range(len(conv.windows))))
    reach = [w.outputs * w.stride + w.taps * w.dilation + abs(typical(w.pad)) for w in conv.windows]
    spaces = (conv.extent("ng" + windows, "result"), conv.extent("c" + windows, "filter"), conv.filters)
    if any(isinstance(size, int) and size > _LARGEST_SPACE for size in (*spaces, *reach)):
        raise Unsupported(f"one of its dimensions as a GEMM exceeds {_LARGEST_SPACE}")
    if any(window.spacing > _LARGEST_SPACING for window in conv.windows):
        raise Unsupported(f"its transposed stride exceeds {_LARGEST_SPACING}")


def _raised(found: Match) -> ir.Value:
    op, conv = found.op, found.conv
    initial = list(op.operands)[-1]
    if _is_empty(conv):
        return initial
    dtype = accumulator(found.image.dtype)
    image, filter_ = (Operand(x.dtype, x.layout) for x in (found.image, found.filter))
    problem = Problem(conv, image, filter_, Operand(dtype, found.result_layout), (), Program((dtype,)))
    raised = ConvOp(problem, (found.image.value, found.filter.value), tuple(found.parameters.values))

    program, kind = ProgramBuilder(op, dtype), "f" if is_float(dtype) else "i"
    total = program.sum
    if edit.number(initial) != 0 and not edit.producer(initial, "tensor.empty"):
        start = _cast(program, program.read(initial, found.result_layout), dtype)
        total = program.apply(f"arith.add{kind}", dtype, total, start)
    result = _cast(program, total, edit.element_type(op.result))
    return program.attach(raised, result, found.result_layout).create(op, op.location)


def _is_empty(conv: Conv) -> bool:
    extents = [conv.batch, conv.groups, conv.channels, conv.filters]
    return 0 in extents + [n for window in conv.windows for n in (window.taps, window.outputs)]


def _cast(program: ProgramBuilder, x: Scalar, dtype: str) -> Scalar:
    if x.dtype == dtype:
        return x
    ops = ("extf", "truncf") if is_float(dtype) else ("extsi", "trunci")
    return program.apply(f"arith.{ops[BYTES[dtype] < BYTES[x.dtype]]}", dtype, x)
