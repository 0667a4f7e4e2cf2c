"""Reading and changing a module's IR."""

import functools
from collections.abc import Container, Iterable

from iree.compiler import ir

DYNAMIC = -(1 << 63)


def operations(module: ir.Operation, prefix: str) -> list[ir.Operation]:
    """The host program's operations whose names start with `prefix`, in order."""
    found = []

    def visit(op: ir.Operation) -> ir.WalkResult:
        if op.name.startswith(prefix):
            found.append(op.operation)
        skip = op.name.startswith(("linalg.", "hal.executable", "flow.", "stream.", "convgemm."))
        return ir.WalkResult.SKIP if skip else ir.WalkResult.ADVANCE

    module.walk(visit, ir.WalkOrder.PRE_ORDER)
    return found


def producer(value: ir.Value, *names: str) -> ir.Operation | None:
    """The operation that defines a value, if there is one and it has one of `names` (if given)."""
    owner = value.owner
    if isinstance(owner, ir.Block):
        return None
    return owner.operation if not names or owner.operation.name in names else None


def users(value: ir.Value) -> list[ir.Operation]:
    return list(dict.fromkeys(use.owner.operation for use in value.uses))


def _compare_places(x: ir.Operation, y: ir.Operation) -> int:
    return -1 if x.is_before_in_block(y) else 1


# A key that sorts the operations of one block.
program_order = functools.cmp_to_key(_compare_places)


def is_tensor(value: ir.Value) -> bool:
    return isinstance(value.type, ir.RankedTensorType)


def shape(value: ir.Value) -> list[int | None]:
    return [None if n == DYNAMIC else n for n in ir.RankedTensorType(value.type).shape]


def element_type(value: ir.Value) -> str:
    return str(ir.RankedTensorType(value.type).element_type if is_tensor(value) else value.type)


def tensor_type(sizes: Iterable[object], dtype: str) -> str:
    return f"tensor<{''.join(f'{n}x' if isinstance(n, int) else '?x' for n in sizes)}{dtype}>"


def splat(value: ir.Value) -> ir.Attribute | None:
    """The constant that a scalar is, or that every element of a tensor is."""
    if filling := producer(value, "linalg.fill"):
        same = str(filling.operands[0].type) == element_type(value)
        return splat(filling.operands[0]) if same else None
    if constant := producer(value, "arith.constant"):
        attribute = constant.attributes["value"]
        if isinstance(attribute, ir.DenseElementsAttr):
            return attribute.get_splat_value() if attribute.is_splat else None
        return None if is_tensor(value) else attribute
    return None


def number(value: ir.Value) -> float | None:
    attribute = splat(value)
    return attribute.value if isinstance(attribute, ir.IntegerAttr | ir.FloatAttr) else None


def loop_of(index: ir.Value) -> int | None:
    """The loop whose counter `index` is."""
    counter = producer(index, "linalg.index")
    return counter and ir.IntegerAttr(counter.attributes["dim"]).value


def mixed(op: ir.Operation, name: str, segment: int) -> list[int | ir.Value]:
    """A list of indices that is stored partly in an attribute, partly in a segment of operands."""
    counts = list(ir.DenseI32ArrayAttr(op.attributes["operandSegmentSizes"]))
    dynamic = iter(list(op.operands)[sum(counts[:segment]) :])
    static = ir.DenseI64ArrayAttr(op.attributes[name])
    return [_folded(next(dynamic)) if n == DYNAMIC else n for n in static]


def reassociation(op: ir.Operation) -> list[list[int]]:
    groups = ir.ArrayAttr(op.attributes["reassociation"])
    return [[ir.IntegerAttr(i).value for i in ir.ArrayAttr(group)] for group in groups]


def build(before: ir.Operation, text: str, *operands: ir.Value) -> ir.Operation:
    """Inserts the operations in `text`, in which `%0`, `%1`, ... are `operands`. Gives the last."""
    arguments = ", ".join(f"%{i}: {value.type}" for i, value in enumerate(operands))
    holder = ir.Operation.parse(f"func.func @holder({arguments}) {{\n{text}\nreturn\n}}").operation
    block = holder.regions[0].blocks[0]
    for argument, value in zip(block.arguments, operands, strict=True):
        argument.replace_all_uses_with(value)
    ops = [op.operation for op in block][:-1]
    for op in ops:
        relocate(op, before.location)
        op.move_before(before)
    holder.erase()
    return ops[-1]


def relocate(op: ir.Operation, location: ir.Location) -> None:
    def visit(inner: ir.Operation) -> ir.WalkResult:
        inner.location = location
        return ir.WalkResult.ADVANCE

    op.walk(visit)


def fill(before: ir.Operation, tensor: ir.Value, scalar: ir.Value) -> ir.Value:
    text = f"%t = linalg.fill ins(%0 : {scalar.type}) outs(%1 : {tensor.type}) -> {tensor.type}"
    return build(before, text, scalar, tensor).result


def replace(before: ir.Operation, old: ir.Value, new: ir.Value) -> None:
    """Gives `old`'s users `new`, cast if it differs in which extents are static."""
    if new.type != old.type:
        new = build(before, f"%c = tensor.cast %0 : {new.type} to {old.type}", new).result
    old.replace_all_uses_with(new)


def erase_unused(values: Iterable[ir.Value]) -> None:
    """Erases the values' producers if they are pure and unused, then those of their operands."""
    waiting = dict.fromkeys(op for value in values if (op := producer(value)))
    while waiting:
        op, _ = waiting.popitem()
        is_pure = op.name.startswith(PURE) and op.results
        if is_pure and not any(any(True for _ in result.uses) for result in op.results):
            waiting |= dict.fromkeys(p for value in inputs(op) if (p := producer(value)))
            op.erase()


def hoist(values: Iterable[ir.Value], before: ir.Operation, constants: Container[ir.Value]) -> bool:
    """Moves what makes the values ahead of an operation, if none of it needs that operation."""
    late: set[ir.Operation] = set()
    waiting = list(values)
    while waiting:
        op = producer(waiting.pop())
        if op is None or op in late or op.block != before.block or op.is_before_in_block(before):
            continue
        if op == before or not (op.name.startswith(PURE) or op.results[0] in constants):
            return False
        late.add(op)
        waiting += inputs(op)
    for op in sorted(late, key=program_order):
        op.move_before(before)
    return True


PURE = ("arith.", "math.", "tensor.", "linalg.", "affine.", "convgemm.", "iree_linalg_ext.")


def inputs(op: ir.Operation) -> list[ir.Value]:
    """Its operands, and the values that its regions take from outside."""
    values = list(op.operands)
    for block in (block for region in op.regions for block in region):
        inner = [x.operation for x in block]
        local = {*block.arguments, *(result for x in inner for result in x.results)}
        values += [value for x in inner for value in inputs(x) if value not in local]
    return values


def _folded(index: ir.Value) -> int | ir.Value:
    known = number(index)
    return index if known is None else int(known)
