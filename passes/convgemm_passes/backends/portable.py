"""Vector loads, multiply-adds and workgroup barriers: what SPIR-V, NVVM and ROCDL all have."""

import math
from collections.abc import Callable, Sequence
from functools import partial

from ..kernels import feed, main_loop, vectors
from ..kernels.builder import Index, Value
from ..kernels.epilogue import Epilogue
from ..kernels.gather import Step, load_chunks
from ..kernels.kernel import Kernel, grid
from ..kernels.main_loop import Barriers, Role, Sync, Tile
from ..kernels.shared import SharedArray
from ..kernels.tail import Tail
from ..kernels.tensor import Tensor
from ..kernels.thin import loop
from ..kernels.thin.factors import Factor
from ..kernels.thin.frame import Frame
from ..kernels.thin.head import Head
from ..kernels.thin.window import Window
from ..kernels.walk import Walk
from ..model.families import fma
from ..model.families.fma import ELEMENT_BYTES, VECTOR
from ..model.schedule import Plan
from ..model.windows import Windows


def emit(plan: Plan, parameters: int) -> Kernel:
    kernel = Kernel(plan.target, parameters, fma.threads(plan), grid(plan.tiles, plan.target))
    sources = [(_Direct if fma.is_direct(plan, x) else _Ring)(kernel, plan, x) for x in (0, 1)]
    copies = [source for source in sources if isinstance(source, _Ring)]
    added = [_Ring(kernel, x, side, copies[side]) for x in plan.segments[1:] for side in (0, 1)]
    sync, mma = Barriers(kernel, plan) if copies else Sync(), _MicroTile(kernel, plan, sources)
    main_loop.run(kernel, plan, Role(sync, copies + added, mma))
    return kernel


def emit_window(plan: Plan, parameters: int, reader: type[Tensor] = Tensor) -> Kernel:
    frame = Frame(plan, parameters)
    factors, results = loop.bind(frame, partial(Factor, reader=reader), Head, Tail)
    loop.run(frame, factors, results, Window(frame, factors, results))
    return frame.kernel


class _Ring:
    """An operand's stages, in vectors along K.

    It loads into registers, and converts and stores once the products in between are done.
    """

    def __init__(self, kernel: Kernel, plan: Plan, side: int, first: "_Ring | None" = None) -> None:
        """An addend's operand uses the stages of the `first` sum's."""
        self._kernel, self._side, self._tile = kernel, side, fma.shared_tile(plan, side)
        self._gather = copy = fma.gather(plan, side)
        self._tensor = feed.factor(kernel, plan.problem, side, copy.dim, copy.vector)
        elements = plan.schedule.stages * self._tile.bytes // ELEMENT_BYTES
        dtype = plan.problem.accumulator
        self._array: SharedArray = (
            first._array if first else SharedArray(kernel, dtype, elements, VECTOR)
        )

    def fetch(self, step: Step, stage: Index) -> Callable[[], None]:
        thread = self._kernel.thread
        loaded = list(load_chunks(self._tensor, self._gather, thread, self._side, step))

        def complete() -> None:
            for chunk, value in loaded:
                with self._kernel.when(chunk.present):
                    wide = vectors.widen(value, self._tensor.access.dtype)
                    self._array.write(self._at(stage, chunk.line, chunk.position), wide)

        return complete

    def read(self, tile: Tile, step: Index, stage: Index, row: Index, k: Index) -> Value:
        return self._array.read(self._at(stage, row, k), VECTOR)

    def _at(self, stage: Index, row: Index, k: Index) -> Index:
        place: Index = stage * self._tile.bytes + self._tile.offset(row, k * ELEMENT_BYTES)
        return place // ELEMENT_BYTES


class _Direct:
    """An operand of a pointwise layer that each thread reads for itself."""

    def __init__(self, kernel: Kernel, plan: Plan, side: int) -> None:
        self._kernel, self._side, self._k = kernel, side, plan.tilings[2]
        self._tensor = Tensor(kernel, plan.problem.factors[side], self._k.dims[0], VECTOR)

    def read(self, tile: Tile, step: Index, stage: Index, row: Index, k: Index) -> Value:
        along = Walk(self._kernel, self._k, tile.first_step + step, tile.batch.values)
        points = [tile.batch, tile.rows[self._side].point(row), along.point(k)]
        return vectors.widen(self._tensor.load(points), self._tensor.access.dtype)


class _MicroTile:
    _tile: Tile

    def __init__(self, kernel: Kernel, plan: Plan, sources: Sequence[_Ring | _Direct]) -> None:
        self._kernel, self._sources, self._depth = kernel, sources, plan.schedule.tile[2]
        self._rows, self._columns = (fma.owned(plan, side, kernel.thread) for side in (0, 1))
        self._type = vectors.vector_type(plan.problem.accumulator, VECTOR)
        problem = plan.kernel_problem
        length = problem.out.vector(problem.n[-1], math.gcd(VECTOR, plan.schedule.boxes[1][-1]))
        self._epilogue = Epilogue(kernel, problem, problem.n[-1], length)
        self._windows = Windows.of(problem, plan.tilings[0])

    def start(self, tile: Tile) -> list[Index]:
        self._tile = tile
        count = len(self._rows) * len(self._columns) // VECTOR
        return [self._kernel.constant(0, self._type)] * count

    def multiply(self, stage: Index, step: Index, sums: list[Index]) -> list[Index]:
        kernel, sums = self._kernel, list(sums)
        with kernel.loop(0, self._depth // VECTOR, 1, sums) as chunk:
            a, b = (
                [
                    vectors.elements(x.read(self._tile, step, stage, line, chunk * VECTOR))
                    for line in lines
                ]
                for x, lines in zip(self._sources, (self._rows, self._columns), strict=True)
            )
            for k in range(VECTOR):
                runs = [
                    vectors.concatenate([column[k] for column in b[j : j + VECTOR]])
                    for j in range(0, len(b), VECTOR)
                ]
                pairs = [(vectors.broadcast(row[k], VECTOR), run) for row in a for run in runs]
                sums[:] = [
                    vectors.multiply_add(x, y, kernel.value(total))
                    for (x, y), total in zip(pairs, sums, strict=True)
                ]
        return sums

    def settle(self, sums: list[Index]) -> list[Index]:
        return sums

    def drain(self, tile: Tile, sums: list[Index]) -> None:
        length = self._epilogue.length
        runs = [run for total in sums for run in vectors.split(self._kernel.value(total), length)]
        columns = [tile.rows[1].point(column) for column in self._columns[::length]]
        for number in range(len(self._rows) // self._windows.volume):
            rows = {i: tile.rows[0].point(self._rows[i]) for i in self._windows.rows(number)}
            windows = [
                [
                    (at, runs[i * len(columns) + j], self._epilogue.fetch(at))
                    for i, row in rows.items()
                    for at in [[tile.batch, column, row]]
                ]
                for j, column in enumerate(columns)
            ]
            for window in windows:
                self._epilogue.finish_window(window)
