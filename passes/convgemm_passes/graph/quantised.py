"""Quantised convolutions as plain integer ones. Kernels know nothing of zero points or scales."""

from dataclasses import replace

from iree.compiler import ir, passmanager

from ..model.conv import Conv, Layout, Operand, Role, Window
from ..model.size import product
from . import edit, scalars, shapes
from .conv_op import ConvOp
from .elementwise import Elementwise
from .match import Factor, Match
from .scalars import READ, Scalar, arithmetic

_AFFINE_OPS = ("iree_linalg_ext.quantize_affine", "iree_linalg_ext.dequantize_affine")
# No sum of this many products of two 9-bit differences overflows.
_LONGEST_EXACT_SUM = (1 << 31) // 255**2
_DEEPEST_CHAIN = 6


def expand_affine_ops(module: ir.Operation) -> bool:
    """Has IREE spell out its quantise and dequantise operations, if any, as elementwise ones."""
    found = any(edit.operations(module, name) for name in _AFFINE_OPS)
    if found:
        expand = f"iree-linalg-ext-decompose-aggregated-ops{{filter-ops={','.join(_AFFINE_OPS)}}}"
        pipeline = f"builtin.module(util.func({expand}), func.func({expand}))"
        passmanager.PassManager.parse(pipeline).run(module)
    return found


def absorb_dequantisation(match: Match) -> Scalar | None:
    """If both factors are `(integers - zero point) * scale`, makes them the integers.

    Returns the product of the scales.
    """
    conv = match.conv
    terms = conv.channels * product(window.taps for window in conv.windows)
    image, filter_ = _dequantised(match.image, conv, "ng"), _dequantised(match.filter, conv, "gk")
    if not image or not filter_ or not isinstance(terms, int) or terms > _LONGEST_EXACT_SUM:
        return None
    match.image, match.filter = image[0], filter_[0]
    return arithmetic("mul", scalars.cast(image[1], "f32"), scalars.cast(filter_[1], "f32"))


def absorb_shift(factor: Factor) -> None:
    """Reads as unsigned the bytes that a front end has moved into the signed range."""
    shift = _expanded(factor.value, factor.layout, 1)
    if factor.zero_point and factor.dtype == "i8" and shift.op in ("arith.addi", "arith.xori"):
        source, amount = shift.operands
        if amount.number == -128 and source.op == READ and source.layout == factor.layout:
            factor.value, factor.dtype = source.value, "u8"
            factor.zero_point = _plus(factor.zero_point, 128)


def corrected(total: Scalar, match: Match, raised: ConvOp) -> Scalar:
    """Gives the sum of `(x - a) * (w - b)` from `total`, that of `x * w`.

    Each further term is the same convolution with ones in place of a factor. Those without the
    image are computed once, at load, if the filter is constant.
    """
    a, b = (
        x if x and x.number != 0 else None
        for x in (match.image.zero_point, match.filter.zero_point)
    )

    def sums(*ones: Role) -> Scalar:
        conv = _with_ones(match.op, raised, ones)
        return scalars.read(conv.create(match.op, match.op.location), _varying(conv, raised))

    if a:
        total = arithmetic("sub", total, arithmetic("mul", a, sums("image")))
    if b:
        image_sums = sums("filter")
        if a:
            image_sums = arithmetic(
                "sub", image_sums, arithmetic("mul", a, sums("image", "filter"))
            )
        total = arithmetic("sub", total, arithmetic("mul", b, image_sums))
    return total


def _with_ones(before: ir.Operation, raised: ConvOp, roles: tuple[Role, ...]) -> ConvOp:
    """Dimensions along which the result then cannot vary shrink to one."""
    problem, tensors, conv = raised.problem, list(raised.tensors), raised.problem.conv
    if "filter" in roles:
        conv = replace(conv, filters=1)
    if "image" in roles:
        windows = (Window(w.taps, w.taps, 1) if w.stays_inside else w for w in conv.windows)
        conv = replace(conv, batch=1, windows=tuple(windows))
    layout = (*map(str, range(len(conv.windows))), "c")
    one = edit.build(before, "%one = arith.constant 1 : i8").result
    for role in roles:
        sizes = [raised.extent(before, conv.extent(axis, role)) for axis in layout]
        tensors[role == "filter"] = edit.fill(before, shapes.empty(before, sizes, "i8"), one)
        problem = replace(problem, **{role: Operand("i8", layout)})  # type: ignore[arg-type]
    return ConvOp(replace(problem, conv=conv), tuple(tensors), raised.parameters)


