"""Converts the resizes of PyTorch and ONNX that IREE fails on."""

from collections.abc import Sequence
from functools import partial, reduce

from iree.compiler import ir
from iree.compiler.dialects import arith, linalg, math

from . import Repair, tensors
from .extents import Dynamic, Extent, from_integer, index_value, shape_of
from .onnx_values import attribute, constant_numbers, integer, optional_input, text
from .torch_values import (
    constant,
    elements,
    from_builtin,
    is_none,
    is_tensor,
    number,
    to_builtin,
    to_extent,
    type_of,
)
from .widening import widen

_BLENDING = ("linear", "cubic")
_CUBIC = -0.75  # the slope of its kernel at 1


def _repair_aten(mode: str, op: ir.Operation) -> list[ir.Value] | None:
    """The operands are the image, the sizes, whether corners align, and the factors."""
    source, listed, *rest = op.operands
    blends = mode in _BLENDING
    corners = constant(rest.pop(0)) if blends else False
    if not is_tensor(source) or corners is None or (blends and type_of(source).is_integer):
        return None
    rank = len(type_of(source).shape) - 2
    given = elements(rest[0]) or (rest if len(rest) == rank else rest * rank)
    factors = list(map(number, given))
    if any(x is None and not is_none(y) for x, y in zip(factors, given, strict=True)):
        return None
    sizes, outputs = elements(listed), list[Extent]()
    for axis, size in enumerate(type_of(op.result).shape[2:]):
        times, over = (factors[axis] or 1).as_integer_ratio()
        if size or sizes:
            outputs.append(size or to_extent(list(sizes or ())[axis]))
        elif over <= 1024:  # PyTorch rounds the product by any other factor.
            outputs.append(shape_of(to_builtin(source))[2 + axis] * times // over)
        else:
            return None
        if size and size == type_of(source).shape[2 + axis] and mode != "cubic":
            factors[axis] = None  # PyTorch then copies, whatever the factor.
    return _resize(op, mode, bool(corners), outputs, factors)


def _repair_onnx(op: ir.Operation) -> list[ir.Value] | None:
    """IREE interpolates only in two axes, and not in 16-bit floats."""
    if (mode := text(op, "mode", "nearest")) == "nearest":
        return None
    if mode != "linear" or not all(map(is_tensor, (op.operands[0], op.result))):
        return widen(op)
    before, after = type_of(op.operands[0]), type_of(op.result)
    how = text(op, "coordinate_transformation_mode", "half_pixel")
    outputs = [x for x in after.shape[2:] if x and (x > 1 or how != "pytorch_half_pixel")]
    scales = None if optional_input(op, 3) else optional_input(op, 2)
    factors = constant_numbers(scales) if scales else [1, 1]
    plain = not any(attribute(op, x) is not None for x in ("axes", "keep_aspect_ratio_policy"))
    if (
        len(outputs) != len(before.shape) - 2
        or len(outputs) not in (1, 3)
        or how not in ("half_pixel", "pytorch_half_pixel", "align_corners")
        or before.shape[:2] != after.shape[:2]
        or before.is_integer
        or integer(op, "antialias", 0)
        or not (plain and factors and factors[:2] == [1, 1])
    ):
        return widen(op)
    return _resize(op, mode, how == "align_corners", outputs, factors[2:] or [None] * len(outputs))


def _resize(
    op: ir.Operation,
    mode: str,
    corners: bool,
    outputs: Sequence[Extent],
    factors: Sequence[float | None],
) -> list[ir.Value]:
    image, rank, blends = to_builtin(op.operands[0]), len(outputs), mode in _BLENDING
    (batch, channels, *sides), element = shape_of(image), tensors.element_type(image)
    wide = tensors.accumulator_type(element) if blends else ir.F32Type.get()

    def resized() -> ir.Value:
        n, c, *place = (Dynamic(linalg.IndexOp(i).result) for i in range(rank + 2))
        axes = zip(place, sides, outputs, factors, strict=True)
        taps = [_taps(mode, corners, wide, *axis) for axis in axes]

        def blended(*at: Extent) -> ir.Value:
            if len(at) == rank:
                value = tensors.item(image, n, c, *at)
                return tensors.convert(value, wide) if blends else value
            terms = ((blended(*at, x), weight) for x, weight in taps[len(at)])
            return reduce(arith.addf, (arith.mulf(x, y) if y else x for x, y in terms))

        return tensors.convert(blended(), element)

    result = tensors.elementwise([batch, channels, *outputs], element, resized)
    return [from_builtin(result, op.result)]


def _taps(
    mode: str,
    corners: bool,
    wide: ir.Type,
    output: Dynamic,
    side: Extent,
    outputs: Extent,
    factor: float | None,
) -> list[tuple[Dynamic, ir.Value | None]]:
    """The pixels that an output blends along one axis, and their weights."""
    if side == outputs and (corners or factor in (None, 1)):
        return [(output, None)]
    i32, real = ir.IntegerType.get_signless(32), partial(tensors.scalar, type_=wide)

    def measured(x: Extent) -> ir.Value:
        return tensors.convert(arith.index_cast(i32, index_value(x)), wide)

    def pixel(x: ir.Value) -> Dynamic:
        inside = arith.minimumf(arith.maximumf(x, real(0)), measured(side - 1))
        return from_integer(arith.fptosi(i32, inside))

    x, half = measured(output), real(0.5)
    if corners:
        steps = arith.maximumf(measured(outputs - 1), real(1))
        x = arith.mulf(x, arith.divf(measured(side - 1), steps))
    else:
        scale = real(1 / factor) if factor else arith.divf(measured(side), measured(outputs))
        x = arith.mulf(x if mode == "nearest" else arith.addf(x, half), scale)
        if mode.startswith("nearest"):
            return [(pixel(x), None)]
        x = arith.subf(x, half)
    x = arith.maximumf(x, real(0)) if mode == "linear" else x
    rest = arith.subf(x, low := math.floor(x))

    def weight(tap: int) -> ir.Value:
        """A polynomial in the tap's distance."""
        distance = arith.subf(rest, real(tap)) if tap < 1 else arith.subf(real(tap), rest)
        near, far = (_CUBIC + 2, -_CUBIC - 3, 0, 1), [_CUBIC * x for x in (1, -5, 8, -4)]
        terms = (-1, 1) if mode == "linear" else near if tap in (0, 1) else far
        return reduce(lambda y, term: arith.addf(arith.mulf(y, distance), term), map(real, terms))

    taps = range(2) if mode == "linear" else range(-1, 3)
    return [(pixel(arith.addf(low, real(tap))), weight(tap)) for tap in taps]


_MODES = {
    "upsample_nearest3d": "nearest",
    **{f"_upsample_nearest_exact{rank}d": "nearest-exact" for rank in (1, 2, 3)},
    **dict.fromkeys(("upsample_linear1d", "upsample_bilinear2d", "upsample_trilinear3d"), "linear"),
    "upsample_bicubic2d": "cubic",
}
REPAIRS: dict[str, Repair] = {
    **{
        f"torch.aten.{name}{form}": partial(_repair_aten, mode)
        for name, mode in _MODES.items()
        for form in ("", ".vec")
    },
    "onnx.Resize": _repair_onnx,
}
