"""Quantised convolutions as plain integer ones. Kernels know nothing of zero points or scales."""

from dataclasses import replace

from iree.compiler import ir, passmanager

from ..kernels.builder import join
from ..model.conv import Conv, Layout, Operand
from ..model.size import Size, product
from ..model.types import stored
from . import edit, scalars
from .conv_op import ConvOp
from .elementwise import Elementwise
from .match import Factor, Match
from .scalars import READ, Scalar, arithmetic

_AFFINE_OPS = ("iree_linalg_ext.quantize_affine", "iree_linalg_ext.dequantize_affine")
# No sum of this many products of two 9-bit differences overflows.
_LONGEST_EXACT_SUM = (1 << 31) // 255**2
_DEEPEST_CHAIN = 6


def expand_affine_ops(module: ir.Operation) -> None:
    """Has IREE spell out its quantise and dequantise operations as elementwise ones."""
    if any(edit.operations(module, name) for name in _AFFINE_OPS):
        expand = f"iree-linalg-ext-decompose-aggregated-ops{{filter-ops={','.join(_AFFINE_OPS)}}}"
        pipeline = f"builtin.module(util.func({expand}), func.func({expand}))"
        passmanager.PassManager.parse(pipeline).run(module)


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
    """Gives the sum of `(x - a) * (w - b)` from `total`, that of `x * w` over the same places."""
    a, b = (x.zero_point if x.zero_point and x.zero_point.number != 0 else None for x in (match.image, match.filter))
    op, conv = match.op, match.conv
    if b:
        layout = tuple(x for x in "".join(match.filter.layout) if x not in "gk")
        sizes = [raised.extent(op, conv.extent(axis, "filter")) for axis in layout]
        ones = Factor(edit.filled(op, sizes, "i8", 1), "i8", layout=layout)
        problem = raised.problem
        result = tuple(axis.replace("k", "") for axis in problem.result.layout)
        problem = replace(
            problem, conv=replace(conv, filters=1), filter=Operand("i8", layout), result=Operand("i32", result)
        )
        windows = ConvOp(problem, (match.image.value, ones.value), raised.parameters)
        image_sums = scalars.read(windows.create(op, op.location), result)
        if a:
            image_sums = arithmetic("sub", image_sums, arithmetic("mul", a, _filter_sums(op, raised, ones)))
        total = arithmetic("sub", total, arithmetic("mul", b, image_sums))
    if a:
        total = arithmetic("sub", total, arithmetic("mul", a, _filter_sums(op, raised, match.filter)))
    return total


def _filter_sums(op: ir.Operation, raised: ConvOp, factor: Factor) -> Scalar:
    """For each output, the sum of the weights that lie over the image and not its padding.

    It is left to IREE, which computes it once if the filter is constant.
    """
    conv, letters = raised.problem.conv, "".join(factor.layout)
    edges = [str(i) for i, w in enumerate(conv.windows) if not w.stays_inside]
    kept = [x for x in letters if x in "gk"]
    taps = [x for x in edges if x in letters]
    source, sizes = factor.value, [raised.extent(op, conv.extent(x, "filter")) for x in letters]
    source = edit.reshaped(op, source, sizes)

    def summed(source: ir.Value, indices: list[str], result: dict[str, Size], body: str, *more: ir.Value) -> ir.Value:
        loops = list(dict.fromkeys([*result, *indices]))
        zeros = edit.filled(op, [raised.extent(op, size) for size in result.values()], "i32", 0)
        maps = join(f"affine_map<({join(loops)}) -> ({join(x)})>" for x in (indices, result))
        kinds = join('"parallel"' if loop in result else '"reduction"' for loop in loops)
        indexing = "".join(f"%{loop} = linalg.index {i} : index\n" for i, loop in enumerate(loops))
        text = f"""%y = linalg.generic {{indexing_maps = [{maps}], iterator_types = [{kinds}]}}
            ins(%0 : {source.type}) outs(%1 : {zeros.type}) {{
          ^bb0(%in: {edit.element_type(source)}, %sum: i32):
            {indexing if more else ""}{body}
            %next = arith.addi %sum, %term : i32
            linalg.yield %next : i32
        }} -> {zeros.type}"""
        return edit.build(op, text, source, zeros, *more).result

    widen = f"%term = arith.{'extui' if factor.dtype == 'u8' else 'extsi'} %in : {stored(factor.dtype)} to i32"
    by_tap = {f"t{x}": conv.extent(x, "filter") for x in (*taps, *kept)}
    sums = summed(source, [f"t{x}" for x in letters], by_tap, widen.replace("extsi %in : i32", "bitcast %in : i32"))
    if edges:
        by_output = {f"o{x}": conv.extent(x, "result") for x in edges}
        by_output |= {f"t{x}": conv.extent(x, "filter") for x in kept}
        body, values = _masked_term(op, raised, edges, taps)
        sums = summed(sums, list(by_tap), by_output, body, *values)
    return scalars.read(sums, (*edges, *kept))


