"""What follows from a matrix schedule: its threads, tiles, copies and registers."""

import math
from typing import Any

from ...gather import Gather
from ...matrix import COOPERATIVE, MMA_SYNC, Matrix
from ...schedule import Plan, per_plan
from ...shared import Padding, SharedTile
from ...size import ceil_div
from ...target import Target
from ...types import BYTES
from ..tiled import runs_along_rows

MOST_REGISTERS = 256
_SPARE_REGISTERS = 36


def matrix(plan: Plan) -> Matrix:
    assert plan.instruction is not None
    return plan.instruction


def splits_factors(plan: Plan) -> bool:
    """Whether each f32 factor is two TF32 halves, and each product three instructions."""
    return _splits(matrix(plan), plan.target)


def _splits(instruction: Matrix, target: Target) -> bool:
    return (instruction.kind, instruction.dtype) == (MMA_SYNC, "f32") and not target.allows_tf32


def products_per_cycle(instruction: Matrix, target: Target) -> float:
    """Of one compute unit."""
    in_f32 = (
        1 / 8 if instruction.kind != MMA_SYNC else 1 / 6 if _splits(instruction, target) else 1 / 2
    )
    return target.chip.matrix_products * {"i8": 2, "f32": in_f32}.get(instruction.dtype, 1)


def width(plan: Plan) -> int:
    return BYTES[plan.problem.a.dtype]


def threads(plan: Plan) -> int:
    return math.prod(plan.schedule.workers) * plan.target.subgroup


def own_tile(plan: Plan) -> tuple[int, int]:
    """A subgroup's rows and columns."""
    tile, workers = plan.schedule.tile, plan.schedule.workers
    return tile[0] // workers[0], tile[1] // workers[1]


def unit(instruction: Matrix) -> tuple[int, int, int]:
    """The least tile whose fragments are read in whole 16 bytes a lane."""
    rows, columns, depth = instruction.shape
    if instruction.kind == MMA_SYNC:
        return rows, 2 * columns, depth
    chunk = 16 // BYTES[instruction.dtype]
    if instruction.kind == COOPERATIVE:
        return rows, columns, max(depth, chunk)
    return columns, rows, max(depth, instruction.layouts[0].thread[1] * chunk)


@per_plan
def transposed(plan: Plan, side: int) -> bool:
    """Whether the operand's shared tile runs along M or N, as its tensor does, and not along K."""
    access, rows = plan.problem.factors[side], plan.tilings[side].dims
    return matrix(plan).transposes_on_load and runs_along_rows(access, rows)


def shared_tile(plan: Plan, side: int) -> SharedTile:
    """Until the bank model has spoken, every line is padded by 16 bytes."""
    schedule = plan.schedule
    lines, length = (schedule.tile[side], schedule.tile[2])[:: -1 if transposed(plan, side) else 1]
    padding = schedule.padding[side] if schedule.padding else Padding(16)
    return SharedTile(lines, length * width(plan), padding)


def reads_through(instruction: Matrix, padding: Padding) -> bool:
    """A cooperative matrix's lines must be evenly spaced, and any fragment's line unbroken."""
    return not padding.offset and (padding.period == 1 or instruction.kind != COOPERATIVE)


def stage_bytes(plan: Plan) -> int:
    return shared_tile(plan, 0).bytes + shared_tile(plan, 1).bytes


def strip(plan: Plan) -> SharedTile:
    """Where a subgroup's sums pass on their way out, if its lanes do not hold whole runs."""
    instruction = matrix(plan)
    rows = 0 if instruction.layouts else instruction.shape[0]
    return SharedTile(rows, own_tile(plan)[1] * 4, Padding(32))


def rows_together(plan: Plan) -> int:
    """The neighbouring rows from which one lane can take its runs."""
    return strip(plan).lines or 1


@per_plan
def shared_bytes(plan: Plan) -> int:
    """The strips take the stages' place."""
    strips = strip(plan).bytes * math.prod(plan.schedule.workers)
    return max(plan.schedule.stages * stage_bytes(plan), strips)


@per_plan
def gather(plan: Plan, side: int) -> Gather:
    access, tilings = plan.problem.factors[side], plan.tilings
    store_axis = 0 if transposed(plan, side) else 1
    chunk = 16 // width(plan)
    return Gather.of(access, tilings[side], tilings[2], chunk, store_axis, threads(plan))


def is_asynchronous(plan: Plan, side: int) -> bool:
    plain = plan.target.is_ampere_or_later and not plan.problem.is_fed(side)
    return plain and all(gather(x, side).can_be_asynchronous(width(x)) for x in plan.segments)


def segments_agree(plan: Plan) -> bool:
    """Whether each of a tile's sums lays out its stages in the same way."""
    return len({(transposed(x, 0), transposed(x, 1)) for x in plan.segments}) == 1


def run_length(plan: Plan) -> int:
    """How many neighbouring outputs a lane takes through the epilogue at once."""
    problem, instruction = plan.kernel_problem, matrix(plan)
    most = instruction.layouts[2].count if instruction.layouts else 8
    most = math.gcd(most, plan.target.vector_limit, plan.schedule.boxes[1][-1])
    return problem.out.vector(problem.n[-1], most)


def fragment_line(instruction: Matrix, side: int, lane: Any) -> tuple[Any, Any]:
    """The line of a unit that a lane reads, and the byte at which it starts.

    Our B is the instruction's A, so that a lane's sums lie along N. Its lines are dealt out so
    that those sums are neighbours.
    """
    layout, across = instruction.layouts[1 - side], 1 - side
    line, each = layout.place(lane, across), unit(instruction)[2] // layout.thread[side]
    if side == 1:
        sums = instruction.layouts[2]
        rest, element = divmod(line, sums.element[0])
        outer, thread = divmod(rest, sums.thread[0])
        line = thread * sums.count + outer * sums.element[0] + element
    return line, layout.place(lane, side) * (each * BYTES[instruction.dtype])


@per_plan
def registers(plan: Plan) -> int:
    """An upper estimate, for each thread."""
    instruction, (rows, columns), lanes = matrix(plan), own_tile(plan), plan.target.subgroup
    depth = unit(instruction)[2] * width(plan) // 4
    if instruction.layouts:  # Some lanes may hold copies.
        lanes = math.prod(instruction.layouts[0].thread)
    copies = 3.5 if splits_factors(plan) else 1.5  # of each fragment
    total = rows * columns // plan.target.subgroup + copies * (rows + columns) * depth / lanes
    for side in (0, 1):
        copy = gather(plan, side)
        words = 0 if is_asynchronous(plan, side) else ceil_div(copy.vector * width(plan), 4)
        total += copy.loads * words + min(copy.loads, 8) * 1.5
    return int(ceil_div(total + _SPARE_REGISTERS, 8)) * 8


@per_plan
def occupancy(plan: Plan) -> int:
    return int(plan.target.occupancy(threads(plan), registers(plan), shared_bytes(plan)))
