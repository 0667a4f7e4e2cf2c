"""Shares out shared memory: copies and stages, then swizzles and padding."""

from dataclasses import replace

from ...schedule import Plan, Schedule
from ...shared import PADDINGS, Padding, SharedTile, Traffic, best_padding
from .cost import cycles
from .geometry import (
    CONTROL_BYTES,
    MOST_STAGES,
    RING_ALIGNMENT,
    can_keep_b,
    consumer_warps,
    element_bytes,
    gather,
    possible_copies,
    shared_tile,
    slot_bytes,
    stage_bytes,
    staged_type,
    staging_tile,
    transposed,
)

_SWIZZLES = (128, 64, 32, 16)


def promote(plan: Plan) -> Schedule:
    """Uses TMA where it can and is worth its set-up."""
    best = tuple(possible_copies(plan, side)[0] for side in (0, 1))
    choices = [_filled(plan, copies) for copies in dict.fromkeys((best, ("gather", "gather")))]
    usable = [choice for choice in choices if choice.schedule.stages >= 2]
    return min(usable, key=cycles, default=choices[0]).schedule


def _filled(plan: Plan, copies: tuple[str, ...]) -> Plan:
    """Keeps B if it fits, and fills what is left with stages."""
    plan = replace(plan, schedule=replace(plan.schedule, copies=copies, resident=False, padding=()))
    staging = SharedTile(16, 128, Padding(16)).bytes * consumer_warps(plan)
    room = plan.target.shared_bytes - RING_ALIGNMENT - CONTROL_BYTES - staging
    left = room - plan.steps * slot_bytes(plan, 1)
    resident = can_keep_b(plan) and left >= 3 * slot_bytes(plan, 0)
    stages = min(
        left // slot_bytes(plan, 0) if resident else room // stage_bytes(plan), MOST_STAGES
    )
    return replace(plan, schedule=replace(plan.schedule, stages=stages, resident=resident))


def pad(plan: Plan) -> tuple[Padding, ...]:
    banks = plan.target.chip.banks

    def swizzle(side: int) -> Padding:
        writes = gather(plan, side).traffic(32, element_bytes(plan))
        return best_padding(shared_tile(plan, side), swizzles(plan, side), (writes,), banks)

    if staged_type(plan) in ("f16", "bf16"):
        writes = Traffic([(lane % 16, lane // 16 * 16) for lane in range(32)], 16)
        reads = Traffic([(lane // 8, lane % 8 * 16) for lane in range(32)], 16)
    else:
        writes = Traffic([(lane // 4 * 2, lane % 4 * 8) for lane in range(32)], 8)
        reads = Traffic([(lane // 4, lane % 4 * 32) for lane in range(32)], 16)
    small = [p for p in PADDINGS if p.pad <= 16]
    return swizzle(0), swizzle(1), best_padding(staging_tile(plan), small, (writes, reads), banks)


def swizzles(plan: Plan, side: int) -> list[Padding]:
    if plan.schedule.copies[side] != "gather":
        line = plan.tilings[side if transposed(plan, side) else 2].box_volume
        return [Padding(swizzle=line * element_bytes(plan))]
    line_bytes = shared_tile(plan, side).line_bytes
    return [Padding(swizzle=width) for width in _SWIZZLES if line_bytes % width == 0]
