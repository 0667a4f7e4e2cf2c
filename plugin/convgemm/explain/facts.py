"""The report as data. The text, the JSON and the page all show this."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from convgemm_passes.model.contraction import volume
from convgemm_passes.model.conv import Operand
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


def _layer(uses: Sequence[Convolution]) -> Layer:
    first = uses[0]
    problem, view, tiles = first.problem, first.plan.problem, banks.tiles(first.plan)
    return Layer(
        first.name,
        [Use(x.function, x.location) for x in uses],
        {"image": problem.image, "filter": problem.factors[1], "result": problem.result},
        {name: volume(getattr(view, name)) for name in ("batch", "m", "n", "k")},
        first.plan.schedule,
        first.tuned,
        sum(tile.bytes * tile.copies for tile in tiles),
        tiles,
        [step.op for step in problem.epilogue.steps if step.op != "arith.constant"],
        roofline.floor(first),
    )
