"""The family without tiles: each thread sums one vector of outputs straight from memory.

It serves depthwise convolutions, whose GEMMs are a single column, and split-K's final sum.
"""

from collections.abc import Iterator

from ..contraction import Contraction, Dim, volume
from ..schedule import Plan, Schedule, require, split_choices, split_cycles
from ..shared import Padding
from ..size import ceil_div, typical
from ..target import Target
from ..tiling import Tiling, line_box

_THREADS, _RESIDENT, _LOAD_LATENCY = 128, 8, 700
MOST_OUTPUTS = (1 << 32) - (1 << 16)  # They are numbered in 32 bits.


def suits(problem: Contraction, target: Target) -> bool:
    grouped = any(dim.name == "g" for dim in problem.batch)
    thin = grouped and min(volume(problem.m), volume(problem.n)) < 4
    return problem.b is None or (
        thin and volume(problem.batch + problem.m + problem.n) < MOST_OUTPUTS
    )


def candidates(problem: Contraction, target: Target) -> Iterator[Schedule]:
    widest = max(x.vector(_order(problem)[-1], 8) for x in problem.accesses)
    vector, depth = min(widest, target.vector_limit), volume(problem.k)
    most = 9
    if problem.b is None:  # Few outputs of many parts wait on memory: spread them, and load more.
        threads = target.chip.units * _THREADS
        while vector > 1 and typical(problem.out.elements) < vector * threads:
            vector //= 2
        most = 72 // vector
    unroll = ceil_div(depth, ceil_div(depth, most))
    workers = (1, min(_THREADS, target.threads))
    plan = Plan(problem, Schedule("direct", (1, vector, unroll), (), workers), target)
    tiles, steps = typical(outputs(plan).tiles), typical(reduction(plan).tiles)
    slots = target.chip.units * _RESIDENT
    for splits in (1,) if problem.b is None else split_choices(problem, tiles, steps, slots):
        yield Schedule("direct", plan.schedule.tile, (), workers, splits=splits)


def cycles(plan: Plan) -> float:
    waves = ceil_div(typical(outputs(plan).tiles), plan.target.chip.units * _RESIDENT)
    steps = ceil_div(typical(reduction(plan).tiles), plan.schedule.splits)
    return float(
        waves * steps * _LOAD_LATENCY
        + split_cycles(plan.problem, plan.target, plan.schedule.splits)
    )


def promote(plan: Plan) -> Schedule:
    return plan.schedule


def pad(plan: Plan) -> tuple[Padding, ...]:
    return ()


def check(plan: Plan) -> None:
    (rows, vector, _), workers = plan.schedule.tile, plan.schedule.workers
    widest = max(x.vector(_order(plan.problem)[-1], vector) for x in plan.problem.accesses)
    require(
        rows == workers[0] == 1 and vector == widest <= plan.target.vector_limit,
        f"a thread cannot take a tile of {rows} by {vector}",
        "give it one row of one aligned vector",
    )
    require(workers[1] <= plan.target.threads, "there are too many threads", "use fewer workers")


def outputs(plan: Plan) -> Tiling:
    """A workgroup's tile: a vector for each thread."""
    problem, vector = plan.kernel_problem, plan.schedule.tile[1]
    order = _order(plan.problem)
    dims = (*(dim for dim in problem.batch if dim not in order), *order)
    return Tiling(dims, line_box(dims, vector), vector * plan.schedule.workers[1])


def reduction(plan: Plan) -> Tiling:
    """A tile is what one iteration of the loop sums."""
    space, (deep, _, unroll) = plan.problem.k, plan.schedule.tile
    return Tiling(space, line_box(space, deep), deep * unroll * plan.schedule.workers[0])


def innermost(problem: Contraction) -> tuple[Dim, Dim]:
    """Of the sum's dimensions, and of the outputs'."""
    return problem.k[-1], _order(problem)[-1]


def reads_along_sum(problem: Contraction) -> bool:
    """Whether only the sum moves along the first factor's lines."""
    return not problem.a.runs_along(problem.batch + problem.m + problem.n)


def _order(problem: Contraction) -> tuple[Dim, ...]:
    """The parallel dimensions, ordered as in the tensor that most dimensions index: the image."""
    dims = problem.batch + problem.m + problem.n
    image = max(problem.factors, key=lambda x: sum(x.uses((dim,)) for dim in dims + problem.k))
    if problem.b is None and problem.out.bytes > image.bytes and volume(problem.k) == 1:
        image = problem.out  # It is upsampled.

    def position(dim: Dim) -> int:
        return next((i for i, axis in enumerate(image.axes) if axis.uses((dim,))), -1)

    return tuple(sorted(dims, key=position))
