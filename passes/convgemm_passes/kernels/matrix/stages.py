"""The ring of stages, and its filling through registers. It holds words, whatever the type."""

import functools
import operator
from collections.abc import Callable, Sequence

from ...model.families.matrix import geometry
from ...model.schedule import Plan
from .. import vectors
from ..builder import Index, Value, shifted
from ..epilogue import Evaluator
from ..gather import Chunk, Step, chunks
from ..kernel import Kernel
from ..shared import SharedArray
from ..tensor import Tensor, masked
from ..walk import Point


class Stages:
    """Places are in bytes."""

    def __init__(self, kernel: Kernel, plan: Plan) -> None:
        self.kernel, self.plan = kernel, plan
        self.array = SharedArray(kernel, "i32", geometry.shared_bytes(plan) // 4, 4)
        self.tiles = [geometry.shared_tile(plan, side) for side in (0, 1)]
        self.subgroup, self.lane = divmod(kernel.thread, plan.target.subgroup)
        places = zip(
            divmod(self.subgroup, plan.schedule.workers[1]), geometry.own_tile(plan), strict=True
        )
        self.corner = [x * side for x, side in places]  # of the subgroup's rows and columns

    def place(self, stage: Index, side: int, line: Index, byte: Index) -> Index:
        start = stage * geometry.stage_bytes(self.plan) + side * self.tiles[0].bytes
        return start + self.tiles[side].offset(line, byte)  # type: ignore[no-any-return]

    def corner_of(self, side: int, row: Index, k: Index) -> tuple[Index, Index]:
        """The line and the byte of one of the subgroup's rows at a depth."""
        row, width = self.corner[side] + row, geometry.width(self.plan)
        return (k, row * width) if geometry.transposed(self.plan, side) else (row, k * width)

    def read(self, place: Index) -> list[Value]:
        return vectors.elements(self.array.read(place // 4, 4))


class WordCopy:
    """Loads into registers; packs and stores once the products in between are done."""

    def __init__(
        self, stages: Stages, side: int, plan: Plan, reader: type[Tensor] = Tensor
    ) -> None:
        """`plan` is that of one of the tile's sums."""
        self._stages, self._side, self._kernel = stages, side, stages.kernel
        self._gather, self._width = geometry.gather(plan, side), geometry.width(plan)
        access, copy = plan.problem.factors[side], self._gather
        self._tensor = reader(self._kernel, access, copy.dim, copy.vector, as_bits=True)
        self._feed = None
        if side == 0 and (feed := plan.problem.feed):
            self._feed = Evaluator(self._kernel, feed.program, feed.extras, copy.dim, copy.vector)

    def fetch(self, step: Step, stage: Index) -> Callable[[], None]:
        loaded = [
            (element, chunk, [self._load(points) for points in chunk.loads])
            for element, chunk in chunks(self._gather, self._kernel.thread, self._side, step)
        ]

        def complete() -> None:
            for element, chunk, loads in loaded:
                words = self._packed([vectors.elements(load()) for load in loads], element)
                with self._kernel.when(chunk.present):
                    place = self._place(stage, chunk)
                    self._stages.array.write(place // 4, vectors.concatenate(words))

        return complete

    def _place(self, stage: Index, chunk: Chunk) -> Index:
        return self._stages.place(stage, self._side, chunk.line, chunk.position * self._width)

    def _load(self, points: Sequence[Point]) -> Callable[[], Value]:
        """Starts a load. Returns what gives its bits, or zero where nothing lies."""
        bits, (_, valid) = self._tensor.load(points, zero=False), self._tensor.locate(points)
        if (feed := self._feed) is None:
            return lambda: self._tensor.masked(bits, valid)
        operands, dtype = feed.fetch(points), feed.program.dtype

        def fed() -> Value:
            run = feed.result(vectors.reinterpreted(bits, dtype, feed.length), operands)
            return masked(
                self._kernel, vectors.reinterpreted(run, *vectors.shape_of(bits)), valid, 0
            )

        return fed

    def _packed(self, loads: list[list[Value]], element: int) -> list[Value]:
        """A chunk's four words. Under a transpose, each load gives it one element."""
        turned = self._gather.load_axis != self._gather.store_axis
        size = self._width * (1 if turned else self._gather.vector)
        word, byte = divmod(element * self._width, 4)
        if size >= 4:
            return [load[word] for load in loads] if turned else [x for load in loads for x in load]
        wide = (self._kernel.cast("extui", load[word], "i32") for load in loads)
        pieces = [shifted(x, -8 * byte) & ((1 << 8 * size) - 1) for x in wide]
        placed = [shifted(x, 8 * (i * size % 4)) for i, x in enumerate(pieces)]
        each = len(placed) // 4
        return [functools.reduce(operator.or_, placed[i * each :][:each]) for i in range(4)]
