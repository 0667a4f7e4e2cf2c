"""`convgemm-fuse`: moves the elementwise operations after a convolution into its epilogue."""

import heapq
from dataclasses import dataclass
from functools import cache

from iree.compiler import ir

from ..diagnostics import located
from ..model.conv import Layout
from ..model.target import Target
from ..model.types import BYTES
from ..options import Options
from . import conv_op, edit, folding, scalars, shapes
from .absorb import through_reshape
from .constants import Constants
from .conv_op import ConvOp
from .elementwise import Elementwise
from .scalars import SUM, Scalar
from .targets import read_target

_MOST_OPERATIONS = 64
# Vulkan promises few bindings. Each fused operation may bring a tensor of its own.
_MOST_TENSORS = 12
_WIDENINGS = ("arith.extf", "arith.extsi", "arith.extui")


@dataclass(frozen=True)
class _Chain:
    """A convolution and the operations that join it. Only the last is used from outside."""

    op: ir.Operation
    layouts: dict[ir.Value, Layout]  # of their results, in order


def fuse(module: ir.Operation, options: Options) -> None:
    convolutions = edit.operations(module, conv_op.NAME)
    if not convolutions:
        return
    target, constants = read_target(module), Constants(module)
    order = {op: i for i, op in enumerate(edit.operations(module, ""))}
    # From last to first: an operation that joins two convolutions must run in the later one.
    taken: set[ir.Value] = set()
    chains = []
    for op in reversed(convolutions):
        chains.append(_grow(op, order, taken, target))
        taken |= chains[-1].layouts.keys()
    for chain in chains:
        with located(chain.op):
            _rewrite(chain, taken, constants, target)
    edit.erase_unused([value for chain in chains for value in chain.layouts])


def _grow(
    op: ir.Operation, order: dict[ir.Operation, int], taken: set[ir.Value], target: Target
) -> _Chain:
    problem = ConvOp.read(op).problem
    conv = problem.conv

    def essential(layout: Layout) -> Layout:
        return tuple(conv.letters((axis,), "result") for axis in layout)

    layouts = {op.result: essential(problem.result.layout)}
    best, tensors = dict(layouts), len(problem.extras)
    waiting = [(order[user], user) for user in _readers(op.result, order)]
    heapq.heapify(waiting)
    while waiting and len(layouts) < _MOST_OPERATIONS:
        _, user = heapq.heappop(waiting)
        if (
            len(user.results) != 1
            or user.block != op.block
            or user.result in taken
            or user.result in layouts
        ):
            continue
        if elementwise := Elementwise.of(user):
            others = [x for x in elementwise.inputs if x not in layouts and edit.splat(x) is None]
            tensors += len(others)
            readable = tensors <= _MOST_TENSORS and all(_is_readable(x, target) for x in others)
            layout = _result_layout(elementwise, layouts) if readable else None
        elif user.operands[0] in layouts:
            source = layouts[user.operands[0]]
            layout = through_reshape(
                user, source, lambda x: conv.extent(x, "result"), forwards=True
            )
        else:
            continue
        if layout is None:
            continue
        layouts[user.result] = layout
        for reader in _readers(user.result, order):
            if (order[reader], reader) not in waiting:
                heapq.heappush(waiting, (order[reader], reader))
        escaping = [
            x
            for x in layouts
            if any(not r.results or r.results[0] not in layouts for r in _readers(x, order))
        ]
        # A mere reshape is free anyway, and would only tie the layout down.
        worthwhile = elementwise or conv.separates(layout, "result")
        if escaping == [user.result] and worthwhile and _is_storable(user.result, target):
            best = dict(layouts)
    return _Chain(op, best)


def _readers(value: ir.Value, order: dict[ir.Operation, int]) -> list[ir.Operation]:
    """The users that need more of a tensor than its shape. A body's use counts as its owner's."""
    readers = []
    for user in edit.users(value):
        while user not in order:
            user = user.parent
        if user.name != "tensor.dim" or edit.number(user.operands[1]) is None:
            readers.append(user)
    return list(dict.fromkeys(readers))


