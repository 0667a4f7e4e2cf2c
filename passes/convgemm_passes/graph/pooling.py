"""`convgemm-raise-pooling`: makes a `convgemm.conv` with no filter of each pooling.

IREE's own pooling is slow, copies its input to pad it, and sums 16-bit floats in 16 bits.
`convgemm-raise-reductions` does the same with other reductions, where IREE may get them wrong.
"""

from collections.abc import Sequence
from contextlib import suppress

from iree.compiler import ir, passmanager

from ..diagnostics import CompileError, located
from ..model import combiners
from ..model.conv import FORWARD, Conv, Layout, Operand, Window
from ..model.implicit_gemm import Problem
from ..model.program import Program
from ..model.size import Size
from ..model.target import Target
from ..model.types import BYTES, accumulator, is_float
from ..options import Options
from . import conv_op, edit, scalars
from .absorb import absorb_image
from .chains import is_storable
from .constants import Constants
from .conv_op import ConvOp
from .elementwise import Elementwise
from .fusion import fuse_into
from .limits import check_limits
from .match import MOST_WINDOWS, Factor, Reading, Unsupported, loop_extents, window_of
from .reductions import Reduction
from .scalars import READ, SUM, Scalar
from .shapes import Parameters
from .targets import NoTarget, read_target
from .terms import part_terms

_DEEPEST_PROLOGUE, _MOST_READS = 5, 4


def raise_pooling(module: ir.Operation, options: Options) -> None:
    with suppress(NoTarget):
        target = read_target(module)
        part_terms(module)
        _raise_all(module, target, only_pooling=True)


def raise_reductions(module: ir.Operation, options: Options) -> None:
    """For SPIR-V, IREE omits a barrier between a reduction and what it has fused with it."""
    with suppress(NoTarget):
        if (target := read_target(module)).is_spirv:
            _raise_all(module, target, only_pooling=False)


def _raise_all(module: ir.Operation, target: Target, only_pooling: bool) -> None:
    _drop_unused_results(module)
    reductions = [x for x in map(Reduction.of, edit.operations(module, "linalg.")) if x]
    constants, raised = Constants(module), []
    for reduction in reversed(reductions):
        if reduction.source not in constants:
            with located(reduction.view.op), suppress(Unsupported, CompileError):
                raised.append(_raise(reduction, target, only_pooling))
    edit.erase_unused([x.view.op.result for x in reductions])
    used = set(edit.operations(module, conv_op.NAME))
    fuse_into(module, [op for op in reversed(raised) if op in used])


def _drop_unused_results(module: ir.Operation) -> None:
    """PyTorch's maximum comes with its index, whether or not anything reads that."""
    several = (op for op in edit.operations(module, "linalg.generic") if len(op.results) > 1)
    if any(not edit.users(result) for op in several for result in op.results):
        pipeline = "builtin.module(iree-global-opt-erase-unused-linalg-operands)"
        passmanager.PassManager.parse(pipeline).run(module)


def _raise(reduction: Reduction, target: Target, only_pooling: bool) -> ir.Operation:
    op, found = reduction.view.op, _match(reduction)
    plain = found.conv
    absorb_image(found)
    cast = Elementwise.of(edit.producer(found.image.value))
    if cast and cast.widens:
        _read_through(found, *cast.reads[0])
        absorb_image(found)
    is_plain = found.conv == plain and reduction.view.plain_loops(reduction.operand) is not None
    term = _absorb_prologue(found, target) if is_plain and is_float(found.image.dtype) else None
    if only_pooling and not _is_pooling(reduction, found):
        raise Unsupported("IREE can fuse it with what comes before")
    conv, image = found.parameters.settle(found.conv), found.image
    check_limits(op, conv, [image.dtype], target)
    wide, layout = accumulator(image.dtype), found.result_layout
    operands = Operand(image.dtype, image.layout), None, Operand(wide, layout)
    problem = Problem(conv, *operands, (), Program((wide,)), reduction.combiner)
    pool = ConvOp(problem, (image.value,), tuple(found.parameters.values))
    total = (
        Scalar(combiners.POOLED, wide, (scalars.cast(term, wide),)) if term else Scalar(SUM, wide)
    )
    total = reduction.finished(total, layout)
    result = scalars.with_epilogue(pool, total, layout, op).create(op, op.location)
    edit.replace(op, op.result, result)
    return result.owner.operation


def _read_through(found: Reading, source: ir.Value, axes: Sequence[int | None]) -> None:
    image = found.image
    image.layout = tuple("" if i is None else image.layout[i] for i in axes)
    image.value, image.dtype = source, edit.element_type(source)


