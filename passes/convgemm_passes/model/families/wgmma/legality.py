"""Which wgmma schedules can run."""

from ...contraction import Contraction
from ...schedule import Plan, require
from ...target import Target
from ..tiled import check_boxes, check_stages
from .geometry import (
    CONTROL_BYTES,
    DEPTH_BYTES,
    LARGEST_CLUSTER,
    MOST_STAGES,
    RING_ALIGNMENT,
    SLAB,
    WARP_ROWS,
    can_keep_b,
    drain_bytes,
    element_bytes,
    has_room_for_parts,
    most_sums,
    possible_copies,
    segments_agree,
    slot_bytes,
    stage_bytes,
    suits_tail,
    workgroups,
)
from .memory import swizzles


def suits(problem: Contraction, target: Target) -> bool:
    types = {x.dtype for x in problem.factors}
    return target.chip.wgmma and (types in ({"f16"}, {"bf16"}) or types <= {"i8", "u8"})


def check(plan: Plan) -> None:
    schedule = plan.schedule
    (rows, columns, depth), (sharing, across) = schedule.tile, schedule.workers
    require(
        suits(plan.problem, plan.target),
        f"{plan.target.arch} has no wgmma for {plan.problem.a.dtype}",
        'use the family "fma"',
    )
    check_boxes(plan, WARP_ROWS)
    require(
        across == 1 and sharing * schedule.teams <= 3 and schedule.teams <= 2,
        "wgmma needs one to three consumer warpgroups, stacked along M",
        "set workers = [1, 1], or workers = [2, 1] or [3, 1] with teams = 1",
    )
    require(
        rows % (SLAB * sharing) == columns % 16 == depth * element_bytes(plan) % DEPTH_BYTES == 0
        and rows * columns <= most_sums(sharing),
        f"{sharing} warpgroups cannot hold a tile of {list(schedule.tile)}",
        f"make it a multiple of {[SLAB * sharing, 16, DEPTH_BYTES // element_bytes(plan)]}, "
        f"with at most {most_sums(sharing)} outputs",
    )
    require(suits_tail(plan), "a tail needs every channel of a pixel", "widen the tile")
    require(segments_agree(plan), "the two sums need different copies", "change the boxes")
    if schedule.clustered:
        require(
            1 < schedule.splits <= LARGEST_CLUSTER and workgroups(plan) == plan.tiles,
            f"a cluster has 2 to {LARGEST_CLUSTER} workgroups, each with one tile",
            "set clustered = false",
        )
    if not schedule.copies:
        return
    require(len(schedule.copies) == 2, "there are two operands", "name a copy for each")
    for side, copy in enumerate(schedule.copies):
        possible = possible_copies(plan, side)
        cause = f"{copy!r} cannot copy these boxes of {'AB'[side]}"
        require(copy in possible, cause, f'use "{possible[0]}"')
    if schedule.padding:
        require(len(schedule.padding) == 3, "three tiles are shared", "give each a padding")
        for side in (0, 1):
            widths = [p.swizzle for p in swizzles(plan, side)]
            require(
                schedule.padding[side] in swizzles(plan, side),
                f"wgmma cannot read {'AB'[side]} with this padding",
                f"give it no pad and a swizzle from {widths}",
            )
        require(
            schedule.padding[2].is_aligned_pad and not schedule.padding[2].offset,
            "the padding would misalign the result's shared tile",
            "give it a pad that is a multiple of 16 bytes, a period and no swizzle",
        )
    other = RING_ALIGNMENT + CONTROL_BYTES + drain_bytes(plan)
    if schedule.resident:
        require(can_keep_b(plan), "a workgroup's tiles do not share B", "set resident = false")
        other += plan.steps * slot_bytes(plan, 1)
    require(schedule.stages <= MOST_STAGES, "there are too many stages", f"use {MOST_STAGES}")
    check_stages(plan, stage_bytes(plan), other, fewest=2)
    require(has_room_for_parts(plan), "the stages cannot hold a tile's sums", "use more stages")
