"""What follows from a wgmma schedule: its threads, its tiles and its copies."""

import math
from dataclasses import replace
from typing import Any

from ... import caching
from ...gather import Gather
from ...halo import Halo, halo_of
from ...pointwise import PointwiseTiles
from ...schedule import Plan, per_plan
from ...shared import Padding, SharedTile
from ...size import ceil_div, divides, typical
from ...target import Target
from ...tensor_map import LONGEST_SIDE, MapAxis, tensor_map
from ...tiling import Tiling
from ...types import BYTES
from ..tiled import runs_along_rows

WARPGROUP = 128  # threads
SLAB, WARP_ROWS = 64, 16  # rows of one instruction, and a warp's share of them
DEPTH_BYTES = 32  # K of one instruction
STRIP = 64  # columns that a warp passes through shared memory at a time
RING_ALIGNMENT = 1024
CONTROL_BYTES = 512  # drafts of tensor maps, and barriers

MOST_STAGES, LARGEST_CLUSTER = 12, 8


def workgroups(plan: Plan) -> int:
    """One for each compute unit. To keep B, each must meet the same columns in all its tiles."""
    units = plan.target.chip.units
    if plan.schedule.resident:
        units -= units % typical(plan.tilings[1].tiles)
    return min(plan.tiles, units) if isinstance(plan.tiles, int) else units


