"""What the families with tiles in shared memory have in common."""

from collections.abc import Sequence

from ..contraction import Access, Space
from ..schedule import Plan, require
from ..types import BYTES
from ..windows import Windows, sides_of


def runs_along_rows(access: Access, rows: Space) -> bool:
    """Whether hardware that transposes 16-bit elements on loading could take it as it lies."""
    return BYTES[access.dtype] == 2 and access.vector(rows[-1], 8) > 1


def check_boxes(plan: Plan, strip: int) -> None:
    """The rows of a `strip` leave together."""
    problem, schedule = plan.problem, plan.schedule
    ranks = [len(space) for space in (problem.m, problem.n, problem.k)]
    require(
        [len(box) for box in schedule.boxes] == ranks,
        "the boxes do not match the GEMM's spaces",
        f"give three boxes of {ranks} sides",
    )
    require(
        Windows.of(problem, plan.tilings[0]).fit(strip),
        f"{strip} rows of these boxes do not hold whole windows of the pooling",
        f"make M's box {list(sides_of(problem))}",
    )
    for name, tiling in zip("MNK", plan.tilings, strict=True):
        require(
            tiling.per_tile > 0 and (name != "K" or tiling.size % tiling.box_volume == 0),
            f"a tile of {tiling.size} along {name} does not hold boxes of {tiling.box_volume}",
            "change the tile or the box",
        )


def check_gathering(plan: Plan, threads: int, units: Sequence[int], copies: Sequence[str]) -> None:
    """For the families in which every thread both copies and multiplies."""
    schedule, target = plan.schedule, plan.target
    require(
        threads <= target.threads,
        f"{threads} threads exceed the {target.threads} that {target.arch} allows",
        "use fewer workers",
    )
    require(
        all(size % unit == 0 for size, unit in zip(schedule.tile, units, strict=True)),
        f"the workers cannot share a tile of {list(schedule.tile)} evenly",
        f"make it a multiple of {list(units)}",
    )
    plain = schedule.teams == 1 and not schedule.resident
    require(plain, "this family has neither teams nor resident tiles", "leave them out")
    require(
        len(schedule.copies) in (0, 2) and set(schedule.copies) <= set(copies),
        "the copies are not this family's",
        f"name one of {list(copies)} for each operand",
    )
    require(
        len(schedule.padding) in (0, 2) and all(p.is_aligned_pad for p in schedule.padding),
        "the padding would misalign the shared tiles",
        "give each of the two a pad that is a multiple of 16 bytes, a period and no swizzle",
    )


def check_stages(plan: Plan, stage_bytes: int, other_bytes: int, fewest: int) -> None:
    stages, target = plan.schedule.stages, plan.target
    fitting = (target.shared_bytes - other_bytes) // max(stage_bytes, 1)
    require(stages >= fewest, f"{stages} stages are too few", f"set stages = {fewest} or more")
    require(
        stages <= fitting,
        f"{stages} stages of {stage_bytes} bytes exceed the {target.shared_bytes} bytes "
        f"of shared memory on {target.arch}",
        f"set stages = {fitting}" if fitting >= fewest else "choose a smaller tile",
    )
