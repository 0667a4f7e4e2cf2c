"""`convgemm-emit-kernels`: replaces each `convgemm.conv` by the dispatch of a kernel."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

from iree.compiler import ir

from ..backends import EMITTERS
from ..kernels.builder import join
from ..kernels.kernel import PLACEHOLDER
from ..model import families
from ..model.implicit_gemm import Gemm
from ..model.schedule import Plan
from ..model.size import Size
from ..model.types import stored
from ..options import Options
from . import conv_op, edit, shapes
from .alignment import aligned
from .constants import Constants
from .conv_op import ConvOp, attribute
from .scheduling import each_convolution, read_plan


@dataclass(frozen=True)
class _Executable:
    name: str
    scratch_bytes: int


def emit_kernels(module: ir.Operation, options: Options) -> None:
    constants, executables = Constants(module), _Executables(module)
    for op in edit.operations(module, conv_op.NAME):
        constants.run_at_load(op)
    each_convolution(
        module, options, lambda op, target: _emit(op, read_plan(op, target, "padding"), executables)
    )


def _emit(op: ir.Operation, plan: Plan, executables: "_Executables") -> None:
    conv, splits = ConvOp.read(op), plan.schedule.splits
    count, dtype = len(conv.parameters), stored(plan.problem.out.dtype)
    factors, extras = list(conv.tensors[:2]), conv.tensors[2:]
    if attribute(op, "gemm", Gemm).m == "k":
        factors.reverse()
    kernel = executables.get(plan, count, "conv", op.location)
    if splits > 1:
        total = plan.problem.split(splits)[1]
        factors = [_dispatch(op, conv, kernel, factors, [total.a.elements], total.a.dtype)]
        summing = Plan(total, families.choose_tile(total, plan.target), plan.target)
        kernel = executables.get(summing, count, "sum", op.location)
    result = _dispatch(op, conv, kernel, [*factors, *extras], conv.result_shape, dtype)
    op.result.replace_all_uses_with(result)
    op.erase()


class _Executables:
    """Identical plans share one kernel."""

    def __init__(self, module: ir.Operation) -> None:
        self._symbols, self._body = ir.SymbolTable(module), module.regions[0].blocks[0]
        self._known: dict[tuple[Plan, int], _Executable] = {}
        self._numbers = itertools.count()

    def get(self, plan: Plan, parameters: int, kind: str, location: ir.Location) -> _Executable:
        if (plan, parameters) not in self._known:
            kernel = EMITTERS[plan.schedule.family](plan, parameters)
            names = (f"convgemm_{kind}_{i}" for i in self._numbers)
            name = next(name for name in names if name not in self._symbols)
            holder = ir.Module.parse(kernel.executable().replace(PLACEHOLDER, name))
            executable = holder.body.operations[0].operation
            edit.relocate(executable, location)
            executable.move_before(self._body.operations[0])
            self._known[plan, parameters] = _Executable(name, kernel.scratch_bytes)
        return self._known[plan, parameters]


def _dispatch(
    op: ir.Operation,
    conv: ConvOp,
    kernel: _Executable,
    tensors: Sequence[ir.Value],
    shape: Sequence[Size],
    dtype: str,
) -> ir.Value:
    """The result is tied to a fresh tensor, or IREE might place it at an odd byte of another."""
    sizes = [conv.extent(op, size) for size in shape]
    dynamic: list[ir.Value] = []
    result = shapes.with_dims(edit.tensor_type(sizes, dtype), sizes, dynamic)
    allocation = f"%y = flow.tensor.alloca : {result}"
    tensors = [*(aligned(op, x) for x in tensors), edit.build(op, allocation, *dynamic).result]
    narrow = "%n = arith.index_castui %0 : index to i32"
    operands = [*tensors, *(edit.build(op, narrow, x).result for x in conv.parameters)]
    arguments = join(f"%{i}" for i in range(len(operands)))
    extents = [*(shapes.extents(op, x) for x in tensors[:-1]), sizes]
    types = [
        shapes.with_dims(x.type, each, operands) for x, each in zip(tensors, extents, strict=True)
    ]
    results = [shapes.with_dims(f"%{len(tensors) - 1}", sizes, operands)]
    results += [edit.tensor_type([kernel.scratch_bytes], "i8")] * bool(kernel.scratch_bytes)
    text = (
        f"%y:{len(results)} = flow.dispatch @{kernel.name}::@{kernel.name}({arguments}) "
        f": ({join(types + ['i32'] * len(conv.parameters))}) -> ({join(results)})"
    )
    return edit.build(op, text, *operands).results[0]
