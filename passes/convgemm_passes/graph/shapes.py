"""Dynamic extents in the host program."""

from collections.abc import Sequence
from dataclasses import fields, replace

from iree.compiler import ir

from ..kernels.builder import Builder, join
from ..model.conv import Conv, Window
from ..model.size import Formula, Parameter, Size, evaluate
from . import edit

type Extent = int | ir.Value

# What a schedule is chosen for where an extent is dynamic.
_TYPICAL_BATCH, _TYPICAL_SIDE = 8, 48


class Parameters:
    """Numbers a convolution's dynamic extents."""

    def __init__(self, before: ir.Operation) -> None:
        self._before = before
        self.values: list[ir.Value] = []

    def size(self, value: Extent, typical: int = _TYPICAL_SIDE) -> Size:
        if isinstance(value, int):
            return value
        if value not in self.values:
            self.values.append(value)
        return Parameter(self.values.index(value), typical)

    def of_axis(self, tensor: ir.Value, axis: int) -> Size:
        return self.size(extent(self._before, tensor, axis))

    def settle(self, conv: Conv) -> Conv:
        """Makes a parameter of each formula in `conv`, and forgets those that it does not use."""
        old, self.values = self.values, []

        def settled[Described: (Conv, Window)](described: Described, typical: int) -> Described:
            sizes = {field.name: getattr(described, field.name) for field in fields(described)}
            dynamic = {k: v for k, v in sizes.items() if isinstance(v, Parameter | Formula)}
            changes = {
                k: self.size(compute(self._before, v, old), typical) for k, v in dynamic.items()
            }
            return replace(described, **changes)  # type: ignore[arg-type]

        windows = tuple(settled(window, _TYPICAL_SIDE) for window in conv.windows)
        conv = replace(settled(conv, _TYPICAL_BATCH), windows=windows)
        dims = [x for x in old if x not in self.values and edit.producer(x, "tensor.dim")]
        edit.erase_unused(dims)  # They would keep a pad alive.
        return conv


def numbered(tensor: ir.Value) -> list[Size]:
    """Its shape, with a parameter for each dynamic axis in turn."""
    shape = edit.shape(tensor)
    return [
        Parameter(shape[:i].count(None), _TYPICAL_SIDE if i else _TYPICAL_BATCH) if n is None else n
        for i, n in enumerate(shape)
    ]


def compute(before: ir.Operation, size: Size, parameters: Sequence[ir.Value]) -> Extent:
    if isinstance(size, int | Parameter):
        return size if isinstance(size, int) else parameters[size.index]
    b = Builder()
    result = evaluate(size, lambda x: b.argument("index", f"%{x.index}"))
    text = f"{b.text}\n%zero = arith.constant 0 : index\n%n = arith.addi {result}, %zero : index"
    return edit.build(before, text, *parameters).result


def as_value(before: ir.Operation, size: Extent) -> ir.Value:
    return (
        edit.build(before, f"%n = arith.constant {size} : index").result
        if isinstance(size, int)
        else size
    )


def extent(before: ir.Operation, tensor: ir.Value, axis: int) -> Extent:
    """An axis's length, found as far back as possible so that it keeps no tensor alive."""
    found = origin(tensor, axis)
    if not isinstance(found, tuple):
        return found
    text = f"%i = arith.constant {found[1]} : index\n%n = tensor.dim %0, %i : {found[0].type}"
    return edit.build(before, text, found[0]).result


def extents(before: ir.Operation, tensor: ir.Value) -> list[Extent]:
    return [extent(before, tensor, axis) for axis in range(len(edit.shape(tensor)))]


def origin(tensor: ir.Value, axis: int) -> Extent | tuple[ir.Value, int]:
    """A number, the index that gave an axis its length, or else the first axis known to have it."""
    shape, op = edit.shape(tensor), edit.producer(tensor)
    if (size := shape[axis]) is not None:
        return size
    dynamic = shape[:axis].count(None)
    if op is None:
        return tensor, axis
    match op.name:
        case "tensor.empty":
            return index_origin(op.operands[dynamic])
        case "hal.tensor.import" | "tensor.expand_shape":
            return index_origin(op.operands[1 + dynamic])
        case "tensor.insert_slice":
            return origin(op.operands[1], axis)
        case "tensor.extract_slice" if len(edit.shape(op.operands[0])) == len(shape):
            return index_origin(edit.mixed(op, "static_sizes", 2)[axis])
        case "tensor.pad" if not is_padded(op, axis):
            return origin(op.operands[0], axis)
        case name if name.startswith("linalg.") and len(op.results) == 1:
            return origin(list(op.operands)[-1], axis)
    return tensor, axis


def index_origin(size: Extent) -> Extent | tuple[ir.Value, int]:
    dim = None if isinstance(size, int) else edit.producer(size, "tensor.dim")
    axis = dim and edit.number(dim.operands[1])
    return size if dim is None or axis is None else origin(dim.operands[0], int(axis))


def spans(slicing: ir.Operation, axis: int) -> bool:
    """Whether a slice that is extracted or inserted is known to be as long as an axis."""
    inserts = slicing.name == "tensor.insert_slice"
    size = edit.mixed(slicing, "static_sizes", 2 + inserts)[axis]
    return len({index_origin(size), origin(slicing.operands[int(inserts)], axis)}) == 1


def keeps_strides(slicing: ir.Operation, axis: int) -> bool:
    """Whether a slice from an axis's start spans it, or may be cut short because it is first."""
    return spans(slicing, axis) or (axis == 0 and edit.shape(slicing.result)[0] is None)


def is_padded(pad: ir.Operation, axis: int) -> bool:
    amounts = edit.mixed(pad, "static_low", 1)[axis], edit.mixed(pad, "static_high", 2)[axis]
    return any(not isinstance(amount, int) or amount for amount in amounts)


def empty(before: ir.Operation, sizes: Sequence[Extent], dtype: str) -> ir.Value:
    dynamic = [size for size in sizes if not isinstance(size, int)]
    names = join(f"%{i}" for i in range(len(dynamic)))
    text = f"%e = tensor.empty({names}) : {edit.tensor_type(sizes, dtype)}"
    return edit.build(before, text, *dynamic).result


def allocate(before: ir.Operation, sizes: Sequence[Extent], dtype: str) -> ir.Value:
    """Unlike an empty tensor, it has memory of its own."""
    dynamic: list[ir.Value] = []
    result = with_dims(edit.tensor_type(sizes, dtype), sizes, dynamic)
    return edit.build(before, f"%y = flow.tensor.alloca : {result}", *dynamic).result


def with_dims(tensor: object, sizes: Sequence[Extent], operands: list[ir.Value]) -> str:
    """A type as the flow dialect writes it. Its dynamic extents join `operands`."""
    dynamic = [size for size in sizes if not isinstance(size, int)]
    names = join(f"%{len(operands) + i}" for i in range(len(dynamic)))
    operands += dynamic
    return f"{tensor}{{{names}}}" if dynamic else str(tensor)


def opaque(before: ir.Operation, tensor: ir.Value) -> ir.Value:
    """The tensor, with all but its shape hidden from IREE."""
    operands, sizes = [tensor], extents(before, tensor)
    text = f"%b = util.optimization_barrier %0 : {tensor.type}"
    if None in edit.shape(tensor):
        text += f"\n%t = flow.tensor.tie_shape %b : {with_dims(tensor.type, sizes, operands)}"
    return edit.build(before, text, *operands).result
