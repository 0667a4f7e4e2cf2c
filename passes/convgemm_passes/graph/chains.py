"""Finds the operations that can run in the kernel that makes a tensor, or that reads its rows."""

import heapq
from dataclasses import dataclass

from iree.compiler import ir

from ..model.conv import Conv, Layout
from ..model.target import Target
from ..model.types import BYTES
from . import edit
from .absorb import through_reshape
from .conv_op import ConvOp
from .elementwise import Elementwise
from .reductions import Reduction

MOST_OPERATIONS = 64
# Vulkan promises few bindings. Each fused operation may bring a tensor of its own.
_MOST_TENSORS = 12


@dataclass(frozen=True)
class Chain:
    """A kernel and the operations that join it. Of their results, only the last is used outside."""

    op: ir.Operation  # which it grew from
    kernel: ConvOp
    start: ir.Value  # what the kernel gives without them
    layouts: dict[ir.Value, Layout]  # of `start` and of their results, in order


class Chains:
    """Gives no operation to two chains."""

    def __init__(self, module: ir.Operation, target: Target) -> None:
        self._target = target
        self._order = {op: i for i, op in enumerate(edit.operations(module, ""))}
        self.taken: set[ir.Value] = set()

    def grow(self, op: ir.Operation, kernel: ConvOp, start: ir.Value, rows: bool = False) -> Chain:
        """With `rows`, reductions over the groups join too.

        If the kernel only copies `start`, that stays for other users.
        """
        problem, order, stays = kernel.problem, self._order, start in kernel.tensors
        conv, block = problem.conv, op.block
        layouts = {start: tuple(conv.letters((x,), "result") for x in problem.result.layout)}
        best, tensors, reduces = dict(layouts), len(problem.extras), False
        varying = {start}  # along a row
        waiting = [(order[user], user) for user in _readers(start, order)]
        heapq.heapify(waiting)
        while waiting and len(layouts) < MOST_OPERATIONS:
            _, user = heapq.heappop(waiting)
            if len(user.results) != 1 or user.block != block:
                continue
            if user.result in self.taken or user.result in layouts:
                continue
            if elementwise := Elementwise.of(user):
                others = [
                    x for x in elementwise.inputs if x not in layouts and edit.splat(x) is None
                ]
                tensors += len(others)
                readable = tensors <= _MOST_TENSORS and all(
                    is_readable(x, self._target) for x in others
                )
                layout = _result_layout(elementwise, layouts, conv, rows) if readable else None
            elif rows and (reduction := Reduction.of(user)):
                plain = reduction.source in layouts and edit.splat(reduction.initial) is not None
                layout = reduction.across_row(layouts[reduction.source]) if plain else None
                reduces |= layout is not None
            elif user.operands and user.operands[0] in layouts:
                source = layouts[user.operands[0]]
                layout = through_reshape(
                    user, source, lambda x: conv.extent(x, "result"), forwards=True
                )
            else:
                continue
            if layout is None:
                continue
            layouts[user.result] = layout
            if not Reduction.of(user) and varying & set(user.operands):
                varying.add(user.result)
            for reader in _readers(user.result, order):
                if (order[reader], reader) not in waiting:
                    heapq.heappush(waiting, (order[reader], reader))
            escaping = [
                x
                for x in list(layouts)[stays:]
                if any(not r.results or r.results[0] not in layouts for r in _readers(x, order))
            ]
            # A mere reshape is free anyway, and would only tie the layout down.
            worthwhile = elementwise or conv.separates(layout, "result")
            if elementwise and elementwise.widens:  # A reduction can widen what it reads.
                worthwhile = not any(map(Reduction.of, edit.users(user.result)))
            complete = not rows or (reduces and user.result in varying)
            storable = is_storable(user.result, self._target)
            if escaping == [user.result] and worthwhile and complete and storable:
                best = dict(layouts)
        self.taken |= set(list(best)[stays:])
        return Chain(op, kernel, start, best)


def _result_layout(
    elementwise: Elementwise, layouts: dict[ir.Value, Layout], conv: Conv, rows: bool
) -> Layout | None:
    """Gives None unless each of the kernel's outputs, or each row, makes one of the results."""
    sizes = edit.shape(elementwise.op.result)
    reads = [
        dict(zip(axes, layouts[x], strict=True)) for x, axes in elementwise.reads if x in layouts
    ]
    if not reads:
        return None
    found: list[str] = []
    for i, size in enumerate(sizes):
        letters = {read.get(i, "") for read in reads}
        if rows and size != 1:  # What is known of a row may be spread along it.
            letters = letters - {""} or ({"g"} if size == conv.groups else set())
        if len(letters) != 1 or (size != 1 and not rows and any(i not in read for read in reads)):
            return None
        found += letters
    every = "".join(found)
    return tuple(found) if len(set(every)) == len(every) else None


def _readers(value: ir.Value, order: dict[ir.Operation, int]) -> list[ir.Operation]:
    """The users that need more of a tensor than its shape. A body's use counts as its owner's."""
    readers = []
    for user in edit.users(value):
        while user not in order:
            user = user.parent
        if user.name != "tensor.dim" or edit.number(user.operands[1]) is None:
            readers.append(user)
    return list(dict.fromkeys(readers))


def is_readable(value: ir.Value, target: Target, depth: int = 4) -> bool:
    """A mask, which a kernel cannot load, will do if the kernel can compute it."""
    if edit.splat(value) is not None or is_storable(value, target):
        return True
    source = Elementwise.of(edit.producer(value)) if depth else None
    return source is not None and all(is_readable(x, target, depth - 1) for x in source.inputs)


def is_storable(value: ir.Value, target: Target) -> bool:
    plain = not edit.is_tensor(value) or ir.RankedTensorType(value.type).encoding is None
    return plain and 8 * BYTES.get(edit.element_type(value), 0) in target.storage_bits
