"""Vector loads, multiply-adds and workgroup barriers: what SPIR-V, NVVM and ROCDL all have."""

import math
from collections.abc import Callable

from ..kernels import main_loop, vectors
from ..kernels.builder import Index, Value
from ..kernels.epilogue import Epilogue
from ..kernels.gather import Step, load_chunks
from ..kernels.kernel import Kernel, grid
from ..kernels.main_loop import Role, Sync, Tile
from ..kernels.tensor import Tensor
from ..kernels.thin import loop
from ..kernels.thin.factors import Factor
from ..kernels.thin.frame import Frame
from ..kernels.thin.window import Window
from ..model.families import fma
from ..model.families.fma import ELEMENT_BYTES, VECTOR
from ..model.schedule import Plan


def emit(plan: Plan, parameters: int) -> Kernel:
    kernel = Kernel(plan.target, parameters, fma.threads(plan), grid(plan.tiles, plan.target))
    rings = _Ring(kernel, plan, 0), _Ring(kernel, plan, 1)
    copies = [_Copy(kernel, plan, side, ring) for side, ring in enumerate(rings)]
    role = Role(_Barriers(kernel, plan), copies, _MicroTile(kernel, plan, rings))
    main_loop.run(kernel, plan, role)
    return kernel


def emit_window(plan: Plan, parameters: int) -> Kernel:
    frame = Frame(plan, parameters)
    factors, results = loop.bind(frame, Factor)
    loop.run(frame, factors, results, Window(frame, factors, results))
    return frame.kernel


class _Ring:
    """An operand's stages, as an array of vectors along K."""

    def __init__(self, kernel: Kernel, plan: Plan, side: int) -> None:
        self._kernel, self._tile = kernel, fma.shared_tile(plan, side)
        self._element = vectors.vector_type(plan.problem.accumulator, VECTOR)
        shape = f"{plan.schedule.stages}x{self._tile.bytes // 16}x{self._element}"
        self._memref = kernel.allocate_shared(shape)

    def read(self, stage: Index, row: Index, k: Index) -> Value:
        return self._kernel.impure(f"memref.load {self._at(stage, row, k)}", self._element)

    def write(self, stage: Index, row: Index, k: Index, value: Value) -> None:
        self._kernel.effect(f"memref.store {value}, {self._at(stage, row, k)}")

    def _at(self, stage: Index, row: Index, k: Index) -> str:
        place = self._tile.offset(row, 0) // 16 + k * ELEMENT_BYTES // 16
        stage, place = (self._kernel.cast("index_cast", x, "index") for x in (stage, place))
        return f"{self._memref}[{stage}, {place}] : {self._memref.type}"


class _Copy:
    """Loads into registers; converts and stores once the products in between are done."""

    def __init__(self, kernel: Kernel, plan: Plan, side: int, ring: _Ring) -> None:
        self._kernel, self._side, self._ring = kernel, side, ring
        self._gather = fma.gather(plan, side)
        self._tensor = Tensor(
            kernel, plan.problem.factors[side], self._gather.dim, self._gather.vector
        )

    def fetch(self, step: Step, stage: Index) -> Callable[[], None]:
        loaded = load_chunks(self._tensor, self._gather, self._kernel.thread, self._side, step)

        def complete() -> None:
            for chunk, value in loaded:
                with self._kernel.when(chunk.present):
                    wide = vectors.widen(value, self._tensor.access.dtype)
                    self._ring.write(stage, chunk.line, chunk.position, wide)

        return complete


class _MicroTile:
    def __init__(self, kernel: Kernel, plan: Plan, rings: tuple[_Ring, _Ring]) -> None:
        self._kernel, self._rings, self._depth = kernel, rings, plan.schedule.tile[2]
        self._rows, self._columns = (fma.owned(plan, side, kernel.thread) for side in (0, 1))
        self._type = vectors.vector_type(plan.problem.accumulator, VECTOR)
        problem = plan.kernel_problem
        length = problem.out.vector(problem.n[-1], math.gcd(VECTOR, plan.schedule.boxes[1][-1]))
        self._epilogue = Epilogue(kernel, problem, problem.n[-1], length)

    def zeros(self) -> list[Index]:
        count = len(self._rows) * len(self._columns) // VECTOR
        return [self._kernel.constant(0, self._type)] * count

    def multiply(self, stage: Index, step: Index, sums: list[Index]) -> list[Index]:
        kernel, sums = self._kernel, list(sums)
        with kernel.loop(0, self._depth // VECTOR, 1, sums) as chunk:
            a, b = (
                [vectors.elements(ring.read(stage, line, chunk * VECTOR)) for line in lines]
                for ring, lines in zip(self._rings, (self._rows, self._columns), strict=True)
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
        runs = (run for total in sums for run in vectors.split(self._kernel.value(total), length))
        columns = [tile.rows[1].point(column) for column in self._columns[::length]]
        for row in self._rows:
            places = [[tile.batch, column, tile.rows[0].point(row)] for column in columns]
            for points, operands in [(points, self._epilogue.fetch(points)) for points in places]:
                self._epilogue.finish(points, next(runs), operands)


class _Barriers(Sync):
    """With two stages or more, one barrier a step separates every write from its reads."""

    def __init__(self, kernel: Kernel, plan: Plan) -> None:
        self._kernel, self._single = kernel, plan.schedule.stages == 1

    def after_write(self, stage: Index) -> None:
        self._kernel.effect("gpu.barrier memfence [#gpu.address_space<workgroup>]")

    def after_read(self, stage: Index, happened: object) -> None:
        if self._single:
            self.after_write(stage)
