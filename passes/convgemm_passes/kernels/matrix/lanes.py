"""Products by an instruction whose lane layouts are known, and leave each lane a run of sums."""

import itertools
from collections.abc import Callable

from ...model.families.matrix import geometry
from .. import vectors
from ..builder import Index, Value
from ..epilogue import Epilogue
from ..main_loop import Tile
from .stages import Stages

# Takes a lane's elements of the instruction's A and B, as words, and its sums.
type Instruction = Callable[[list[Value], list[Value], list[Value]], list[Value]]


class LaneMma:
    """A lane reads 16 bytes or more along K. Both factors deal them out to instructions alike."""

    def __init__(self, stages: Stages, instruction: Instruction) -> None:
        plan, problem = stages.plan, stages.plan.kernel_problem
        self._stages, self._kernel, self._instruction = stages, stages.kernel, instruction
        self._matrix = geometry.matrix(plan)
        self._unit, self._count = geometry.unit(self._matrix), self._matrix.layouts[2].count
        sides = zip(geometry.own_tile(plan), self._unit, strict=False)
        self._starts = [range(0, side, unit) for side, unit in sides]
        self._epilogue = Epilogue(self._kernel, problem, problem.n[-1], geometry.run_length(plan))

    def start(self, tile: Tile) -> list[Index]:
        zero = self._kernel.constant(0, self._stages.plan.problem.accumulator)
        return [zero] * (len(self._starts[0]) * len(self._starts[1]) * self._count)

    def multiply(self, stage: Index, step: Index, sums: list[Index]) -> list[Index]:
        values, count = [self._kernel.value(x) for x in sums], self._count
        words = self._matrix.layouts[0].count * geometry.width(self._stages.plan) // 4
        for k in range(0, self._stages.plan.schedule.tile[2], self._unit[2]):
            a, b = ([self._read(stage, side, x, k) for x in self._starts[side]] for side in (0, 1))
            for first in range(0, len(a[0]), words):
                for i, (row, column) in enumerate(itertools.product(a, b)):
                    own = slice(i * count, (i + 1) * count)
                    factors = column[first : first + words], row[first : first + words]
                    values[own] = self._instruction(*factors, values[own])
        return [*values]

    def settle(self, sums: list[Index]) -> list[Index]:
        return sums

    def drain(self, tile: Tile, sums: list[Index]) -> None:
        layout, lane, length = self._matrix.layouts[2], self._stages.lane, self._epilogue.length
        top, left = self._stages.corner
        top, left = top + layout.place(lane, 1), left + layout.place(lane, 0) * self._count
        values = iter(map(self._kernel.value, sums))
        offsets = [x + i for x in self._starts[1] for i in range(0, self._count, length)]
        columns = [tile.rows[1].point(left + offset) for offset in offsets]
        for row in self._starts[0]:
            places = [[tile.batch, column, tile.rows[0].point(top + row)] for column in columns]
            for points, operands in [(points, self._epilogue.fetch(points)) for points in places]:
                run = vectors.concatenate(list(itertools.islice(values, length)))
                self._epilogue.finish(points, run, operands)

    def _read(self, stage: Index, side: int, row: int, k: int) -> list[Value]:
        stages, layout = self._stages, self._matrix.layouts[0]
        line, byte = stages.corner_of(side, row, k)
        down, along = geometry.fragment_line(self._matrix, side, stages.lane)
        size = self._unit[2] // layout.thread[1] * geometry.width(stages.plan)
        place = stages.place(stage, side, line + down, byte + along)
        return [word for i in range(0, size, 16) for word in stages.read(place + i)]
