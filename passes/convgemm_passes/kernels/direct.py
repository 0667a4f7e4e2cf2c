"""The direct loop: a thread, or a team of them, sums one vector of outputs straight from memory."""

from ..model import combiners
from ..model.families import direct
from ..model.schedule import Plan
from . import vectors
from .builder import Index, equal
from .epilogue import Epilogue
from .kernel import Kernel, grid
from .main_loop import share_of_k, tile_loop
from .team import Team, combined
from .tensor import Tensor
from .walk import Walk


def emit(plan: Plan, parameters: int) -> Kernel:
    problem, schedule = plan.kernel_problem, plan.schedule
    outputs, reduction = direct.outputs(plan), direct.reduction(plan)
    (deep, length, unroll), (size, teams) = schedule.tile, schedule.workers
    kernel = Kernel(plan.target, parameters, size * teams, grid(outputs.tiles, plan.target))
    along = reduction.dims[-1] if deep > 1 else outputs.dims[-1]
    alone = problem.k[0].extent == 1 == size
    combiner = problem.combiner or combiners.ADD
    factors = [
        Tensor(kernel, x, along, deep * length, padding=combiners.identity(combiner, x.dtype))
        for x in problem.factors
    ]
    epilogue = Epilogue(kernel, problem, outputs.dims[-1], length)
    team = Team(kernel, size, direct.reads_along_sum(problem), problem.accumulator, length)

    with tile_loop(kernel, kernel.size(outputs.tiles)) as number:
        tile = kernel.in_order(number, kernel.size(outputs.tiles), plan.reversible)
        point = Walk(kernel, outputs, tile, {}).point(team.number * length)
        first, steps = share_of_k(kernel, reduction, schedule.splits, point)
        k = Walk(kernel, reduction, first, point.values)
        kind = vectors.vector_type(problem.accumulator, deep * length)
        sums: list[Index] = [
            kernel.constant(combiners.identity(combiner, problem.accumulator), kind)
        ]
        operands = epilogue.fetch([point]) if problem.prologue else []
        with kernel.loop(0, steps, 1, k.origin, sums):
            places = [(i * size + team.member) * deep for i in range(unroll)]
            terms = [[x.load([point, k.point(place)]) for x in factors] for place in places]
            for place, term in zip(places, terms, strict=True):
                wide = [
                    vectors.broadcast(vectors.widen(value, x.access.dtype), deep * length)
                    for value, x in zip(term, factors, strict=True)
                ]
                if problem.prologue:
                    element = epilogue.run(problem.prologue, wide[0], operands)
                    wide[0] = factors[0].masked(element, k.point(place).valid)
                total = kernel.value(sums[0])
                if problem.b:
                    sums[0] = vectors.multiply_add(wide[0], wide[1], total)
                else:  # Adding zero to a lone term could change the sign of a zero.
                    sums[0] = combined(kernel, combiner, [wide[0], total][: 1 if alone else 2])
            k.advance()
        part = combined(kernel, combiner, vectors.split(kernel.value(sums[0]), length))
        leader = point.only_if(equal(team.member, 0))
        epilogue.finish([leader], team.combine(combiner, part), epilogue.fetch([point]))
    return kernel
