"""Finds a model's distinct convolutions, and the schedules to try for each."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from iree.compiler import ir

from convgemm_passes import records
from convgemm_passes.graph import edit
from convgemm_passes.graph.conv_op import ConvOp, attribute
from convgemm_passes.graph.scheduling import each_convolution
from convgemm_passes.model import families
from convgemm_passes.model.contraction import Contraction
from convgemm_passes.model.implicit_gemm import Gemm, Problem, contract
from convgemm_passes.model.schedule import Plan, Schedule, ScheduleError
from convgemm_passes.model.size import Parameter, Size, evaluate
from convgemm_passes.model.target import Target
from convgemm_passes.options import Options

from .. import compiling
from ..sources import Model
from . import TuningError, compiler

_DRIVERS = {"cuda": "cuda", "rocm": "hip", "vulkan-spirv": "vulkan"}
# A timed call repeats its dispatches for about this long, by the cost model.
_TIMED_CYCLES, _MOST_REPEATS = 2e6, 65
_SOFTWARE_REPEATS = 3  # There, a dispatch takes far longer than the model says, or than a call.


@dataclass(frozen=True)
class Task:
    """One distinct convolution, and all that it takes to compile it alone."""

    problem: Problem
    gemm: Gemm
    target: Target
    parameters: tuple[int, ...]  # the values at which its dynamic extents are measured
    device: str  # the attribute that describes it to IREE
    flags: tuple[str, ...]
    count: int = 1  # of its occurrences in the model

    @property
    def contraction(self) -> Contraction:
        return contract(self.problem, self.gemm)

    @property
    def key(self) -> records.Json:
        return records.key(self.problem, self.target)

    @property
    def driver(self) -> str:
        return _DRIVERS[self.target.backend]

    @property
    def name(self) -> str:
        problem, conv = self.problem, self.problem.conv

        def by(*sizes: Size) -> str:
            return "x".join(str(x) if isinstance(x, int) else "?" for x in sizes)

        sides, taps = [x.size for x in conv.windows], [x.taps for x in conv.windows]
        stride = max((max(x.stride, x.spacing) for x in conv.windows), default=1)
        return (
            f"{conv.direction} {self.problem.image.dtype} {by(conv.batch, *sides)} "
            f"{by(conv.channels)}->{by(conv.filters)} {by(*taps) or 1}"
            + f"/{stride}" * (stride > 1)
            + f" g{by(conv.groups)}" * (conv.groups != 1)
            + f" +{len(problem.extras)}" * bool(problem.extras)
            + (f" +shortcut {by(problem.addend.conv.channels)}" if problem.addend else "")
            + (f" then {by(problem.tail.conv.filters)}" if problem.tail else "")
            + (f" from {by(problem.head.conv.channels)}" if problem.head else "")
            + "".join(" pooled" if x.combiner else " mapped" for x in problem.last.outlets)
            + " +prologue" * bool(problem.prologue)
            + " upsampled" * any(x.repeats > 1 for x in conv.windows)
        )

    def of_layer(self, problem: Problem) -> "Task":
        """For one of the layers that are fused in it."""
        return replace(self, problem=problem)

    def value(self, size: Size) -> int:
        return int(evaluate(size, lambda x: self.parameters[x.index]))


def find_tasks(model: Path, flags: Sequence[str], name: str = "") -> list[Task]:
    """The convolutions exactly as convgemm-tile meets them when the model is compiled."""
    text, _ = compiling.ir_before("convgemm-tile", Model(model, name or str(model)), flags)
    session, accepted = compiler.open_session(flags)
    tasks: dict[tuple[Problem, Gemm], Task] = {}
    with session.context as context, ir.Location.unknown():
        context.allow_unregistered_dialects = True
        module = ir.Module.parse(text).operation

        def add(op: ir.Operation, target: Target) -> None:
            conv, gemm = ConvOp.read(op), attribute(op, "gemm", Gemm)
            if conv.problem.filter is None:
                return
            new = Task(conv.problem, gemm, target, _parameters(conv), _device(module), accepted, 0)
            task = tasks.setdefault((conv.problem, gemm), new)
            tasks[conv.problem, gemm] = replace(task, count=task.count + 1)

        each_convolution(module, Options.from_flags(compiler.flags_of(session)), add)
    if not tasks:
        raise TuningError(f"{name or model} has no convolution that convgemm takes for this target")
    return list(tasks.values())


def _device(module: ir.Operation) -> str:
    globals_ = (op.attributes for op in edit.operations(module, "util.global"))
    return next(
        str(x["initial_value"])
        for x in globals_
        if "initial_value" in x and str(x["type"]) == "!hal.device"
    )


def _parameters(op: ConvOp) -> tuple[int, ...]:
    """The typical extents. A dynamic padding is 1, so that the windows meet the image."""
    conv, values = op.problem.conv, [1] * len(op.parameters)
    sizes = [conv.batch, conv.groups, conv.channels, conv.filters]
    for size in (*(x for w in conv.windows for x in (w.size, w.taps, w.outputs)), *sizes):
        if isinstance(size, Parameter):
            values[size.index] = size.typical
    return tuple(values)


@dataclass(frozen=True)
class Candidates:
    schedules: list[Schedule]  # fully decided, best guess first
    repeats: int  # of the dispatches in a timed call

    @property
    def default(self) -> Schedule:
        """What the compiler chooses without a database."""
        return self.schedules[0]


def list_candidates(task: Task, most: int) -> Candidates:
    problem, target = task.contraction, task.target

    def plan(schedule: Schedule) -> Plan:
        return Plan(problem, schedule, target)

    default = families.best_plan(problem, target).schedule
    found = [default]
    for guess in families.ranked(problem, target, most):
        if len(found) == most:
            break
        schedule = families.pad(plan(guess))
        try:
            families.check(plan(schedule))
        except ScheduleError:
            continue
        if schedule not in found:
            found.append(schedule)
    if target.arch == "llvmpipe":
        return Candidates(found, _SOFTWARE_REPEATS)
    cycles = families.cycles(plan(default))
    return Candidates(found, min(2 + int(_TIMED_CYCLES / cycles), _MOST_REPEATS))