def _absorb_prologue(found: Reading, target: Target) -> Scalar | None:
    """Takes in the operations that made the image from one tensor and from values by output."""
    conv, image = found.conv, found.image
    pooled = {str(i) for i, window in enumerate(conv.windows) if window.taps != 1}
    every = sorted(conv.letters(image.layout, "image"))

    def expanded(value: ir.Value, layout: Layout, depth: int) -> Scalar:
        source = (
            Elementwise.of(edit.producer(value)) if depth and pooled & {*"".join(layout)} else None
        )
        if source is None or edit.splat(value) is not None:
            return scalars.read(value, layout)
        return source.evaluate(layout, lambda x, axes: expanded(x, axes, depth - 1))

    for depth in range(_DEEPEST_PROLOGUE, 0, -1):
        term = expanded(image.value, image.layout, depth)
        reads = {(x.value, x.layout) for x in scalars.leaves(term) if x.op == READ}
        varying = [(value, layout) for value, layout in reads if pooled & {*"".join(layout)}]
        if len(varying) != 1 or len(reads) > _MOST_READS or term.op == READ:
            continue
        ((value, layout),) = varying
        usable = all(is_storable(x, target) for x, _ in reads) and is_float(
            edit.element_type(value)
        )
        if usable and sorted(conv.letters(layout, "image")) == every:
            image.value, image.layout, image.dtype = value, layout, edit.element_type(value)
            element = scalars.cast(Scalar(SUM, "f32"), image.dtype)
            return scalars.substituted(term, (value, layout), element)
    return None


def _match(reduction: Reduction) -> Reading:
    """The first axis is the batch, if it is not pooled. Each of the others has a window."""
    view, source = reduction.view, reduction.source
    kept, parameters = view.plain_loops(-1) or [], Parameters(view.op)
    tensors = tuple(i for i, x in enumerate(view.op.operands) if edit.is_tensor(x))
    extents, axes = loop_extents(view, parameters, tensors), view.maps[reduction.operand]
    batch: Size = 1
    letters: dict[int | None, str] = {}
    windows: list[Window] = []
    for axis, terms in ((i, terms) for i, terms in enumerate(axes) if terms):
        moves, taps = ([x for x in terms if (x in kept) == moving] for moving in (True, False))
        if len(moves) > 1 or len(taps) > 1 or letters.keys() & terms or len(axes) > MOST_WINDOWS:
            raise Unsupported("an axis is not indexed by one output and one tap")
        if axis == 0 < len(axes) - 1 and not taps and terms[moves[0]] == 1:
            letters[moves[0]], batch = "n", extents[moves[0]]
            continue
        letters |= dict.fromkeys(terms, str(len(windows)))
        windows.append(window_of(parameters.of_axis(source, axis), terms, taps, moves, extents))
    if 0 in extents or any(n != 1 for loop, n in enumerate(extents) if loop not in letters):
        raise Unsupported("it is empty, or repeats its input")
    layout = tuple(letters.get(next(iter(terms or ()), None), "") for terms in axes)
    image = Factor(source, edit.element_type(source), layout=layout, neutral=_neutral(reduction))
    conv = Conv(FORWARD, batch, 1, 1, 1, tuple(windows))
    return Reading(view.op, conv, image, tuple(letters.get(x, "") for x in kept), parameters)


def _neutral(reduction: Reduction) -> tuple[float, ...]:
    """To meet its initial value again changes no maximum or minimum."""
    identity = combiners.identity(reduction.combiner, edit.element_type(reduction.source))
    start = edit.number(reduction.initial)
    return (
        (identity,) if start is None or reduction.combiner == combiners.ADD else (identity, start)
    )


def _is_pooling(reduction: Reduction, found: Reading) -> bool:
    """Whether it has a window, keeps a kernel's channels, or keeps only a batch and channels."""
    view, conv, image = reduction.view, found.conv, found.image
    loops, kept = view.plain_loops(reduction.operand), view.plain_loops(-1) or []
    if loops is None:
        return True
    if all(window.taps == 1 for window in conv.windows):
        return False
    kernel = edit.producer(image.value, conv_op.NAME)
    channels = ConvOp.read(kernel).channel_axis if kernel else None
    if channels is not None and conv.extent(image.layout[channels], "result") != 1:
        return True
    rank, axes = len(loops), [i for i, loop in enumerate(loops) if loop in kept]
    is_stored = not Elementwise.of(edit.producer(image.value)) or len(edit.users(image.value)) > 1
    loses_bits = BYTES[edit.element_type(reduction.initial)] < 4
    return rank > 3 and axes in ([0, 1], [0, rank - 1]) and (is_stored or loses_bits)
