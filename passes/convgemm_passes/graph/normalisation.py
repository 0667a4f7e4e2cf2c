"""`convgemm-raise-normalisation`: one kernel for a layer norm or a softmax over channels.

It matches no formula: any elementwise operations, and reductions along that one axis, will do.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from iree.compiler import ir

from ..diagnostics import CompileError
from ..model.conv import FORWARD, Conv, Operand, Window
from ..model.families import rows
from ..model.implicit_gemm import Problem
from ..model.program import Program, Step
from ..model.target import Target
from ..options import Options
from . import edit, fusion, shapes
from .chains import Chain, Chains
from .constants import Constants
from .conv_op import ConvOp
from .elementwise import Elementwise
from .limits import check_limits
from .match import MOST_WINDOWS, Unsupported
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
    fusion.rewrite(module, list(map(_with_extents, reversed(found))), chains.taken)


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
    """A kernel that only copies a tensor. Its groups run along `axis`."""
    sizes, dtype = shapes.numbered(tensor), edit.element_type(tensor)
    length = sizes.pop(axis)
    fits = isinstance(length, int) and 1 < length <= rows.longest(target)
    if not fits or dtype not in ("f32", "f16", "bf16") or len(sizes) > MOST_WINDOWS:
        raise Unsupported("a team of threads cannot hold its rows")
    layout = list("n0123456789"[: len(sizes)])
    layout.insert(axis, "g")
    windows = tuple(Window(size, 1, size) for size in sizes[1:])
    conv = Conv(FORWARD, sizes[0] if sizes else 1, length, 1, 1, windows)
    check_limits(op, conv, [dtype], target)
    steps = (Step("arith.truncf", (0,), dtype),) * (dtype != "f32")
    operand = Operand(dtype, tuple(layout))
    problem = Problem(conv, operand, None, operand, (), Program(("f32",), steps, len(steps)))
    return ConvOp(problem, (tensor,), ())


def _with_extents(chain: Chain) -> Chain:
    dynamic = (i for i, size in enumerate(edit.shape(chain.start)) if size is None)
    last = list(chain.layouts)[-1].owner.operation
    extents = (shapes.as_value(last, shapes.extent(last, chain.start, i)) for i in dynamic)
    return replace(chain, kernel=replace(chain.kernel, parameters=tuple(extents)))