def _varying(sums: ConvOp, raised: ConvOp) -> Layout:
    return tuple(
        sums.problem.conv.letters((axis,), "result") for axis in raised.problem.result.layout
    )


def _dequantised(factor: Factor, conv: Conv, free: str) -> tuple[Factor, Scalar] | None:
    """The integers and the scale. Scale and zero point may vary only along `free`."""
    product_ = _expanded(factor.value, factor.layout, _DEEPEST_CHAIN)
    if product_.op != "arith.mulf" or product_.dtype != "f32":
        return None
    role: Role = "image" if "n" in free else "filter"
    for difference, scale in (product_.operands, product_.operands[::-1]):
        zero_point: Scalar | None = scalars.integer(0)
        if difference.op == "arith.sitofp" and difference.operands[0].op == "arith.subi":
            difference = difference.operands[0]
        if difference.op in ("arith.subf", "arith.subi"):
            difference, zero_point = difference.operands[0], _as_integer(difference.operands[1])
        casts = []
        while difference.op in ("arith.sitofp", "arith.uitofp", "arith.extsi", "arith.extui"):
            casts.append(difference.op)
            difference = difference.operands[0]
        if not casts or difference.op != READ or difference.dtype != "i8" or zero_point is None:
            continue
        varying = conv.letters(tuple(scale.letters | zero_point.letters), role)
        whole = sorted(conv.letters(difference.layout, role)) == sorted(
            conv.letters(factor.layout, role)
        )
        signed = "arith.extui" not in casts[:-1] and "arith.uitofp" not in casts[:-1]
        if (
            set(varying) <= set(free)
            and whole
            and signed
            and _keeps_windows(difference.layout, factor.layout)
        ):
            dtype = "u8" if casts[-1] in ("arith.extui", "arith.uitofp") else "i8"
            return Factor(
                difference.value, dtype, _on_result(zero_point, free), difference.layout
            ), _on_result(scale, free)
    return None


def _keeps_windows(new: Layout, old: Layout) -> bool:
    """A padded axis of extent 1 must not be lost as if it were broadcast."""
    return {x for x in "".join(old) if x.isdigit()} <= set("".join(new))


def _on_result(x: Scalar, free: str) -> Scalar:
    """Drops from its layouts the unit dimensions that the result does not share."""
    layout = tuple("".join(letter for letter in axis if letter in free) for axis in x.layout)
    return replace(x, layout=layout, operands=tuple(_on_result(y, free) for y in x.operands))


def _as_integer(x: Scalar) -> Scalar | None:
    """A zero point as i32, if it is certain to be an integer of 8 bits."""
    if x.op in ("arith.sitofp", "arith.trunci") and x.operands[0].number is not None:
        x = x.operands[0]
    if x.number is not None:
        return scalars.integer(x.number) if x.number in range(-128, 256) else None
    if x.op in ("arith.sitofp", "arith.extsi", "arith.uitofp", "arith.extui", "arith.trunci"):
        source, unsigned = x.operands[0], x.op in ("arith.uitofp", "arith.extui")
        if source.dtype == "i8" and source.number is not None:
            return scalars.integer(source.number % 256 if unsigned else source.number)
        if source.dtype == "i8":
            return Scalar("arith.extui" if unsigned else "arith.extsi", "i32", (source,))
        return None if unsigned else _as_integer(source)
    return None


def _plus(x: Scalar, amount: int) -> Scalar:
    if x.number is None:
        return arithmetic("add", x, scalars.integer(amount))
    return scalars.integer(x.number + amount)


def _expanded(value: ir.Value, layout: Layout, depth: int) -> Scalar:
    """A tensor's element in terms of the elementwise operations that made it, back to bytes."""
    elementwise = Elementwise.of(edit.producer(value)) if depth else None
    if elementwise is None:
        return scalars.read(value, layout)
    return elementwise.evaluate(
        layout, lambda x, axes: _expanded(x, axes, 0 if edit.element_type(x) == "i8" else depth - 1)
    )
