"""Builds the tensor and linalg ops that the repairs are made of."""

from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise
from math import prod

from iree.compiler import ir
from iree.compiler.dialects import arith, linalg, tensor

from .extents import Dynamic, Extent, dynamic_part, index_value, shape_of, static_part

# A value, and its index along each of its axes in terms of a generic's loops.
type Access = tuple[ir.Value, Sequence[ir.AffineExpr]]


def element_type(value: ir.Value) -> ir.Type:
    return ir.RankedTensorType(value.type).element_type


def is_numeric(value: ir.Value) -> bool:
    """Whether `value` is a ranked tensor of floats or of integers other than booleans."""
    if not isinstance(value.type, ir.RankedTensorType):
        return False
    element = element_type(value)
    return isinstance(element, ir.FloatType | ir.IntegerType) and element.width > 1


def tensor_type(shape: Sequence[Extent], element: ir.Type) -> ir.Type:
    return ir.RankedTensorType.get(static_part(shape), element)


def scalar(number: float, type_: ir.Type) -> ir.Value:
    return arith.constant(type_, float(number) if isinstance(type_, ir.FloatType) else int(number))


def convert(value: ir.Value, to: ir.Type) -> ir.Value:
    """Converts a scalar. Integers are signed."""
    if value.type == to:
        return value
    widens = to.width > value.type.width
    if isinstance(value.type, ir.FloatType):
        return arith.extf(to, value) if widens else arith.truncf(to, value)
    if isinstance(to, ir.FloatType):
        return arith.sitofp(to, value)
    return arith.extsi(to, value) if widens else arith.trunci(to, value)


def accumulator_type(element: ir.Type) -> ir.Type:
    if element.width >= 32:
        return element
    return ir.Type.parse("f32" if isinstance(element, ir.FloatType) else "i32")


def add(total: ir.Value, term: ir.Value) -> ir.Value:
    """Adds scalars in the type of `total`."""
    build = arith.addf if isinstance(total.type, ir.FloatType) else arith.addi
    return build(total, convert(term, total.type))


def item(value: ir.Value, *position: Extent) -> ir.Value:
    """The element at `position`, or else the first."""
    indices = position or [0] * ir.RankedTensorType(value.type).rank
    return tensor.extract(value, [index_value(index) for index in indices])


def cast(value: ir.Value, to: ir.Type) -> ir.Value:
    return value if value.type == to else tensor.cast(to, value)


def empty(shape: Sequence[Extent], element: ir.Type) -> ir.Value:
    return tensor.empty([e if isinstance(e, int) else e.value for e in shape], element)


def filled(shape: Sequence[Extent], value: ir.Value) -> ir.Value:
    return linalg.fill(value, outs=[empty(shape, value.type)])


def loops(count: int) -> list[ir.AffineExpr]:
    return [ir.AffineDimExpr.get(position) for position in range(count)]


def generic(
    inputs: Sequence[Access], init: Access, body: Callable[..., ir.Value], reductions: int = 0
) -> ir.Value:
    """One parallel loop for each axis of `init`, then `reductions` more."""
    kinds = ["parallel"] * len(init[1]) + ["reduction"] * reductions
    values = [value for value, _ in (*inputs, init)]
    maps = [ir.AffineMap.get(len(kinds), 0, list(indices)) for _, indices in (*inputs, init)]
    op = linalg.GenericOp(
        [init[0].type],
        values[:-1],
        values[-1:],
        ir.ArrayAttr.get([ir.AffineMapAttr.get(each) for each in maps]),
        kinds,
    )
    scalars = [element_type(v) if isinstance(v.type, ir.ShapedType) else v.type for v in values]
    block = op.regions[0].blocks.append(*scalars)
    with ir.InsertionPoint(block):
        linalg.YieldOp([body(*block.arguments)])
    return op.result


def whole(value: ir.Value) -> Access:
    return value, loops(ir.RankedTensorType(value.type).rank)


def along(value: ir.Value, axis: int) -> Access:
    """Reads a vector along `axis`, or a tensor's only element everywhere."""
    zero = ir.AffineConstantExpr.get(0)
    sizes = ir.RankedTensorType(value.type).shape
    return value, [zero if size == 1 else ir.AffineDimExpr.get(axis) for size in sizes]


