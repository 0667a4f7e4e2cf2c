"""The direct loop: each thread sums one vector of outputs straight from memory."""

from ..model.families import direct
from ..model.schedule import Plan
from . import vectors
from .builder import Index
from .epilogue import Epilogue
from .kernel import Kernel, grid
from .main_loop import share_of_k, tile_loop
from .tensor import Tensor
from .walk import Walk


def emit(plan: Plan, parameters: int) -> Kernel:
    problem, schedule = plan.kernel_problem, plan.schedule
    outputs, reduction, length = direct.outputs(plan), direct.reduction(plan), schedule.tile[1]
    kernel = Kernel(plan.target, parameters, schedule.workers[1], grid(outputs.tiles, plan.target))
    factors = [Tensor(kernel, access, outputs.dims[-1], length) for access in problem.factors]
    epilogue = Epilogue(kernel, problem, outputs.dims[-1], length)

    with tile_loop(kernel, kernel.size(outputs.tiles)) as tile:
        point = Walk(kernel, outputs, tile, {}).point(kernel.thread * length)
        first, steps = share_of_k(kernel, reduction, schedule.splits, point)
        k = Walk(kernel, reduction, first, point.values)
        sums: list[Index] = [kernel.constant(0, vectors.vector_type(problem.accumulator, length))]
        with kernel.loop(0, steps, 1, k.origin, sums):
            terms = [[x.load([point, k.point(i)]) for x in factors] for i in range(reduction.size)]
            for term in terms:
                wide = [
                    vectors.broadcast(vectors.widen(value, x.access.dtype), length)
                    for value, x in zip(term, factors, strict=True)
                ]
                total = kernel.value(sums[0])
                sums[0] = (
                    vectors.multiply_add(wide[0], wide[1], total)
                    if problem.b
                    else vectors.add(wide[0], total)
                )
            k.advance()
        epilogue.finish([point], kernel.value(sums[0]), epilogue.fetch([point]))
    return kernel
