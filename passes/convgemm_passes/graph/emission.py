"""`convgemm-emit-kernels`: replaces each `convgemm.conv` by the dispatch of a kernel."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace

from iree.compiler import ir

from ..backends import EMITTERS
from ..kernels.builder import join
from ..kernels.kernel import PLACEHOLDER
from ..model import families, winograd
from ..model.contraction import volume
from ..model.families.winograd import WINOGRAD
from ..model.implicit_gemm import Gemm
from ..model.schedule import Plan
from ..model.size import Size
from ..model.target import Target
from ..model.types import stored
from ..options import Options
from . import conv_op, edit, shapes
from .alignment import aligned
from .constants import Constants
from .conv_op import ConvOp, attribute
from .ordering import BACKWARDS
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
    conv = ConvOp.read(op)
    factors, extras = list(conv.factors), conv.extras
    plan = replace(plan, reversible=BACKWARDS in op.attributes)
    if attribute(op, "gemm", Gemm).m == "k":
        factors.reverse()
    op.result.replace_all_uses_with(
        _Calls(op, conv, executables).run(plan, factors, extras, conv.result_shape)
    )
    op.erase()


@dataclass(frozen=True)
class _Calls:
    """The dispatches that take one convolution's place."""

    op: ir.Operation
    conv: ConvOp
    executables: "_Executables"

    def run(
        self,
        plan: Plan,
        factors: Sequence[ir.Value],
        extras: Sequence[ir.Value] = (),
        shape: Sequence[Size] | None = None,
    ) -> ir.Value:
        """Without a `shape` the result is flat."""
        problem, target, splits = plan.problem, plan.target, plan.schedule.splits
        if plan.schedule.family == WINOGRAD:
            steps = winograd.steps(problem, plan.schedule.tile[0])
            factors = [
                self._transform(x, target, y) for x, y in zip(steps.factors, factors, strict=True)
            ]
            sums = self.run(families.best_plan(steps.products, target), factors)
            return self._transform(steps.outputs, target, sums, extras, shape)
        if plan.leaves_parts:
            factors = [self._call(plan, [*factors, *(extras if problem.prologue else ())], None)]
            plan = families.best_plan(problem.split(splits)[1], target)
        return self._call(plan, [*factors, *extras], shape)

    def _transform(
        self,
        transform: winograd.Transform,
        target: Target,
        tensor: ir.Value,
        extras: Sequence[ir.Value] = (),
        shape: Sequence[Size] | None = None,
    ) -> ir.Value:
        numbers = join(f"{x:.9e}" for x in transform.constant.flat)
        kind = edit.tensor_type([transform.constant.size], transform.problem.a.dtype)
        constant = edit.build(self.op, f"%c = arith.constant dense<[{numbers}]> : {kind}").result
        return self.run(
            families.best_plan(transform.problem, target), [tensor, constant], extras, shape
        )

    def _call(
        self, plan: Plan, tensors: Sequence[ir.Value], shape: Sequence[Size] | None
    ) -> ir.Value:
        out, family = (plan.problem.tail or plan.kernel_problem).out, plan.schedule.family
        constants = list(self.conv.parameters)
        if plan.reversible:
            backwards = int(attribute(self.op, BACKWARDS, bool))
            constants.append(shapes.as_value(self.op, backwards))
        kind = "conv" if plan.problem.b else "sum" if family == "direct" else family
        kernel = self.executables.get(plan, len(constants), kind, self.op.location)
        shape = [out.elements] if shape is None else shape
        destination = self.conv.destination if out.part else None
        sizes = [self.conv.extent(self.op, size) for size in shape]
        return _dispatch(self.op, kernel, tensors, constants, sizes, stored(out.dtype), destination)


class _Executables:
    """Identical plans share one kernel."""

    def __init__(self, module: ir.Operation) -> None:
        self._symbols, self._body = ir.SymbolTable(module), module.regions[0].blocks[0]
        self._known: dict[tuple[Plan, int], _Executable] = {}
        self._numbers = itertools.count()

    def get(self, plan: Plan, parameters: int, kind: str, location: ir.Location) -> _Executable:
        if (plan, parameters) not in self._known:
            kernel = EMITTERS[plan.schedule.family](plan, parameters)
            names = (f"convgemm_{kind}_{i}_{_label(plan)}" for i in self._numbers)
            name = next(name for name in names if name not in self._symbols)
            holder = ir.Module.parse(kernel.executable().replace(PLACEHOLDER, name))
            executable = holder.body.operations[0].operation
            edit.relocate(executable, location)
            executable.move_before(self._body.operations[0])
            self._known[plan, parameters] = _Executable(name, kernel.scratch_bytes)
        return self._known[plan, parameters]


def _label(plan: Plan) -> str:
    """What a profiler shows of a kernel: its family, its GEMM's batch, M, N and K, and more."""
    problem = plan.kernel_problem
    sizes = map(volume, (problem.batch, problem.m, problem.n, problem.k))
    fused = "_with_shortcut" * bool(problem.addend) + "_with_pointwise" * bool(problem.tail)
    return f"{plan.schedule.family}_{'x'.join(map(str, sizes))}{fused}"


def _dispatch(
    op: ir.Operation,
    kernel: _Executable,
    tensors: Sequence[ir.Value],
    constants: Sequence[ir.Value],
    sizes: Sequence[shapes.Extent],
    dtype: str,
    destination: ir.Value | None,
) -> ir.Value:
    """The result is tied to a fresh tensor, or IREE might place it at an odd byte of another."""
    tensors = [*(aligned(op, x) for x in tensors), destination or shapes.allocate(op, sizes, dtype)]
    narrow = "%n = arith.index_castui %0 : index to i32"
    operands = [*tensors, *(edit.build(op, narrow, x).result for x in constants)]
    arguments = join(f"%{i}" for i in range(len(operands)))
    extents = [*(shapes.extents(op, x) for x in tensors[:-1]), sizes]
    types = [
        shapes.with_dims(x.type, each, operands) for x, each in zip(tensors, extents, strict=True)
    ]
    results = [shapes.with_dims(f"%{len(tensors) - 1}", sizes, operands)]
    results += [edit.tensor_type([kernel.scratch_bytes], "i8")] * bool(kernel.scratch_bytes)
    text = (
        f"%y:{len(results)} = flow.dispatch @{kernel.name}::@{kernel.name}({arguments}) "
        f": ({join(types + ['i32'] * len(constants))}) -> ({join(results)})"
    )
    return edit.build(op, text, *operands).results[0]
