"""Shares out shared memory: copies and stages, then swizzles and padding."""

from dataclasses import replace

from ...schedule import Plan, Schedule
from ...shared import PADDINGS, Padding, Traffic, best_padding
from ...types import BYTES
from .cost import cycles
from .geometry import (
    CONTROL_BYTES,
    MOST_STAGES,
    RING_ALIGNMENT,
    STRIP,
    can_keep_b,
    drain_bytes,
    element_bytes,
    gather,
    possible_copies,
    residual_bytes,
    run_length,
    shared_tile,
    slot_bytes,
    stage_bytes,
    staged_at,
    staged_type,
    staging_tile,
    transposed,
)

_SWIZZLES = (128, 64, 32, 16)
_LEAST_STAGES = 3  # beside a residual


def promote(plan: Plan) -> Schedule:
    """Uses TMA where it can and is worth its set-up."""
    best = tuple(possible_copies(plan, side)[0] for side in (0, 1))
    choices = [_filled(plan, copies) for copies in dict.fromkeys((best, ("gather", "gather")))]
    usable = [choice for choice in choices if choice.schedule.stages >= 2]
    return min(usable, key=cycles, default=choices[0]).schedule


def _filled(plan: Plan, copies: tuple[str, ...]) -> Plan:
    """Makes room for a residual, keeps B if it fits, and fills what is left with stages."""
    plan = replace(plan, schedule=replace(plan.schedule, copies=copies, resident=False, padding=()))
    padded = replace(plan, schedule=replace(plan.schedule, padding=(Padding(16),) * 3))
    room = plan.target.shared_bytes - RING_ALIGNMENT - CONTROL_BYTES - drain_bytes(padded)
    if room - residual_bytes(plan) >= _LEAST_STAGES * stage_bytes(plan):
        room -= residual_bytes(plan)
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

    small = [p for p in PADDINGS if p.pad <= 16]
    staging = best_padding(staging_tile(plan), small, staging_traffic(plan), banks)
    return swizzle(0), swizzle(1), staging


def staging_traffic(plan: Plan) -> tuple[Traffic, Traffic]:
    """The reads and the writes that take a strip through shared memory."""
    width, length, lanes = BYTES[staged_type(plan)], run_length(plan), range(32)
    across, size = min(STRIP // length, 32), min(length * width, 16)
    places = [staged_at(plan, lane // across, lane % across * length) for lane in lanes]
    reads = Traffic(places, size, staging_tile(plan).lines * 128 // (32 * size))
    if width == 2:
        return reads, Traffic([staged_at(plan, x % 16, x // 16 * 8) for x in lanes], 16, 4)
    return reads, Traffic([staged_at(plan, x // 4, x % 4 * 2) for x in lanes], 8, 8)


def swizzles(plan: Plan, side: int) -> list[Padding]:
    if plan.schedule.copies[side] != "gather":
        line = plan.tilings[side if transposed(plan, side) else 2].box_volume
        return [Padding(swizzle=line * element_bytes(plan))]
    line_bytes = shared_tile(plan, side).line_bytes
    return [Padding(swizzle=width) for width in _SWIZZLES if line_bytes % width == 0]
