"""What reads a convolution's result runs in its kernel: elementwise chains, and a pooling."""

from dataclasses import replace

from iree.compiler import ir

from ...model.conv import FORWARD, Conv, Operand, Window
from ...model.implicit_gemm import Problem
from ...model.size import ceil_div
from ...model.types import is_float
from .. import conv_op, edit
from ..conv_op import ConvOp
from ..limits import MOST_BINDINGS


def candidates(op: ir.Operation) -> list[ir.Operation]:
    """The kernels without a filter whose image is the result. Poolings come last."""
    users = (x for x in edit.users(op.result) if x.name == conv_op.NAME and x.block == op.block)
    readers = [x for x in users if conv_op.FILTERLESS in x.attributes]
    readers.sort(key=edit.program_order)
    return sorted(readers, key=lambda x: bool(ConvOp.read(x).problem.combiner))


def joined(host: ConvOp, result: ir.Value, reader: ConvOp) -> ConvOp | None:
    """The host with one more outlet, if a kernel could have it."""
    problem, last = host.problem, host.problem.last
    crowded = len(host.tensors + reader.extras) + len(problem.stored) >= MOST_BINDINGS
    if crowded or result in reader.extras or any(x.combiner for x in last.outlets):
        return None
    if (outlet := _outlet(last, reader.problem)) is None or (outlet.combiner and problem.tail):
        return None
    fused = _with_last(problem, replace(last, outlets=(*last.outlets, outlet)))
    return replace(host, problem=fused, tensors=(*host.tensors, *reader.extras))


def unstored(host: ConvOp) -> ConvOp:
    """With its outlets for its only results."""
    last = replace(host.problem.last, stores_result=False)
    return replace(host, problem=_with_last(host.problem, last))


def _with_last(problem: Problem, last: Problem) -> Problem:
    return replace(problem, tail=last) if problem.tail else last


def _outlet(host: Problem, reader: Problem) -> Problem | None:
    """The reader, in the letters of the host's dimensions."""
    conv, epilogue = reader.conv, reader.epilogue
    simple = not (epilogue.spans_rows or epilogue.around_pooling()[0] or reader.result.part)
    in_place = reader.image.part == host.result.part and not reader.resamples
    if not (simple and in_place and is_float(reader.image.dtype)):
        return None
    letters, windows = {}, [Window(x.outputs, 1, x.outputs) for x in host.conv.windows]
    for axis, own in zip(reader.image.layout, host.result.layout, strict=True):
        letter, own = conv.letters((axis,), "image"), host.conv.letters((own,), "result")
        if len(letter) > 1:
            return None
        letters[letter] = own
        if letter.isdigit() and not _is_identity(window := conv.windows[int(letter)]):
            pooling = _as_pooling(window)
            if not (own.isdigit() and len(own) == 1 and pooling and _is_plain(host)):
                return None
            windows[int(own)] = pooling
    if any(not _is_identity(x) for i, x in enumerate(conv.windows) if str(i) not in letters):
        return None

    def renamed(operand: Operand) -> Operand:
        axes = ("".join(letters.get(x, "") for x in axis) for axis in operand.layout)
        return Operand(operand.dtype, tuple(axes))

    pooled: Conv = replace(host.conv, windows=tuple(windows))
    result = renamed(reader.result)
    same_order = pooled.letters(result.layout, "result") == pooled.letters(
        host.result.layout, "result"
    )
    if not same_order or bool(reader.combiner) != any(x.taps != 1 for x in windows):
        return None
    extras = tuple(map(renamed, reader.extras))
    return Problem(pooled, host.result, None, result, extras, epilogue, reader.combiner)


def _is_identity(x: Window) -> bool:
    return (x.taps, x.pad, x.spacing, x.size) == (1, 0, 1, x.outputs) and (
        x.stride == 1 or x.size == 1
    )


def _as_pooling(x: Window) -> Window | None:
    """Its windows must follow one another from the first pixel on, or overlap and take strides."""
    match x:
        case Window(
            size=int(size), taps=int(taps), outputs=int(count), pad=int(pad), dilation=1, spacing=1
        ) if 1 < taps <= size:
            steps = x.stride == taps or count == 1
            if steps and pad == 0 and count in (size // taps, ceil_div(size, taps)):
                return replace(x, stride=taps)
            if x.overlap and x.stride > 1 and 0 <= pad < taps:
                return x
    return None


def _is_plain(host: Problem) -> bool:
    """Whether each of its pixels is one row of channels."""
    conv = host.conv
    last = conv.letters(host.result.layout, "result")[-1:]
    return (
        conv.direction == FORWARD
        and last in ("g", "k")
        and all(x.spacing == 1 for x in conv.windows)
    )