def _masked_term(op: ir.Operation, raised: ConvOp, edges: list[str], taps: list[str]) -> tuple[str, list[ir.Value]]:
    """Defines `%term` as `%in` where every window reads the image, and as zero elsewhere."""
    lines, values = ["%zero = arith.constant 0 : i32", "%m0 = arith.addi %in, %zero : i32"], []
    for i, x in enumerate(edges):
        window = raised.problem.conv.windows[int(x)]
        pad, size, count = (f"%{2 + len(values) + j}" for j in range(3))
        values += [raised.size(op, n) for n in (window.pad, window.size, window.taps)]
        tap = "0" if x not in taps else "(s1 - 1 - t)" if window.flipped else "t"
        position = f"(o * {window.stride} + {tap} * {window.dilation} - s0)"
        operands = f"(%o{x}, %{'t' if x in taps else 'o'}{x})[{pad}, {count}]"
        lines += [
            f"%p{i} = affine.apply affine_map<(o, t)[s0, s1] -> ({position} floordiv {window.spacing})>{operands}",
            f"%r{i} = affine.apply affine_map<(o, t)[s0, s1] -> ({position} mod {window.spacing})>{operands}",
            f"%z{i} = arith.constant 0 : index",
            f"%low{i} = arith.cmpi sge, %p{i}, %z{i} : index",
            f"%high{i} = arith.cmpi slt, %p{i}, {size} : index",
            f"%hit{i} = arith.cmpi eq, %r{i}, %z{i} : index",
            f"%inside{i} = arith.andi %low{i}, %high{i} : i1",
            f"%real{i} = arith.andi %inside{i}, %hit{i} : i1",
            f"%m{i + 1} = arith.select %real{i}, %m{i}, %zero : i32",
        ]
    return "\n".join([*lines, f"%term = arith.addi %m{len(edges)}, %zero : i32"]), values


def _dequantised(factor: Factor, conv: Conv, free: str) -> tuple[Factor, Scalar] | None:
    """The integers and the scale. Scale and zero point may vary only along `free`."""
    product_ = _expanded(factor.value, factor.layout, _DEEPEST_CHAIN)
    if product_.op != "arith.mulf" or product_.dtype != "f32":
        return None
    role = "image" if "n" in free else "filter"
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
        whole = sorted(conv.letters(difference.layout, role)) == sorted(conv.letters(factor.layout, role))
        signed = "arith.extui" not in casts[:-1] and "arith.uitofp" not in casts[:-1]
        if set(varying) <= set(free) and whole and signed and _keeps_windows(difference.layout, factor.layout):
            dtype = "u8" if casts[-1] in ("arith.extui", "arith.uitofp") else "i8"
            return Factor(difference.value, dtype, _on_result(zero_point, free), difference.layout), _on_result(scale, free)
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
