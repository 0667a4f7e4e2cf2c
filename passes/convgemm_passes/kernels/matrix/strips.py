"""Takes a subgroup's sums to the epilogue through shared memory, a strip of rows at a time."""

from collections.abc import Callable

from ...model.families.matrix import geometry
from ...model.size import ceil_div
from ...model.windows import Windows
from .. import vectors
from ..builder import Index, Value, less
from ..epilogue import Epilogue, Run
from ..main_loop import Tile
from .stages import Stages

_BATCH = 4  # runs whose loads are under way together


class Strips:
    """They take the place of the stages, which nothing may be reading or writing any more."""

    def __init__(self, stages: Stages, barrier: Callable[[], None]) -> None:
        """`barrier` orders a subgroup's accesses."""
        plan, problem = stages.plan, stages.plan.kernel_problem
        self._stages, self._kernel, self._barrier = stages, stages.kernel, barrier
        self.tile = geometry.strip(plan)
        self.start = stages.subgroup * self.tile.bytes
        self._epilogue = Epilogue(self._kernel, problem, problem.n[-1], geometry.run_length(plan))
        self._windows = Windows.of(problem, plan.tilings[0])

    def drain(self, tile: Tile, write: Callable[[int], None]) -> None:
        """`write` stores the strip with a given number."""
        plan, height = self._stages.plan, self.tile.lines
        (rows, columns), length = geometry.own_tile(plan), self._epilogue.length
        volume = self._windows.volume
        passes = ceil_div(height // volume * columns // max(length, 4), plan.target.subgroup)
        most = max(_BATCH * length // (4 * volume), 1)
        batch = max(n for n in range(1, most + 1) if passes % n == 0)
        for number in range(rows // height):
            write(number)
            self._barrier()
            with self._kernel.loop(0, passes // batch, 1) as i:
                self._finish(tile, number * height, [i * batch + j for j in range(batch)])
            self._barrier()
        self._kernel.barrier()

    def _finish(self, tile: Tile, top: int, passes: list[Index]) -> None:
        stages, length, windows = self._stages, self._epilogue.length, list[list[Run]]()
        span = max(length, 4)
        for number in passes:
            place = number * stages.plan.target.subgroup + stages.lane
            window, column = divmod(place, geometry.own_tile(stages.plan)[1] // span)
            runs: list[list[Run]] = [[] for _ in range(0, span, length)]
            for row in self._windows.rows(window):
                rows = tile.rows[0].point(stages.corner[0] + top + row)
                rows, left = rows.only_if(less(row, self.tile.lines)), column * span
                sums = self._read(self.tile.offset(row % self.tile.lines, left * 4), span)
                for i, each in zip(range(0, span, length), runs, strict=True):
                    points = [tile.batch, tile.rows[1].point(stages.corner[1] + left + i), rows]
                    run = vectors.concatenate(sums[i : i + length])
                    each.append((points, run, self._epilogue.fetch(points)))
            windows += runs
        for each in windows:
            self._epilogue.finish_window(each)

    def _read(self, offset: Index, count: int) -> list[Value]:
        words = (
            x for i in range(0, count, 4) for x in self._stages.read(self.start + offset + 4 * i)
        )
        return [
            self._kernel.cast("bitcast", x, self._stages.plan.problem.accumulator) for x in words
        ]