def elementwise(
    shape: Sequence[Extent], element: ir.Type, body: Callable[..., ir.Value], *inputs: Access
) -> ir.Value:
    return generic(inputs, whole(empty(shape, element)), lambda *args: body(*args[:-1]))


def converted(value: ir.Value, to: ir.Type) -> ir.Value:
    if element_type(value) == to:
        return value
    return elementwise(shape_of(value), to, lambda x: convert(x, to), whole(value))


def sums(inputs: Sequence[Access], shape: Sequence[Extent], reductions: int) -> ir.Value:
    """Of the first input, over the loops that follow those of `shape`. They are wide."""
    zeros = whole(filled(shape, scalar(0, accumulator_type(element_type(inputs[0][0])))))
    return generic(inputs, zeros, lambda x, *rest: add(rest[-1], x), reductions)


def means(inputs: Sequence[Access], shape: Sequence[Extent], taps: Sequence[Extent]) -> ir.Value:
    """Those sums, over the number of their terms."""
    totals = sums(inputs, shape, len(taps))
    wide = element_type(totals)
    count = arith.index_cast(ir.IntegerType.get_signless(32), index_value(prod(taps)))
    divisor = convert(count, wide)
    return elementwise(shape, wide, lambda total: arith.divf(total, divisor), whole(totals))


def gather(
    source: ir.Value, shape: Sequence[Extent], origin: Callable[[int, Dynamic], Extent]
) -> ir.Value:
    """Along each axis, position i of the result is position `origin(axis, i)` of `source`."""

    def read() -> ir.Value:
        return item(
            source, *(origin(a, Dynamic(linalg.IndexOp(a).result)) for a in range(len(shape)))
        )

    return elementwise(shape, element_type(source), read)


def pad(
    source: ir.Value, low: Sequence[Extent], high: Sequence[Extent], fill: ir.Value
) -> ir.Value:
    if all(amount == 0 for amount in (*low, *high)):
        return source
    shape = [size + a + b for size, a, b in zip(shape_of(source), low, high, strict=True)]
    result = tensor_type(shape, fill.type)
    op = tensor.PadOp(result, source, *_mixed(low, high))
    with ir.InsertionPoint(op.region.blocks.append(*[ir.IndexType.get()] * len(shape))):
        tensor.YieldOp(fill)
    return op.result


def scatter(
    source: ir.Value, into: ir.Value, offsets: Sequence[Extent], strides: Sequence[int]
) -> ir.Value:
    return tensor.insert_slice(source, into, *_mixed(offsets, shape_of(source), strides))


def crop(source: ir.Value, low: Sequence[Extent], high: Sequence[Extent]) -> ir.Value:
    if all(amount == 0 for amount in (*low, *high)):
        return source
    shape = [size - a - b for size, a, b in zip(shape_of(source), low, high, strict=True)]
    result = tensor_type(shape, element_type(source))
    return tensor.extract_slice(result, source, *_mixed(low, shape, [1] * len(shape)))


def expand(source: ir.Value, parts: Sequence[Sequence[Extent]]) -> ir.Value:
    """Splits each axis into axes with the sizes in its entry of `parts`."""
    shape = [size for part in parts for size in part]
    if len(shape) == len(parts):
        return source
    result = tensor_type(shape, element_type(source))
    return tensor.expand_shape(result, source, _reassociation(parts), *_mixed(shape))


def collapse(source: ir.Value, parts: Sequence[Sequence[Extent]], to: ir.Type) -> ir.Value:
    """Undoes `expand`."""
    return source if source.type == to else tensor.collapse_shape(to, source, _reassociation(parts))


def _reassociation(parts: Sequence[Sequence[Extent]]) -> ir.ArrayAttr:
    bounds = pairwise(accumulate(map(len, parts), initial=0))
    return ir.Attribute.parse(str([list(range(*pair)) for pair in bounds]))


def _mixed(*lists: Sequence[Extent]) -> list[Sequence[ir.Value] | Sequence[int]]:
    """Lists of extents as the tensor dialect's builders take them."""
    return [*map(dynamic_part, lists), *map(static_part, lists)]
