"""`convgemm-emit-kernels`: replaces each `convgemm.conv` by the dispatch of a kernel."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace

from iree.compiler import ir

from ..backends import EMITTERS
from ..kernels.builder import join
from ..kernels.kernel import PLACEHOLDER
from ..model import families, winograd
from ..model.contraction import Contraction, volume
from ..model.families import thin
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
from .overwriting import overwriting
from .scheduling import each_convolution, read_plan

_Shape = Sequence[Size] | None  # None is flat.


@dataclass(frozen=True)
class _Executable:
    name: str
    scratch_bytes: int


def emit_kernels(module: ir.Operation, options: Options) -> None:
    constants, executables = Constants(module), _Executables(module)
    ops = edit.operations(module, conv_op.NAME)
    known = constants.among(ops)
    for op in (x for x in ops if x in known):
        constants.run_at_load(op)
    each_convolution(
        module, options, lambda op, target: _emit(op, read_plan(op, target, "padding"), executables)
    )


def _emit(op: ir.Operation, plan: Plan, executables: "_Executables") -> None:
    conv = ConvOp.read(op)
    factors, extras = list(conv.factors), conv.extras
    plan = replace(plan, reversible=BACKWARDS in op.attributes)
    plan = overwriting(op, plan, extras)
    if attribute(op, "gemm", Gemm).m == "k":
        factors.reverse()
    wanted = [x.conv.shape(x.result, "result") for x in conv.problem.stored]
    results = _Calls(op, conv, executables).run(plan, factors, extras, wanted)
    for old, new in zip(op.results, results, strict=True):
        old.replace_all_uses_with(new)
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
        wanted: Sequence[_Shape] = (None,),
    ) -> list[ir.Value]:
        problem, target, splits = plan.problem, plan.target, plan.schedule.splits
        if plan.schedule.family == WINOGRAD:
            steps = winograd.steps(problem, plan.schedule.tile[0])
            pairs = zip(steps.factors, factors, strict=True)
            factors = [z for x, y in pairs for z in self._transform(x, target, y)]
            (sums,) = self.run(families.best_plan(steps.products, target), factors)
            return self._transform(steps.outputs, target, sums, extras, wanted)
        if halves := thin.pooled_in_parts(plan):
            # The pooling is the last outlet.
            own = len(extras) - len(halves[1].extras)
            tensors = [*factors, *extras[:own]]
            *results, parts = self._call(plan, halves[0], tensors, [*wanted[:-1], None])
            joining = families.best_plan(halves[1], target)
            return results + self.run(joining, [parts], extras[own:], wanted[-1:])
        if plan.leaves_parts:
            tensors = [*factors, *(extras if problem.prologue else ())]
            factors = self._call(plan, plan.kernel_problem, tensors, [None])
            plan = families.best_plan(problem.split(splits)[1], target)
        return self._call(plan, plan.problem, [*factors, *extras], wanted)

    def _transform(
        self,
        transform: winograd.Transform,
        target: Target,
        tensor: ir.Value,
        extras: Sequence[ir.Value] = (),
        wanted: Sequence[_Shape] = (None,),
    ) -> list[ir.Value]:
        numbers = join(f"{x:.9e}" for x in transform.constant.flat)
        kind = edit.tensor_type([transform.constant.size], transform.problem.a.dtype)
        constant = edit.build(self.op, f"%c = arith.constant dense<[{numbers}]> : {kind}").result
        return self.run(
            families.best_plan(transform.problem, target), [tensor, constant], extras, wanted
        )

    def _call(
        self,
        plan: Plan,
        computed: Contraction,
        tensors: Sequence[ir.Value],
        wanted: Sequence[_Shape],
    ) -> list[ir.Value]:
        constants = list(self.conv.parameters)
        if plan.reversible:
            backwards = int(attribute(self.op, BACKWARDS, bool))
            constants.append(shapes.as_value(self.op, backwards))
        kernel = self.executables.get(plan, len(constants), _kind(plan), self.op.location)
        results: list[tuple[ir.Value, list[shapes.Extent]]] = []
        overwritten = computed.overwrites
        if overwritten is not None:
            overwritten += len(tensors) - len(computed.all_extras)
        for out, shape in zip(computed.results, wanted, strict=True):
            sizes = [
                self.conv.extent(self.op, x) for x in ([out.elements] if shape is None else shape)
            ]
            # Each is tied to a fresh tensor, or IREE might place it at an odd byte of another.
            whole = self.conv.destination if out.part else None
            if overwritten is not None and not results:
                whole = tensors[overwritten]
            results.append((whole or shapes.allocate(self.op, sizes, stored(out.dtype)), sizes))
        return _dispatch(self.op, kernel, tensors, constants, results, overwritten)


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


def _kind(plan: Plan) -> str:
    if plan.problem.b or plan.schedule.family != "direct":
        return "conv" if plan.problem.b else plan.schedule.family
    return "sum" if volume(plan.problem.k) > 1 else "map"


def _label(plan: Plan) -> str:
    """What a profiler shows of a kernel: its family, its GEMM's batch, M, N and K, and more."""
    problem = plan.kernel_problem
    sizes = map(volume, (problem.batch, problem.m, problem.n, problem.k))
    fused = {
        "_after_pointwise": problem.head,
        "_with_shortcut": problem.addend,
        "_with_pointwise": problem.tail,
        "_with_pooling": problem.pooling,
    }
    more = "".join(name for name, layer in fused.items() if layer)
    return f"{plan.schedule.family}_{'x'.join(map(str, sizes))}{more}"


def _dispatch(
    op: ir.Operation,
    kernel: _Executable,
    tensors: Sequence[ir.Value],
    constants: Sequence[ir.Value],
    written: Sequence[tuple[ir.Value, Sequence[shapes.Extent]]],
    overwritten: int | None,
) -> list[ir.Value]:
    """Each result has a binding of its own, but the first may share one with one of `tensors`."""
    tensors, shared = [aligned(op, x) for x in tensors], [overwritten] * (overwritten is not None)
    bound = [*((x, shapes.extents(op, x)) for x in tensors), *written[len(shared) :]]
    narrow = "%n = arith.index_castui %0 : index to i32"
    operands = [*(x for x, _ in bound), *(edit.build(op, narrow, x).result for x in constants)]
    arguments = join(f"%{i}" for i in range(len(operands)))
    types = [shapes.with_dims(x.type, sizes, operands) for x, sizes in bound]
    tied = zip([*shared, *range(len(tensors), len(bound))], written, strict=True)
    results = [shapes.with_dims(f"%{i}", sizes, operands) for i, (_, sizes) in tied]
    results += [edit.tensor_type([kernel.scratch_bytes], "i8")] * bool(kernel.scratch_bytes)
    text = (
        f"%y:{len(results)} = flow.dispatch @{kernel.name}::@{kernel.name}({arguments}) "
        f": ({join(types + ['i32'] * len(constants))}) -> ({join(results)})"
    )
    return list(edit.build(op, text, *operands).results)[: len(written)]
