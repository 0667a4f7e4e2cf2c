"""Repairs 2-D grid sampling, which IREE gets wrong outside the image and halfway between pixels."""

import itertools
from functools import reduce

from iree.compiler import ir
from iree.compiler.dialects import arith, linalg, math

from ..diagnostics import CompileError
from . import Repair, tensors
from .extents import Dynamic, Extent, from_integer, index_value, shape_of
from .onnx_values import integer, text
from .torch_values import constant, from_builtin, is_tensor, to_builtin, type_of

# A pixel along one axis: its place, its weight, and whether it lies in the image.
type _Tap = tuple[Dynamic, ir.Value, ir.Value]


def _sample(op: ir.Operation, mode: str, padding: str, corners: bool) -> list[ir.Value] | None:
    operands = list(op.operands)[:2]
    planar = all(is_tensor(x) and len(type_of(x).shape) == 4 for x in operands)
    if not planar or type_of(operands[0]).is_integer:
        return None
    if mode not in ("linear", "nearest") or padding not in ("zeros", "border"):
        raise CompileError(
            op.location, f"{mode} grid sampling with {padding} padding is not supported"
        )
    image, grid = map(to_builtin, operands)
    (batch, channels, *sides), element = shape_of(image), tensors.element_type(image)
    wide = tensors.accumulator_type(element)

    def taps(coordinate: ir.Value, side: Extent) -> list[_Tap]:
        zero, half, one = (tensors.scalar(x, wide) for x in (0, 0.5, 1))
        i32 = ir.IntegerType.get_signless(32)
        last = tensors.convert(arith.index_cast(i32, index_value(side - 1)), wide)

        def clamped(x: ir.Value) -> ir.Value:
            return arith.minnumf(arith.maxnumf(x, zero), last)

        span = last if corners else arith.addf(last, one)
        x = arith.mulf(arith.addf(arith.mulf(tensors.convert(coordinate, wide), span), last), half)
        x = clamped(x) if padding == "border" else x
        if mode == "nearest":
            pixels = [(math.roundeven(x), one)]
        else:
            rest = arith.subf(x, low := math.floor(x))
            pixels = [(low, arith.subf(one, rest)), (arith.addf(low, one), rest)]
        found = []
        for place, weight in pixels:
            nearest = clamped(place)
            inside = arith.cmpf(arith.CmpFPredicate.OEQ, place, nearest)
            found.append((from_integer(arith.fptosi(i32, nearest)), weight, inside))
        return found

    def sample() -> ir.Value:
        n, c, *place = (Dynamic(linalg.IndexOp(i).result) for i in range(4))
        rows, columns = (taps(tensors.item(grid, n, *place, 1 - i), sides[i]) for i in (0, 1))
        terms = []
        for (y, a, has_row), (x, b, has_column) in itertools.product(rows, columns):
            term = arith.mulf(
                tensors.convert(tensors.item(image, n, c, y, x), wide), arith.mulf(a, b)
            )
            terms.append(
                arith.select(arith.andi(has_row, has_column), term, tensors.scalar(0, wide))
            )
        return tensors.convert(reduce(arith.addf, terms), element)

    shape = [batch, channels, *shape_of(grid)[1:3]]
    return [from_builtin(tensors.elementwise(shape, element, sample), op.result)]


def _repair_aten(op: ir.Operation) -> list[ir.Value] | None:
    mode, padding, corners = map(constant, list(op.operands)[2:])
    if not (isinstance(mode, int) and isinstance(padding, int)) or corners is None:
        return None
    modes, paddings = ("linear", "nearest", "cubic"), ("zeros", "border", "reflection")
    return _sample(op, modes[mode], paddings[padding], bool(corners))


def _repair_onnx(op: ir.Operation) -> list[ir.Value] | None:
    mode, padding = text(op, "mode", "linear").removeprefix("bi"), text(op, "padding_mode", "zeros")
    return _sample(op, mode, padding, bool(integer(op, "align_corners", 0)))


REPAIRS: dict[str, Repair] = {
    "torch.aten.grid_sampler": _repair_aten,
    "torch.aten.grid_sampler_2d": _repair_aten,
    "onnx.GridSample": _repair_onnx,
}
