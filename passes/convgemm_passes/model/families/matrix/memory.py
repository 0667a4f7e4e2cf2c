"""Shares out shared memory: the stages, then their padding."""

from dataclasses import replace

from ...schedule import Plan, Schedule
from ...shared import PADDINGS, Padding, Traffic, best_padding
from . import geometry
from .cost import cycles


def promote(plan: Plan) -> Schedule:
    """A tile that travels through registers is one step ahead. cp.async can be further."""
    deep = all(geometry.is_asynchronous(plan, side) for side in (0, 1))
    base = replace(plan.schedule, copies=("gather", "gather"), stages=2, padding=())
    room = plan.target.shared_bytes // geometry.stage_bytes(replace(plan, schedule=base))
    choices = [replace(base, stages=n) for n in range(2, min(room, 6) + 1) if deep]
    return min(choices, key=lambda x: cycles(replace(plan, schedule=x)), default=base)


def traffic(plan: Plan, side: int) -> tuple[Traffic, Traffic]:
    """The reads and the writes of an operand's shared tile."""
    instruction, chip, lanes = geometry.matrix(plan), plan.target.chip, plan.target.subgroup
    places = [(lane % 8, 0) for lane in range(32)]  # Eight lines make a matrix.
    if instruction.layouts:
        order = (top + lane for top in range(0, lanes, 32) for lane in chip.read_order)
        places = [geometry.fragment_line(instruction, side, lane) for lane in order]
    size = geometry.own_tile(plan)[side] * plan.schedule.tile[2] * geometry.width(plan)
    reads = Traffic(places, 16, max(size // (16 * len(places)), 1))
    return reads, geometry.gather(plan, side).traffic(lanes, geometry.width(plan))


def pad(plan: Plan) -> tuple[Padding, ...]:
    """No padding may cost a unit a workgroup."""
    instruction = geometry.matrix(plan)
    planned = replace(plan, schedule=replace(plan.schedule, padding=()))
    chosen = [Padding(16), Padding(16)]

    def affordable(side: int, padding: Padding) -> bool:
        both = tuple(padding if i == side else x for i, x in enumerate(chosen))
        padded = replace(plan, schedule=replace(plan.schedule, padding=both))
        return (
            geometry.reads_through(instruction, padding)
            and geometry.shared_bytes(padded) <= plan.target.shared_bytes
            and geometry.occupancy(padded) >= geometry.occupancy(planned)
        )

    for side in (0, 1):
        fitting = [padding for padding in PADDINGS if affordable(side, padding)]
        tile = geometry.shared_tile(planned, side)
        chosen[side] = best_padding(tile, fitting, traffic(plan, side), plan.target.chip.banks)
    return tuple(chosen)
