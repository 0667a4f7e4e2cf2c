"""Which matrix schedules can run."""

from ...contraction import Contraction
from ...schedule import Plan, require
from ...target import Target
from ..tiled import check_boxes, check_gathering, check_stages
from .geometry import (
    matrix,
    products_per_cycle,
    reads_through,
    rows_together,
    segments_agree,
    shared_bytes,
    stage_bytes,
    threads,
    unit,
)


def suits(problem: Contraction, target: Target) -> bool:
    """A consumer card's multiply-adds are faster than three TF32 products."""
    found = target.matrix_for(x.dtype for x in problem.factors)
    return found is not None and products_per_cycle(found, target) >= target.chip.fma_lanes


def check(plan: Plan) -> None:
    schedule, target = plan.schedule, plan.target
    require(
        suits(plan.problem, target),
        f"{target.arch} has no matrix instruction for {plan.problem.a.dtype}",
        'use the family "fma"',
    )
    check_boxes(plan, rows_together(plan))
    require(segments_agree(plan), "the two sums need different tiles", "choose another family")
    require(
        not (plan.problem.feed and target.is_spirv),
        "under Vulkan this family cannot compute on a factor's way in",
        'use the family "fma"',
    )
    units = [x * n for x, n in zip(unit(matrix(plan)), (*schedule.workers, 1), strict=True)]
    check_gathering(plan, threads(plan), units, ("gather",))
    if schedule.copies:
        require(
            all(reads_through(matrix(plan), x) for x in schedule.padding),
            "a fragment cannot be read through this padding",
            "leave out the period and the offset",
        )
        check_stages(plan, stage_bytes(plan), 0, fewest=2)
        require(
            shared_bytes(plan) <= target.shared_bytes,
            f"the sums' strips exceed the {target.shared_bytes} bytes of shared memory",
            "choose a narrower tile",
        )
