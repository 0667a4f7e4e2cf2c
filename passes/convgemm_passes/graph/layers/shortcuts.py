"""A projection shortcut runs in the kernel of the convolution that it is added to.

Their products go into one sum, so the scales that batch norms give them move into the filters.
"""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from iree.compiler import ir

from ...model.conv import Operand
from ...model.implicit_gemm import Problem
from ...model.program import Program
from ...model.target import Target
from ...model.types import is_float
from .. import edit, folding, scalars
from ..constants import Constants
from ..conv_op import ConvOp
from ..scalars import SUM, TABLE, Scalar, Table
from .proposal import Proposal, neighbour

# If one branch is scaled down further throughout, its filter would lose bits in f16.
_LEAST_SCALE = 1 / 32


@dataclass(frozen=True)
class _Linear:
    """Some of the sums, each times its scale, plus `rest`."""

    scales: dict[Scalar, Table]
    rest: Scalar | None = None


def propose(
    op: ir.Operation, kernel: ConvOp, target: Target, constants: Constants
) -> Proposal | None:
    others = ((x, neighbour(value, op, kernel)) for x, value in enumerate(kernel.extras))
    found = (_proposal(op, kernel, x, other, constants) for x, other in others if other)
    return next(filter(None, found), None)


def _proposal(
    op: ir.Operation, later: ConvOp, extra: int, earlier: ConvOp, constants: Constants
) -> Proposal | None:
    pair = later, earlier
    if not _can_share_sums(later.problem, earlier.problem, later.problem.extras[extra]):
        return None
    if any(x.factors[0] in constants for x in pair):  # It runs once, at load.
        return None
    sums = [Scalar(SUM, "f32") for _ in pair]

    def result_of(i: int) -> Scalar:
        conv, extras = (
            pair[i].problem.conv,
            zip(pair[i].extras, pair[i].problem.extras, strict=True),
        )
        reads = [
            folding.per_channel(x, y.layout, conv, constants) or scalars.read(x, y.layout)
            for x, y in extras
        ]
        if i == 0:
            reads[extra] = result_of(1)
        return scalars.of_program(pair[i].problem.epilogue, [sums[i], *reads])

    if (merged := _merged(result_of(0), sums)) is None:
        return None
    result, scales = merged
    typical = [np.median(np.abs(x)) for x in scales]
    known = all(
        x.factors[1] in constants or np.all(y == 1) for x, y in zip(pair, scales, strict=True)
    )
    if not known or (later.problem.image.dtype == "f16" and min(typical) < _LEAST_SCALE):
        return None
    main, added = (0, 1) if earlier.problem.conv.is_pointwise else (1, 0)
    finished = scalars.with_epilogue(pair[main], result, later.problem.result.layout, op)
    stored, plain = later.problem.result, Program(("f32",))
    addend = replace(
        pair[added].problem, result=replace(stored, part=None), extras=(), epilogue=plain
    )
    fused = replace(finished.problem, result=stored, addend=addend)

    def make() -> ConvOp:
        factors = [
            x for i in (main, added) for x in (pair[i].factors[0], _scaled(op, pair[i], scales[i]))
        ]
        return replace(later, problem=fused, tensors=(*factors, *finished.extras))

    return Proposal(fused, [x.problem for x in pair], make)


def _can_share_sums(x: Problem, y: Problem, read: Operand) -> bool:
    def outputs(problem: Problem, result: Operand) -> object:
        conv = problem.conv
        sides = [window.outputs for window in conv.windows]
        return conv.filters, sides, conv.letters(result.layout, "result"), problem.image.dtype

    return (
        outputs(x, x.result) == outputs(y, y.result) == outputs(x, read)
        and is_float(x.image.dtype)
        and all(
            z.conv.groups == 1 != z.conv.channels and not (z.prologue or z.addend) for z in (x, y)
        )
        and all(w.repeats == w.spacing == 1 for z in (x, y) for w in z.conv.windows)
        and (x.conv.is_pointwise or y.conv.is_pointwise)
    )


