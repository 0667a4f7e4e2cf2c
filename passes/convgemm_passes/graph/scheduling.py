"""The four passes that decide a kernel. Each adds to the attributes of `convgemm.conv`."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from iree.compiler import ir

from ..diagnostics import CompileError, located
from ..model import families
from ..model.contraction import Contraction, volume
from ..model.implicit_gemm import Gemm, Problem, choose_gemm, contract
from ..model.schedule import Plan, Schedule, ScheduleError
from ..model.target import Target
from ..options import Options
from . import conv_op, edit
from .conv_op import ConvOp, attribute, set_attribute
from .targets import read_target
from .tuned import Tuned

# Marks a schedule that was measured as it stands. The passes after convgemm-tile leave it alone.
_TUNED = "tuned"


@dataclass(frozen=True)
class _Extents:
    batch: int
    m: int
    n: int
    k: int


def to_implicit_gemm(module: ir.Operation, options: Options) -> None:
    def decide(op: ir.Operation, target: Target) -> None:
        problem = ConvOp.read(op).problem
        gemm = gemm_for(problem, target)
        set_attribute(op, "gemm", gemm)
        view = contract(problem, gemm)
        set_attribute(
            op, "gemm_extents", _Extents(*map(volume, (view.batch, view.m, view.n, view.k)))
        )

    each_convolution(module, options, decide)


def gemm_for(problem: Problem, target: Target) -> Gemm:
    matrix = target.matrix_for(x.dtype for x in problem.factors)
    return choose_gemm(problem, matrix is not None and matrix.transposes_on_load)


def tile(module: ir.Operation, options: Options) -> None:
    tuned = Tuned(module, options)

    def decide(op: ir.Operation, target: Target) -> None:
        problem = _contraction(op)
        stored = tuned.schedule(op, problem, target)
        set_attribute(op, "schedule", stored or families.choose_tile(problem, target))
        if stored:
            op.attributes[_TUNED] = ir.UnitAttr.get()
        elif _TUNED in op.attributes:
            del op.attributes[_TUNED]

    each_convolution(module, options, decide)


def promote_shared(module: ir.Operation, options: Options) -> None:
    def decide(op: ir.Operation, target: Target) -> None:
        if _TUNED not in op.attributes:
            set_attribute(op, "schedule", families.promote(read_plan(op, target, "tile")))

    each_convolution(module, options, decide)


def pad_shared(module: ir.Operation, options: Options) -> None:
    def decide(op: ir.Operation, target: Target) -> None:
        if _TUNED not in op.attributes:
            set_attribute(op, "schedule", families.pad(read_plan(op, target, "copies")))

    each_convolution(module, options, decide)


def each_convolution(
    module: ir.Operation, options: Options, action: Callable[[ir.Operation, Target], None]
) -> None:
    ops = edit.operations(module, conv_op.NAME)
    target = allowed_target(module, options) if ops else Target()
    for op in ops:
        with located(op):
            action(op, target)


def allowed_target(module: ir.Operation, options: Options) -> Target:
    target = read_target(module)
    return replace(target, allows_tf32=options.allow_tf32, allows_winograd=options.allow_winograd)


def read_plan(op: ir.Operation, target: Target, needs: str) -> Plan:
    """The plan as the IR has it, once that is known to be legal and decided as far as `needs`."""
    schedule = attribute(op, "schedule", Schedule, "convgemm-tile")
    if schedule.family in families.TILED and not getattr(schedule, needs):
        source = "convgemm-promote-shared" if not schedule.copies else "convgemm-pad-shared"
        raise CompileError(op.location, f"this schedule has no {needs}: run {source} first")
    plan = Plan(_contraction(op), schedule, target)
    try:
        families.check(plan)
    except ScheduleError as error:
        raise CompileError(op.location, f"this schedule cannot run: {error}") from None
    return plan


def _contraction(op: ir.Operation) -> Contraction:
    return contract(
        ConvOp.read(op).problem, attribute(op, "gemm", Gemm, "convgemm-to-implicit-gemm")
    )
