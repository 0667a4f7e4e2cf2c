"""The tiled kernel: cp.async keeps several stages ahead of ldmatrix and mma.sync."""

from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any

from ...kernels import main_loop
from ...kernels.builder import Index, Value
from ...kernels.gather import Step, chunks
from ...kernels.kernel import Kernel, grid
from ...kernels.main_loop import Barriers, Role, Tile
from ...kernels.matrix.stages import Stages, WordCopy
from ...kernels.matrix.strips import Strips
from ...model.families.matrix import geometry
from ...model.schedule import Plan
from ...model.size import ceil_div
from ..ptx import address, ptx, sync_warp
from . import tf32
from .fragments import Fragments, mma_sync
from .gather import copy_chunk

# Copies that are yet to start. They go between the products, which hide their arithmetic.
_Queue = deque[Callable[[], None]]


def emit(plan: Plan, parameters: int) -> Kernel:
    kernel = Kernel(plan.target, parameters, geometry.threads(plan), grid(plan.tiles, plan.target))
    kernel.attributes.append(f"nvvm.minctasm = {max(geometry.occupancy(plan), 1)} : i32")
    stages = Stages(kernel, plan)
    queue: _Queue = deque()
    copies = [
        _AsyncCopy(stages, side, segment, queue)
        if geometry.is_asynchronous(plan, side)
        else WordCopy(stages, side, segment)
        for segment in plan.segments
        for side in (0, 1)
    ]
    main_loop.run(kernel, plan, Role(_Groups(kernel, plan), copies, _MmaSync(stages, queue)))
    return kernel


def _issue(queue: _Queue, count: int) -> None:
    for _ in range(min(count, len(queue))):
        queue.popleft()()


class _AsyncCopy(WordCopy):
    def __init__(self, stages: Stages, side: int, plan: Plan, queue: _Queue) -> None:
        super().__init__(stages, side, plan)
        self._queue = queue

    def fetch(self, step: Step, stage: Index) -> Callable[[], None]:
        start = address(self._kernel, self._stages.array.memref, "i32")
        for _, chunk in chunks(self._gather, self._kernel.thread, self._side, step):
            place = start + self._place(stage, chunk)
            self._queue.append(partial(copy_chunk, self._tensor, chunk, place, cached=False))
        return lambda: _issue(self._queue, len(self._queue))


class _Groups(Barriers):
    """Each step's copies are a group. Only the oldest has to have arrived."""

    def __init__(self, kernel: Kernel, plan: Plan) -> None:
        super().__init__(kernel, plan)
        self._pending = plan.schedule.stages - 2

    def after_write(self, stage: Index) -> None:
        ptx(self._kernel, f"cp.async.commit_group; cp.async.wait_group {self._pending};")
        super().after_write(stage)


def _arithmetic(plan: Plan) -> tuple[Callable[[list[Value]], Any], Callable[..., list[Value]]]:
    """What to do with each fragment once it is loaded, and with each pair of them."""
    dtypes = [x.dtype for x in plan.problem.factors]
    if geometry.splits_factors(plan):
        return tf32.Halves.of, tf32.multiply_halves
    if dtypes[0] == "f32":
        return tf32.rounded, tf32.multiply_rounded
    return list, partial(mma_sync, dtypes)


class _MmaSync:
    def __init__(self, stages: Stages, queue: _Queue) -> None:
        self._stages, self._kernel, self._plan = stages, stages.kernel, stages.plan
        self._fragments, self._queue = Fragments(self._kernel), queue
        self._strips = Strips(stages, partial(sync_warp, self._kernel))
        self._base = address(self._kernel, stages.array.memref, "i32")
        self._starts = [range(0, side, 16) for side in geometry.own_tile(self._plan)]

    def start(self, tile: Tile) -> list[Index]:
        zero = self._kernel.constant(0, self._plan.problem.accumulator)
        return [zero] * (8 * len(self._starts[0]) * len(self._starts[1]))

    def multiply(self, stage: Index, step: Index, sums: list[Index]) -> list[Index]:
        schedule, sums = self._plan.schedule, list(sums)
        depths = range(0, schedule.tile[2], geometry.matrix(self._plan).shape[2])
        if geometry.splits_factors(self._plan):  # Unrolled, the halves would not fit the registers.
            _issue(self._queue, len(self._queue))
            with self._kernel.loop(0, len(depths), 1, sums) as i:
                self._add_products(stage, i * depths.step, sums)
            return sums
        # With two stages the copies are needed by the next step, so they start in its first half.
        turns = len(depths) if schedule.stages > 2 else ceil_div(len(depths), 2)
        each = ceil_div(len(self._queue), turns)
        for k in depths:
            self._add_products(stage, k, sums)
            _issue(self._queue, each)
        return sums

    def settle(self, sums: list[Index]) -> list[Index]:
        """The last steps' copies, of nothing, still write zeros."""
        ptx(self._kernel, "cp.async.wait_all;")
        self._kernel.barrier()
        return sums

    def drain(self, tile: Tile, sums: list[Index]) -> None:
        strips, lane, count = self._strips, self._stages.lane, 8 * len(self._starts[1])

        def write(number: int) -> None:
            for i in range(0, count, 2):
                offset = strips.tile.offset(lane // 4 + i % 4 * 4, lane % 4 * 8 + i // 4 * 32)
                pair = [self._kernel.value(x) for x in sums[number * count + i :][:2]]
                self._fragments.store(self._base + strips.start + offset, pair, pair[0].type, True)

        strips.drain(tile, write)

    def _add_products(self, stage: Index, k: Index, sums: list[Index]) -> None:
        prepare, multiply = _arithmetic(self._plan)
        a, b = ([self._load(stage, side, x, k) for x in self._starts[side]] for side in (0, 1))
        halves = [prepare(half) for x in b for half in (x[:2], x[2:])]
        for i, (x, y) in enumerate((x, y) for x in map(prepare, a) for y in halves):
            own = slice(4 * i, 4 * i + 4)
            sums[own] = multiply(x, y, [self._kernel.value(total) for total in sums[own]])

    def _load(self, stage: Index, side: int, row: int, k: Index) -> list[Value]:
        """Four matrices. A's follow one another down its rows first, and B's along K."""
        stages, turned = self._stages, geometry.transposed(self._plan, side)
        lane, (line, byte) = stages.lane, stages.corner_of(side, row, k)
        down, along = (lane // 8 % 2, lane // 16)[:: 1 if turned == bool(side) else -1]
        place = stages.place(stage, side, line + (down * 8 + lane % 8), byte + along * 16)
        return self._fragments.load_matrices(self._base + place, 4, turned)