def _merged(result: Scalar, sums: list[Scalar]) -> tuple[Scalar, list[Table]] | None:
    """The result in terms of one sum, and what each filter is scaled by. No scale is above 1."""
    total, scales = Scalar(SUM, "f32"), list[list[Table]]()

    @cache
    def rebuilt(x: Scalar) -> Scalar:
        form = _linear(x)
        if form is None or len(form.scales) < 2:
            return replace(x, operands=tuple(map(rebuilt, x.operands))) if x.operands else x
        larger = np.maximum(*(np.abs(form.scales[each]) for each in sums))
        larger = np.where(larger == 0, 1, larger)
        scales.append([form.scales[each] / larger for each in sums])
        scaled = total if np.all(larger == 1) else _times(total, larger)
        return scalars.arithmetic("add", scaled, form.rest) if form.rest else scaled

    joined = rebuilt(result)
    if (
        len(scales) != 1
        or scalars.leaves(joined) & set(sums)
        or not np.isfinite(scales[0][0] + scales[0][1]).all()
    ):
        return None
    return joined, scales[0]


def _linear(x: Scalar) -> _Linear | None:
    if x.dtype != "f32":
        return None
    if x.op == SUM:
        return _Linear({x: np.ones((1, 1))})
    if all(leaf.op != SUM for leaf in scalars.leaves(x)):
        return _Linear({}, x)
    if x.op == "arith.extf" and x.operands[0].op == "arith.truncf":
        return _linear(x.operands[0].operands[0])
    if x.op == "arith.mulf":
        for factor, other in (x.operands, x.operands[::-1]):
            if (table := folding.known(factor)) is not None and (form := _linear(other)):
                scales = {each: scale * table for each, scale in form.scales.items()}
                return _Linear(scales, form.rest and _times(form.rest, table))
    if x.op == "arith.subf":
        return _linear(
            scalars.arithmetic("add", x.operands[0], _times(x.operands[1], -np.ones((1, 1))))
        )
    if x.op == "arith.addf" and (a := _linear(x.operands[0])) and (b := _linear(x.operands[1])):
        both = {each: a.scales.get(each, 0) + b.scales.get(each, 0) for each in a.scales | b.scales}
        return _Linear(both, _plus(a.rest, b.rest))  # type: ignore[arg-type]
    return None


def _times(x: Scalar, table: Table) -> Scalar:
    if (known := folding.known(x)) is not None:
        return Scalar(TABLE, "f32", table=known * table)
    return scalars.arithmetic("mul", x, Scalar(TABLE, "f32", table=table))


def _plus(x: Scalar | None, y: Scalar | None) -> Scalar | None:
    if x is None or y is None:
        return x or y
    a, b = folding.known(x), folding.known(y)
    return (
        scalars.arithmetic("add", x, y)
        if a is None or b is None
        else Scalar(TABLE, "f32", table=a + b)
    )


def _scaled(before: ir.Operation, kernel: ConvOp, scale: Table) -> ir.Value:
    """IREE evaluates it at compile time, or at load."""
    problem, weights = kernel.problem, kernel.factors[1]
    if np.all(scale == 1):
        return weights
    layout, dtype = problem.factors[1].layout, problem.factors[1].dtype
    table = scalars.constant(before, np.broadcast_to(scale, (1, problem.conv.filters))[0])  # type: ignore[type-var]
    loops = ", ".join(f"d{i}" for i in range(len(layout)))
    axis = next(i for i, letters in enumerate(layout) if "k" in letters)
    maps = ", ".join(f"affine_map<({loops}) -> ({x})>" for x in (loops, f"d{axis}", loops))
    kinds = ", ".join(['"parallel"'] * len(layout))
    widen, narrow = ("bitcast", "bitcast") if dtype == "f32" else ("extf", "truncf")
    text = f"""%e = tensor.empty() : {weights.type}
    %y = linalg.generic {{indexing_maps = [{maps}], iterator_types = [{kinds}]}}
        ins(%0, %1 : {weights.type}, {table.type}) outs(%e : {weights.type}) {{
      ^bb0(%w: {dtype}, %scale: f32, %unused: {dtype}):
        %wide = arith.{widen} %w : {dtype} to f32
        %product = arith.mulf %wide, %scale : f32
        %rounded = arith.{narrow} %product : f32 to {dtype}
        linalg.yield %rounded : {dtype}
    }} -> {weights.type}"""
    return edit.build(before, text, weights, table).result
