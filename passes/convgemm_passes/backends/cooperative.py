"""Vulkan's cooperative matrices. Their lanes' layouts are the driver's secret."""

import itertools

from ..kernels import main_loop
from ..kernels.builder import Index, Value
from ..kernels.kernel import Kernel, grid
from ..kernels.main_loop import Barriers, Role, Tile
from ..kernels.matrix.stages import Stages, WordCopy
from ..kernels.matrix.strips import Strips
from ..model.families.matrix import geometry
from ..model.schedule import Plan


def emit(plan: Plan, parameters: int) -> Kernel:
    kernel = Kernel(plan.target, parameters, geometry.threads(plan), grid(plan.tiles, plan.target))
    kernel.fixes_subgroups = True
    stages = Stages(kernel, plan)
    copies = [WordCopy(stages, side, x) for x in plan.segments for side in (0, 1)]
    main_loop.run(kernel, plan, Role(Barriers(kernel, plan), copies, _Cooperative(stages)))
    return kernel


class _Cooperative:
    def __init__(self, stages: Stages) -> None:
        self._stages, self._kernel, self._plan = stages, stages.kernel, stages.plan
        self._strips, matrix = Strips(stages, stages.kernel.barrier), geometry.matrix(stages.plan)
        self._shape = m, n, k = matrix.shape
        sides = zip(geometry.own_tile(self._plan), matrix.shape, strict=False)
        self._starts = [range(0, side, unit) for side, unit in sides]
        dtype = {"i8": "si8"}.get(matrix.dtype, matrix.dtype)
        self._types = (
            f'!gpu.mma_matrix<{m}x{k}x{dtype}, "AOp">',
            f'!gpu.mma_matrix<{k}x{n}x{dtype}, "BOp">',
            f'!gpu.mma_matrix<{m}x{n}x{self._plan.problem.accumulator}, "COp">',
        )

    def start(self, tile: Tile) -> list[Index]:
        zero = self._kernel.constant(0, self._plan.problem.accumulator)
        text = f"gpu.subgroup_mma_constant_matrix {zero} : {self._types[2]}"
        count = len(self._starts[0]) * len(self._starts[1])
        return [self._kernel.impure(text, self._types[2])] * count

    def multiply(self, stage: Index, step: Index, sums: list[Index]) -> list[Index]:
        signature = "{}, {} -> {}".format(*self._types)
        for k in range(0, self._plan.schedule.tile[2], self._shape[2]):
            a, b = ([self._load(stage, side, x, k) for x in self._starts[side]] for side in (0, 1))
            sums = [
                self._kernel.impure(
                    f"gpu.subgroup_mma_compute {x}, {y}, {total} : {signature}", self._types[2]
                )
                for (x, y), total in zip(itertools.product(a, b), sums, strict=True)
            ]
        return sums

    def settle(self, sums: list[Index]) -> list[Index]:
        return sums

    def drain(self, tile: Tile, sums: list[Index]) -> None:
        strips, columns = self._strips, self._starts[1]

        def write(number: int) -> None:
            for i, column in enumerate(columns):
                place = self._at(strips.start + 4 * column, strips.tile.offset(1, 0))
                self._kernel.effect(
                    f"gpu.subgroup_mma_store_matrix {sums[number * len(columns) + i]}, {place} "
                    f": {self._types[2]}, {self._stages.array.memref.type}"
                )

        strips.drain(tile, write)

    def _load(self, stage: Index, side: int, row: int, k: int) -> Value:
        stages = self._stages
        start = stages.place(stage, side, *stages.corner_of(side, row, k))
        by_columns = geometry.transposed(self._plan, side) == (side == 0)
        return self._kernel.impure(
            f"gpu.subgroup_mma_load_matrix {self._at(start, stages.tiles[side].offset(1, 0))} "
            f"{'transpose' * by_columns} : {stages.array.memref.type} -> {self._types[side]}",
            self._types[side],
        )

    def _at(self, place: Index, pitch: int) -> str:
        """A pitch counts the array's own elements, which are 16 bytes."""
        index = self._kernel.index(place // 16)
        return f"{self._stages.array.memref}[{index}] leadDimension {pitch // 16}"