def _result_layout(elementwise: Elementwise, layouts: dict[ir.Value, Layout]) -> Layout | None:
    """Gives None unless each of the convolution's outputs makes exactly one of the results."""
    sizes, found = edit.shape(elementwise.op.result), set()
    for value, axes in elementwise.reads:
        if value in layouts:
            letters = dict(zip(axes, layouts[value], strict=True))
            if any(size != 1 and i not in letters for i, size in enumerate(sizes)):
                return None
            found.add(tuple(letters.get(i, "") for i in range(len(sizes))))
    return found.pop() if len(found) == 1 else None


def _is_readable(value: ir.Value, target: Target, depth: int = 4) -> bool:
    """A mask, which a kernel cannot load, will do if the kernel can compute it."""
    if edit.splat(value) is not None or _is_storable(value, target):
        return True
    source = Elementwise.of(edit.producer(value)) if depth else None
    return source is not None and all(_is_readable(x, target, depth - 1) for x in source.inputs)


def _is_storable(value: ir.Value, target: Target) -> bool:
    plain = not edit.is_tensor(value) or ir.RankedTensorType(value.type).encoding is None
    return plain and 8 * BYTES.get(edit.element_type(value), 0) in target.storage_bits


def _rewrite(chain: _Chain, taken: set[ir.Value], constants: Constants, target: Target) -> None:
    conv = ConvOp.read(chain.op)
    problem, (last, result_layout) = conv.problem, list(chain.layouts.items())[-1]
    anchor = edit.producer(last)
    assert anchor
    outputs = problem.conv.letters(result_layout, "result")
    budget = _MOST_OPERATIONS

    def joins(elementwise: Elementwise, layout: Layout) -> bool:
        """Whether to compute an operand in the epilogue rather than read it."""
        nonlocal budget
        value, inputs = elementwise.op.result, elementwise.inputs
        budget -= 1
        if not _is_storable(value, target):
            return True
        if value in taken or budget < 0 or not all(_is_readable(x, target) for x in inputs):
            return False
        if all(op.name in _WIDENINGS for op in elementwise.body):
            return True
        if len(problem.conv.letters(layout, "result")) < len(outputs) and value in constants:
            return False
        return len(edit.users(value)) == 1

    @cache
    def read(value: ir.Value, layout: Layout) -> Scalar:
        op = edit.producer(value)
        if value == chain.op.result:
            extras = zip(conv.tensors[2:], problem.extras, strict=True)
            known = [
                Scalar(SUM, problem.epilogue.inputs[0]),
                *(read(x, y.layout) for x, y in extras),
            ]
            for step in problem.epilogue.steps:
                operands = tuple(known[i] for i in step.operands)
                known.append(Scalar(step.op, step.dtype, operands, step.attributes))
            return known[problem.epilogue.result]
        if table := folding.per_channel(value, layout, problem.conv, constants):
            return table
        elementwise = Elementwise.of(op)
        if elementwise and (value in chain.layouts or joins(elementwise, layout)):
            return elementwise.evaluate(layout, read)
        if op and value in chain.layouts:
            return read(op.operands[0], chain.layouts[op.operands[0]])
        if op and edit.is_tensor(value) and value not in taken:
            source = through_reshape(op, layout, lambda x: problem.conv.extent(x, "result"))
            if source is not None:
                return read(op.operands[0], source)
        return scalars.read(value, layout)

    epilogue = folding.fold_affine(folding.rounded_once(read(last, result_layout)))
    fused = scalars.with_epilogue(conv, epilogue, result_layout, anchor)
    result = fused.create(anchor, chain.op.location)
    for value, layout in chain.layouts.items():
        for dim in (
            user for user in edit.users(value) if user.name == "tensor.dim" and value != last
        ):
            axis = layout[int(edit.number(dim.operands[1]) or 0)]
            dim.result.replace_all_uses_with(
                shapes.as_value(dim, conv.extent(dim, problem.conv.extent(axis, "result")))
            )
            dim.erase()
    taken.add(result)
    edit.replace(anchor, last, result)