def cluster_units(target: Target, size: int) -> int:
    """A cluster stays within a group of units. All groups but one are certain to have 16."""
    units = target.chip.units
    return units if size <= 2 else (units // 16 - 1) * (16 - 16 % size)


def can_keep_b(plan: Plan) -> bool:
    units, columns = plan.target.chip.units, plan.tilings[1].tiles
    return (
        not plan.problem.batch
        and plan.schedule.splits == 1
        and isinstance(plan.tilings[2].tiles, int)
        and isinstance(columns, int)
        and units % columns <= units // 32
        and typical(plan.tiles) > units
    )


def most_sums(sharing: int) -> int:
    """Of a tile that so many warpgroups share. Three have fewer registers each."""
    return sharing * WARPGROUP * (128 if sharing < 3 else 64)


def consumer_warps(plan: Plan) -> int:
    return 4 * plan.schedule.workers[0] * plan.schedule.teams


def streamed(plan: Plan) -> tuple[int, ...]:
    """The operands that pass through the ring."""
    return (0,) if plan.schedule.resident else (0, 1)


@per_plan
def transposed(plan: Plan, side: int) -> bool:
    """Whether the operand's shared tile runs along M or N, as its tensor does, and not along K."""
    return runs_along_rows(plan.problem.factors[side], plan.tilings[side].dims)


def shared_tile(plan: Plan, side: int) -> SharedTile:
    schedule = plan.schedule
    lines, length = (schedule.tile[side], schedule.tile[2])[:: -1 if transposed(plan, side) else 1]
    if halo := halo_in_use(plan, side):
        lines, length = halo.lines(lines), length // halo.taps
    padding = schedule.padding[side] if schedule.padding else Padding()
    return SharedTile(lines, length * element_bytes(plan), padding)


def slot_bytes(plan: Plan, side: int) -> int:
    """The room that an operand takes in a stage."""
    tile_bytes = plan.schedule.tile[side] * plan.schedule.tile[2] * element_bytes(plan)
    if halo_in_use(plan, side):
        tile_bytes = shared_tile(plan, side).bytes
    return int(ceil_div(tile_bytes, RING_ALIGNMENT) * RING_ALIGNMENT)


def stage_bytes(plan: Plan) -> int:
    return sum(slot_bytes(plan, side) for side in streamed(plan))


def staged_type(plan: Plan) -> str:
    """The type in which sums pass through shared memory on their way to the epilogue."""
    problem = plan.kernel_problem
    return problem.epilogue.rounding.dtype if problem.epilogue.rounding else problem.accumulator


def strip_rows(plan: Plan) -> int:
    """That a warp passes through shared memory at a time. A pooling needs all of its own."""
    return WARP_ROWS if plan.problem.pooling else 2 * WARP_ROWS // BYTES[staged_type(plan)]


def staging_tile(plan: Plan) -> SharedTile:
    """A warp's strip. A row of 32-bit elements takes two lines."""
    lines = strip_rows(plan) * BYTES[staged_type(plan)] // 2
    return SharedTile(lines, 128, plan.schedule.padding[2] if plan.schedule.padding else Padding())


def held_rows(plan: Plan) -> int:
    """Of the tiles that a workgroup's teams work on at once."""
    return plan.schedule.tile[0] * plan.schedule.teams


def drain_bytes(plan: Plan) -> int:
    """The shared memory that sums pass through."""
    if plan.problem.tail:
        return int(PointwiseTiles(plan.problem.tail, plan.target).bytes(held_rows(plan)))
    return staging_tile(plan).bytes * consumer_warps(plan)


def ring_bytes(plan: Plan) -> int:
    kept = plan.steps * slot_bytes(plan, 1) * plan.schedule.resident
    return plan.schedule.stages * stage_bytes(plan) + kept


def residuals(plan: Plan) -> list[int]:
    """Those of the epilogue's tensors that have an element for each of a tile's."""
    problem = plan.kernel_problem
    extras = enumerate(problem.extras)
    return [i for i, x in extras if x.runs_along(problem.n) and x.uses(problem.m[-1:])]


def residual_bytes(plan: Plan) -> int:
    """The room in which the first would wait for a tile's sums, or zero if it cannot."""
    problem, schedule = plan.kernel_problem, plan.schedule
    if problem.tail or schedule.clustered or not (found := residuals(plan)):
        return 0
    access = problem.extras[found[0]]
    whole = access.vector(problem.n[-1], run_length(plan)) == 8 and BYTES[access.dtype] == 2
    return whole * 2 * held_rows(plan) * schedule.tile[1]


def held_residual_bytes(plan: Plan) -> int:
    """It waits there wherever the stages leave room."""
    if not (size := residual_bytes(plan)):
        return 0
    used = RING_ALIGNMENT + CONTROL_BYTES + drain_bytes(plan) + ring_bytes(plan)
    return size if used + size <= plan.target.shared_bytes else 0


def suits_tail(plan: Plan) -> bool:
    """Whether a tile holds every channel of its pixels, in order."""
    problem, columns = plan.problem, plan.tilings[1]
    return problem.tail is None or (len(problem.n) == columns.tiles == 1 and not problem.batch)


def staged_at(plan: Plan, row: Any, column: Any) -> tuple[Any, Any]:
    """The line and the byte of an element of a strip."""
    width = BYTES[staged_type(plan)]
    line, byte = divmod(column * width, 128)
    return row * (width // 2) + line, byte


def parts_tile(plan: Plan) -> SharedTile:
    """In a cluster, a workgroup's sums take the place of its stages."""
    rows, columns, _ = plan.schedule.tile
    return SharedTile(rows, 4 * columns, Padding(32))


def has_room_for_parts(plan: Plan) -> bool:
    room = plan.schedule.stages * stage_bytes(plan)
    return not plan.schedule.clustered or parts_tile(plan).bytes <= room


@per_plan
def run_length(plan: Plan) -> int:
    """How many neighbouring outputs a lane takes through the epilogue at once."""
    problem = plan.kernel_problem
    longest = 2 if problem.tail else 4 if plan.schedule.clustered else 8
    return problem.out.vector(problem.n[-1], math.gcd(longest, plan.schedule.boxes[1][-1]))


def spreads_rows(plan: Plan) -> bool:
    """Whether the lanes that read a narrow strip together take rows that share no bank.

    Neighbouring rows are better where they share sectors of memory.
    """
    apart = plan.schedule.tile[1] > STRIP or divides(16, plan.problem.n[-1].extent)
    wide = run_length(plan) == 8 and BYTES[staged_type(plan)] == 2
    return apart and wide and not plan.problem.pooling


def live_depths(plan: Plan) -> list[int]:
    """Where a step's instructions start, but for those that are always past the end of K."""
    k, unit = plan.tilings[2], DEPTH_BYTES // element_bytes(plan)
    extent = k.dims[-1].extent
    whole_lines = (
        isinstance(extent, int)
        and not plan.problem.addend
        and k.box[-1] == k.box_volume
        and k.box_volume % unit == 0
    )
    return [
        x for x in range(0, k.size, unit) if not whole_lines or x % k.box_volume < typical(extent)
    ]


def lines_and_length(plan: Plan, side: int) -> tuple[Tiling, Tiling]:
    """The tilings that run down an operand's shared tile, and along its lines."""
    rows, k = plan.tilings[side], plan.tilings[2]
    return (k, rows) if transposed(plan, side) else (rows, k)


@per_plan
def possible_halo(plan: Plan, side: int) -> Halo | None:
    outer, inner = lines_and_length(plan, side)
    turned, width = transposed(plan, side), element_bytes(plan)
    if (side == 1 and not turned) or inner.box_volume * width < DEPTH_BYTES:
        return None
    halo = halo_of(
        plan.problem.factors[side], outer, inner, DEPTH_BYTES // width if turned else SLAB
    )
    return halo if halo and halo.pitch <= LONGEST_SIDE and _plain_map(plan, side) else None


def halo_in_use(plan: Plan, side: int) -> Halo | None:
    return possible_halo(plan, side) if plan.schedule.copies[side : side + 1] == ("halo",) else None


def possible_copies(plan: Plan, side: int) -> list[str]:
    """The best first."""
    if plan.problem.is_fed(side):
        return ["gather"]
    halo = not plan.problem.addend and possible_halo(plan, side)
    by_engine = all(_plain_map(x, side) for x in plan.segments)
    return ["halo"] * bool(halo) + ["tma"] * by_engine + ["gather"]


def segments_agree(plan: Plan) -> bool:
    """Whether the same stages, barriers and instructions serve each of a tile's sums."""
    ways = {
        (side, transposed(x, side), is_asynchronous(x, side))
        for x in plan.segments
        for side in (0, 1)
    }
    return len(ways) == 2


def map_of(plan: Plan, side: int) -> list[MapAxis]:
    axes = _plain_map(plan, side) or []
    if halo := halo_in_use(plan, side):
        axes[1] = replace(axes[1], side=halo.pitch)
    return axes


def _plain_map(plan: Plan, side: int) -> list[MapAxis] | None:
    inner = lines_and_length(plan, side)[1]
    if inner.size % inner.box_volume:
        return None
    return tensor_map(plan.problem.factors[side], plan.tilings[side], plan.tilings[2], inner)


@per_plan
def gather(plan: Plan, side: int) -> Gather:
    access, tilings = plan.problem.factors[side], plan.tilings
    store_axis = 0 if transposed(plan, side) else 1
    chunk, shifts = 16 // element_bytes(plan), not plan.problem.is_fed(side)
    return Gather.of(access, tilings[side], tilings[2], chunk, store_axis, WARPGROUP, shifts)


def is_asynchronous(plan: Plan, side: int) -> bool:
    return not plan.problem.is_fed(side) and gather(plan, side).can_be_asynchronous(
        element_bytes(plan)
    )


def is_cached(plan: Plan, side: int) -> bool:
    access, inner = plan.problem.factors[side], lines_and_length(plan, side)[1]
    line = min(inner.size, typical(inner.dims[-1].extent)) * element_bytes(plan)
    # Lines that straddle the cache's are two short ones. Only a copy that is made once gains.
    straddles = typical(inner.dims[-1].extent) * element_bytes(plan) % caching.LINE_BYTES
    if straddles and side not in streamed(plan):
        line = min(line, straddles)
    return caching.is_cached(access, line, plan.target)


def element_bytes(plan: Plan) -> int:
    return BYTES[plan.problem.a.dtype]
