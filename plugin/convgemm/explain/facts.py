"""The report as data. The text, the JSON and the page all show this."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from convgemm_passes.model.contraction import volume
from convgemm_passes.model.conv import Operand
from convgemm_passes.model.implicit_gemm import Problem
from convgemm_passes.model.program import Program
from convgemm_passes.model.schedule import Schedule

from ..compiling import Note
from ..survey import Convolution, Survey
from . import banks, roofline


@dataclass(frozen=True)
class Use:
    function: str
    location: str


@dataclass(frozen=True)
class Layer:
    """Identical convolutions, which share one kernel."""

    name: str
    uses: list[Use]
    convolutions: int  # that the kernel computes
    tensors: dict[str, Operand]
    gemm: dict[str, int]  # Dynamic extents have the values that the schedule was planned for.
    schedule: Schedule
    tuned: bool
    shared_bytes: int
    tiles: list[banks.Tile]
    fused: list[str]
    floor: roofline.Floor


@dataclass(frozen=True)
class Report:
    model: str
    target: str
    layers: list[Layer]
    remarks: list[Note]


def report(model: str, target: str, found: Survey) -> Report:
    alike: defaultdict[object, list[Convolution]] = defaultdict(list)
    for each in found.convolutions:
        alike[each.problem, each.plan].append(each)
    return Report(model, target, [_layer(uses) for uses in alike.values()], found.notes)


def _fused(problem: Problem) -> list[str]:
    """In the order in which it runs."""

    def steps(program: Program) -> list[str]:
        return [step.op for step in program.steps if step.op != "arith.constant"]

    names = ["convgemm.upsample"] * any(x.repeats > 1 for x in problem.conv.windows)
    names += ["convgemm.pointwise", *_fused(problem.head)] if problem.head else []
    names += steps(problem.prologue.program) if problem.prologue else []
    names += ["convgemm.shortcut"] * bool(problem.addend) + steps(problem.epilogue)
    for outlet in problem.outlets:
        names += [f"convgemm.{outlet.combiner}_pool"] * bool(outlet.combiner) + _fused(outlet)
    return names + (["convgemm.pointwise", *_fused(problem.tail)] if problem.tail else [])


def _layer(uses: Sequence[Convolution]) -> Layer:
    first = uses[0]
    problem, view, tiles = first.problem, first.plan.problem, banks.tiles(first.plan)
    return Layer(
        first.name,
        [Use(x.function, x.location) for x in uses],
        len(problem.layers),
        {"image": problem.image, "filter": problem.factors[1], "result": problem.result},
        {name: volume(getattr(view, name)) for name in ("batch", "m", "n", "k")},
        first.plan.schedule,
        first.tuned,
        sum(tile.bytes * tile.copies for tile in tiles),
        tiles,
        _fused(problem),
        roofline.floor(first),
    )
