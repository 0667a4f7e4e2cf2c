"""Carries a channels-last layout through the operations between two convolutions.

A value's twin is the same tensor with its channel axis moved last. An operation that reads a
value with a twin is rebuilt on the twin, and its old result becomes a transpose of the new one.
Transposes that nothing reads in the end are erased.
"""

from collections.abc import Sequence

from iree.compiler import ir

from . import edit, shapes
from .structured import Structured

Permutation = Sequence[int]

_POOLS = {
    f"linalg.pooling_{old}_{kind}": f"linalg.pooling_{new}_{kind}"
    for old, new in (("ncw", "nwc"), ("nchw", "nhwc"))
    for kind in ("max", "sum")
}
# Operations whose attributes list a number for each axis.
_PER_AXIS = {
    "tensor.pad": ("static_low", "static_high"),
    "tensor.extract_slice": ("static_offsets", "static_sizes", "static_strides"),
    "tensor.insert_slice": ("static_offsets", "static_sizes", "static_strides"),
    "tensor.concat": (),
}


class Twins:
    def __init__(self) -> None:
        self._twins: dict[ir.Value, tuple[ir.Value, Permutation]] = {}
        self._copies: dict[tuple[ir.Value, ir.Block, tuple[int, ...]], ir.Value] = {}
        self._retired: list[ir.Value] = []

    def __contains__(self, value: ir.Value) -> bool:
        return value in self._twins

    def moved_axis(self, value: ir.Value) -> int | None:
        """The axis that comes last in a value's twin."""
        return self._twins[value][1][-1] if value in self._twins else None

    def transposed(self, before: ir.Operation, value: ir.Value, order: Permutation) -> ir.Value:
        """The value with axis `order[i]` as its `i`th."""
        if list(order) == sorted(order):
            return value
        if value in self._twins and list(self._twins[value][1]) == list(order):
            return self._twins[value][0]
        key = (value, before.block, tuple(order))
        if key not in self._copies:
            self._copies[key] = _transpose(before, value, order)
        return self._copies[key]

    def replace(
        self, op: ir.Operation, results: Sequence[ir.Value], orders: Sequence[Permutation]
    ) -> None:
        """Retires an operation in favour of `results`, which are its own with permuted axes."""
        for old, new, order in zip(op.results, results, orders, strict=True):
            if list(order) != sorted(order):
                back = _transpose(op, new, [list(order).index(i) for i in range(len(order))])
                self._twins[back] = new, order
                new = back
            old.replace_all_uses_with(new)
            self._retired += [old, new]

    def clean_up(self) -> None:
        edit.erase_unused(self._retired)

    def carry_through(self, op: ir.Operation) -> None:
        if not op.results or not any(value in self._twins for value in edit.inputs(op)):
            return
        if op.name == "tensor.dim" and (axis := edit.number(op.operands[1])) is not None:
            twin, order = self._twins[op.operands[0]]
            size = shapes.extent(op, twin, list(order).index(int(axis)))
            if not isinstance(size, int):
                self.replace(op, [size], [()])
        elif (
            op.name in _PER_AXIS
            or op.name in _POOLS
            or (_is_arithmetic(op) and len(op.results) == 1)
        ):
            self._permute_all(op)
        elif view := Structured.of(op):
            self._permute_loops(view)

    def _permute_all(self, op: ir.Operation) -> None:
        """For an operation whose tensors all have the same axes."""
        order = next((self._twins[x][1] for x in op.operands if x in self._twins), None)
        tensors = [x for x in op.operands if edit.is_tensor(x)]
        if op.name in _POOLS:
            tensors.pop(1)  # the window
        bodies = [block for region in op.regions for block in region]
        if (
            order is None
            or any(len(edit.shape(x)) != len(order) for x in (*tensors, op.result))
            or (op.name in _POOLS and order[-1] != 1)
            or (op.name == "tensor.pad" and any(edit.users(x) for x in bodies[0].arguments))
        ):
            return
        operands = [self.transposed(op, x, order) if x in tensors else x for x in op.operands]
        attributes = {name: op.attributes[name] for name in op.attributes}
        attributes.pop("linalg.memoized_indexing_maps", None)
        at = len(tensors)
        for name in _PER_AXIS.get(op.name, ()):
            numbers = list(ir.DenseI64ArrayAttr(attributes[name]))
            attributes[name] = ir.DenseI64ArrayAttr.get([numbers[i] for i in order])
            dynamic = [i for i, number in enumerate(numbers) if number == edit.DYNAMIC]
            values = dict(zip(dynamic, operands[at:], strict=False))
            operands[at : at + len(dynamic)] = [values[i] for i in order if i in values]
            at += len(dynamic)
        if op.name == "tensor.concat":
            axis = list(order).index(ir.IntegerAttr(attributes["dim"]).value)
            attributes["dim"] = _index(axis)
        self._rebuild(op, _POOLS.get(op.name, op.name), operands, attributes, [order])

    def _permute_loops(self, view: Structured) -> None:
        """Rebuilds a linalg operation as a generic whose results have the channel loop last."""
        op, count = view.op, len(view.op.results)
        if len(view.body.arguments) != len(op.operands):
            return
        operands, maps = list(op.operands), [list(m.results) for m in view.affine_maps]
        channels = [self._channel_loop(view, i) for i in range(len(operands))]
        channels += [self._read_twin(x.operation) for x in list(view.body)]
        channel = next((loop for loop in channels if loop is not None), None)
        orders = []
        for i, value in enumerate(operands):
            order: Permutation = (
                self._twins[value][1] if value in self._twins else range(len(maps[i]))
            )
            if i >= len(operands) - count:
                # IREE fails on a transpose of one of several results.
                last = {channel: 1} if count == 1 else ()
                order = sorted(range(len(maps[i])), key=lambda axis: view.maps[i][axis] == last)
                orders.append(order)
            operands[i], maps[i] = self.transposed(op, value, order), [maps[i][j] for j in order]

        # Parallel loops go in the order of the first result.
        first = [loop for axis in orders[0] for loop in view.maps[-count][axis] or ()]
        loops = list(dict.fromkeys([*first, *range(view.loops)]))
        parallel = {loop for terms in view.maps[-count] for loop in terms or ()}
        kinds = [
            f"#linalg.iterator_type<{'parallel' if x in parallel else 'reduction'}>"
            for x in range(view.loops)
        ]
        if "iterator_types" in op.attributes:
            kinds = [str(kind) for kind in ir.ArrayAttr(op.attributes["iterator_types"])]
        renaming = ir.AffineMap.get(
            view.loops, 0, [ir.AffineDimExpr.get(loops.index(x)) for x in range(view.loops)]
        )
        for index in (x for x in view.body if x.operation.name == "linalg.index"):
            index.attributes["dim"] = _index(
                loops.index(ir.IntegerAttr(index.attributes["dim"]).value)
            )
        renamed = [ir.AffineMap.get(view.loops, 0, [x.compose(renaming) for x in m]) for m in maps]
        attributes = {
            "indexing_maps": ir.ArrayAttr.get([ir.AffineMapAttr.get(m) for m in renamed]),
            "iterator_types": ir.Attribute.parse(f"[{', '.join(kinds[x] for x in loops)}]"),
            "operandSegmentSizes": ir.DenseI32ArrayAttr.get([len(operands) - count, count]),
        }
        self._rebuild(op, "linalg.generic", operands, attributes, orders)

    def _channel_loop(self, view: Structured, operand: int) -> int | None:
        axis = self.moved_axis(view.op.operands[operand])
        terms = None if axis is None else view.maps[operand][axis]
        return next(iter(terms)) if terms else None

    def _read_twin(self, op: ir.Operation) -> int | None:
        """Makes a `tensor.extract` read the twin. Gives the loop that runs along its channels."""
        if op.name != "tensor.extract" or op.operands[0] not in self._twins:
            return None
        tensor, *indices = op.operands
        twin, order = self._twins[tensor]
        for i, value in enumerate([twin, *(indices[axis] for axis in order)]):
            op.operands[i] = value
        return edit.loop_of(indices[order[-1]])

    def _rebuild(
        self,
        op: ir.Operation,
        name: str,
        operands: list[ir.Value],
        attributes: dict[str, ir.Attribute],
        orders: Sequence[Permutation],
    ) -> None:
        types = [
            ir.Type.parse(edit.tensor_type([edit.shape(x)[i] for i in order], edit.element_type(x)))
            for x, order in zip(op.results, orders, strict=True)
        ]
        new = ir.Operation.create(
            name,
            types,
            operands,
            attributes,
            regions=len(op.regions),
            loc=op.location,
            ip=ir.InsertionPoint(op),
        ).operation
        for old_region, region in zip(op.regions, new.regions, strict=True):
            old_region.blocks[0].append_to(region)
        self.replace(op, list(new.results), orders)


def _transpose(before: ir.Operation, value: ir.Value, order: Permutation) -> ir.Value:
    sizes = [shapes.extent(before, value, axis) for axis in order]
    result = shapes.empty(before, sizes, edit.element_type(value))
    if edit.producer(value, "tensor.empty"):
        return result
    if fill := edit.producer(value, "linalg.fill"):
        return edit.fill(before, result, fill.operands[0])
    operands = f"ins(%0 : {value.type}) outs(%1 : {result.type})"
    text = f"%t = linalg.transpose {operands} permutation = {list(order)}"
    return edit.build(before, text, value, result).result


def _is_arithmetic(op: ir.Operation) -> bool:
    return bool(op.name.startswith(("arith.", "math.")))


def _index(number: int) -> ir.Attribute:
    return ir.IntegerAttr.get(ir.IntegerType.get_signless(64), number)
