"""`convgemm-raise-normalisation`: one kernel for a layer norm or a softmax over channels.

It matches no formula: any elementwise operations, and reductions along that one axis, will do.
"""

from collections.abc import Iterator
from contextlib import suppress

from iree.compiler import ir

from ..diagnostics import CompileError
from ..model.families import rows
from ..model.target import Target
from ..options import Options
from . import copies, edit, fusion
from .chains import Chains
from .constants import Constants
from .conv_op import ConvOp
from .elementwise import Elementwise
from .match import Unsupported
from .reductions import Reduction
from .targets import NoTarget, read_target


def raise_normalisation(module: ir.Operation, options: Options) -> None:
    try:
        target = read_target(module)
    except NoTarget:
        return
    chains, constants, found = Chains(module, target), Constants(module), []
    for reduction in filter(None, map(Reduction.of, edit.operations(module, "linalg."))):
        op = reduction.view.op
        if op.result in chains.taken or reduction.source in constants:
            continue
        for start, axis in reversed(list(_starts(reduction, chains.taken))):
            with suppress(Unsupported, CompileError):
                chain = chains.grow(op, _copy_by_rows(op, start, axis, target), start, rows=True)
                found += [chain] * (len(chain.layouts) > 1)
            if op.result in chains.taken:
                break
    fusion.rewrite(module, list(map(copies.with_extents, reversed(found))), chains.taken)


def _starts(reduction: Reduction, taken: set[ir.Value]) -> Iterator[tuple[ir.Value, int]]:
    """The reduction's source, then each tensor that it came from alone, with the row's axis."""
    loops, kept = (reduction.view.plain_loops(i) or [] for i in (reduction.operand, -1))
    axes = [i for i, loop in enumerate(loops) if loop is not None and loop not in kept]
    if axes not in ([1], [len(loops) - 1]):
        return
    value, axis = reduction.source, axes[0]
    while True:
        yield value, axis
        source = None if value in taken else Elementwise.of(edit.producer(value))
        reads = (
            {(x, tuple(order)) for x, order in source.reads if edit.is_tensor(x)} if source else ()
        )
        if (
            not source
            or len(reads) != 1
            or not (source.keeps_values or len(edit.users(value)) == 1)
        ):
            return
        ((value, order),) = reads
        if set(order) != set(range(len(loops))):
            return
        axis = order.index(axis)


def _copy_by_rows(op: ir.Operation, tensor: ir.Value, axis: int, target: Target) -> ConvOp:
    length = edit.shape(tensor)[axis]
    if length is None or not 1 < length <= rows.longest(target):
        raise Unsupported("a team of threads cannot hold its rows")
    return copies.copy_of(op, tensor, axis, target)
