"""The row kernel: reads each row once, and runs a program whose steps may span it."""

from ..model import combiners
from ..model.families import rows
from ..model.schedule import Plan
from . import vectors
from .builder import Value, select
from .epilogue import Epilogue
from .kernel import Kernel, grid
from .main_loop import tile_loop
from .team import Team, combined
from .tensor import Tensor
from .walk import Walk


def emit(plan: Plan, parameters: int) -> Kernel:
    problem, (size, teams) = plan.problem, plan.schedule.workers
    tiling, (_, length, held) = rows.rows(plan), plan.schedule.tile
    kernel = Kernel(plan.target, parameters, size * teams, grid(tiling.tiles, plan.target))
    image = Tensor(kernel, problem.a, problem.batch[-1], length)
    epilogue = Epilogue(kernel, problem, problem.batch[-1], length)
    team = Team(kernel, size, neighbours=True, dtype="f32", length=1)
    walk = Walk(kernel, rows.columns(plan), 0, {})
    columns = [walk.point((i * size + team.member) * length) for i in range(held)]

    def across_row(combiner: str, runs: list[Value]) -> Value:
        nothing = kernel.constant(combiners.identity(combiner, "f32"), "f32")
        parts = (combined(kernel, combiner, vectors.elements(x)) for x in runs)
        present = [select(at.valid, x, nothing) for at, x in zip(columns, parts, strict=True)]
        return team.combine(combiner, combined(kernel, combiner, list(map(kernel.value, present))))

    with tile_loop(kernel, kernel.size(tiling.tiles)) as number:
        tile = kernel.in_order(number, kernel.size(tiling.tiles), plan.reversible)
        row = Walk(kernel, tiling, tile, {}).point(team.number)
        places = [[row, column] for column in columns]
        values = [
            [vectors.widen(image.load(at, zero=False), problem.a.dtype), *epilogue.fetch(at)]
            for at in places
        ]
        for step in epilogue.program.steps:
            operands = [[known[i] for i in step.operands] for known in values]
            if step.op in combiners.ACROSS_ROW:
                runs = [vectors.broadcast(x, length) for (x,) in operands]
                results = [across_row(combiners.ACROSS_ROW[step.op], runs)] * held
            else:
                results = [epilogue.apply(step, each) for each in operands]
            for known, result in zip(values, results, strict=True):
                known.append(result)
        for at, known in zip(places, values, strict=True):
            epilogue.store(at, known[epilogue.program.result])
    return kernel
