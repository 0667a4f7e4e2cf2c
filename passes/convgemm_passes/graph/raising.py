"""`convgemm-raise`: makes one `convgemm.conv` of a convolution and the operations around it.

A matrix product is taken too. One that cannot be stays with IREE, and nothing is said of it.
"""

from contextlib import suppress
from dataclasses import replace

from iree.compiler import ir

from ..diagnostics import CompileError, leave, located
from ..model.conv import BACKWARD_DATA, BACKWARD_WEIGHT, Conv, Operand
from ..model.implicit_gemm import Problem
from ..model.program import Program
from ..model.size import product, typical
from ..model.target import Target
from ..model.types import accumulator
from ..options import Options
from . import edit, products, quantised, scalars
from .absorb import absorb
from .constants import Constants
from .conv_op import ConvOp
from .limits import check_limits
from .match import Match, Unsupported, is_convolution, match, sums_products
from .scalars import SUM, Scalar
from .structured import Structured
from .targets import NoTarget, read_target


def raise_convolutions(module: ir.Operation, options: Options) -> None:
    views = _sums_of_products(module)
    try:
        target = read_target(module)
    except NoTarget as reason:
        for view in filter(is_convolution, views):
            leave(view.op, str(reason), options)
        return
    if any(map(is_convolution, views)) and quantised.expand_affine_ops(module):
        views = _sums_of_products(module)
    constants = Constants(module)
    for view in reversed(views):  # Extents are then traced through linalg alone.
        with located(view.op):
            if not is_convolution(view):
                with suppress(Unsupported, CompileError):
                    _raise(products.match_product(view, constants), target, is_product=True)
                continue
            try:
                _raise(match(view), target)
            except Unsupported as reason:
                leave(view.op, str(reason), options)
    edit.erase_unused([view.op.results[0] for view in views])


def _sums_of_products(module: ir.Operation) -> list[Structured]:
    views = map(Structured.of, edit.operations(module, "linalg."))
    return [view for view in views if view and sums_products(view)]


def _raise(found: Match, target: Target, is_product: bool = False) -> None:
    absorb(found)
    if scale := quantised.absorb_dequantisation(found):
        absorb(found)
    if is_product:
        products.require_stored(found)
    quantised.absorb_shift(found.image)
    quantised.absorb_shift(found.filter)
    found.conv = found.parameters.settle(replace(found.conv, direction=_direction(found)))
    check_limits(found.op, found.conv, [found.image.dtype, found.filter.dtype], target)
    edit.replace(found.op, found.op.result, _raised(found, scale))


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
