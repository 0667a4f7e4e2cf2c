"""The ring of stages in shared memory, and the barriers that hand a stage back and forth."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from ...kernels.builder import Flag, Index, all_of, equal
from ...kernels.kernel import Kernel
from ...kernels.main_loop import Sync
from ...model.families.wgmma import geometry
from ...model.families.wgmma.geometry import CONTROL_BYTES, RING_ALIGNMENT
from ...model.schedule import Plan
from ..ptx import address, arrive, fence_for_async_reads, ptx, wait

MAP_BYTES = 128


@dataclass(frozen=True)
class SharedMemory:
    """The addresses of the stages, of the drafts and barriers, and of the epilogue's strips."""

    stages: Index
    control: Index
    staging: Index

    @classmethod
    def for_any_of(cls, kernel: Kernel, plans: Sequence[Plan]) -> "SharedMemory":
        def allocate(size: int, alignment: int) -> Index:
            return address(kernel, kernel.allocate_shared(f"{size}xi8", alignment), "i32")

        ring = max(geometry.ring_bytes(x) + geometry.held_residual_bytes(x) for x in plans)
        start = allocate(ring + RING_ALIGNMENT, 16)
        strips = (geometry.drain_bytes(x) for x in plans if not x.problem.tail)
        return cls(
            (start + (RING_ALIGNMENT - 1)) // RING_ALIGNMENT * RING_ALIGNMENT,
            allocate(CONTROL_BYTES, MAP_BYTES),
            allocate(size, 16) if (size := max(strips, default=0)) else 0,
        )


class Ring:
    def __init__(self, kernel: Kernel, plan: Plan, memory: SharedMemory) -> None:
        self.kernel, self.plan, self._start = kernel, plan, memory.stages
        self.drafts, self.staging = memory.control, memory.staging
        self.residual = memory.stages + geometry.ring_bytes(plan)
        self._barriers = memory.control + 2 * MAP_BYTES

    def tile(self, stage: Index, side: int) -> Index:
        start = self._start + side * self.plan.schedule.stages * geometry.slot_bytes(self.plan, 0)
        return start + stage * geometry.slot_bytes(self.plan, side)

    def full(self, stage: Index) -> Index:
        return self._barriers + stage * 16

    def empty(self, stage: Index) -> Index:
        return self.full(stage) + 8

    def turn(self, team: Index) -> Index:
        return self.full(self.plan.schedule.stages) + team * 8

    @property
    def preloaded(self) -> Index:
        return self.turn(2)

    def arrival(self, stage: Index, side: int) -> Index:
        """The barrier at which a copy reports."""
        return self.full(stage) if side in geometry.streamed(self.plan) else self.preloaded

    def initialise(self, arrivals: Sequence[int]) -> None:
        """Takes the number of times that each operand's copy arrives in a step."""
        plan, warps = self.plan, 4 * self.plan.schedule.workers[0]
        counts = [(self.turn(team), warps) for team in range(2)]
        if plan.schedule.resident:
            counts.append((self.preloaded, plan.steps * arrivals[1]))
        streaming = sum(arrivals[side] for side in geometry.streamed(plan))
        for stage in range(plan.schedule.stages):
            counts += [(self.full(stage), streaming), (self.empty(stage), warps)]
        for barrier, count in counts:
            ptx(self.kernel, f"mbarrier.init.shared::cta.b64 [$0], {count};", barrier)
        fence_for_async_reads(self.kernel)


class ProducerSync(Sync):
    """Each copy signals the stage's full barrier in its own way."""

    def __init__(self, ring: Ring) -> None:
        self._ring = ring

    def before_write(self, stage: Index, lap: Index) -> None:
        wait(self._ring.kernel, self._ring.empty(stage), lap ^ 1)


class ConsumerSync(Sync):
    def __init__(self, ring: Ring, team: Index, fenced: bool) -> None:
        self._ring, self._kernel, self._team, self._fenced = ring, ring.kernel, team, fenced
        self._leader = equal(ring.kernel.thread % 32, 0)

    @contextmanager
    def turn(self, number: Index) -> Iterator[None]:
        """One team multiplies while the other drains. A parity cannot tell laps further apart."""
        alone = self._ring.plan.schedule.teams == 1
        if not alone:
            wait(self._kernel, self._ring.turn(self._team), (number + self._team + 1) % 2)
        yield
        if not alone:
            arrive(self._kernel, self._ring.turn(self._team ^ 1), self._leader)

    def before_read(self, stage: Index, lap: Index) -> None:
        self.wait_for(self._ring.full(stage), lap)

    def wait_for(self, barrier: Index, parity: Index) -> None:
        """cp.async reports without a fence, so its readers need one."""
        wait(self._kernel, barrier, parity)
        if not self._fenced:
            fence_for_async_reads(self._kernel)

    def after_read(self, stage: Index, happened: Flag) -> None:
        arrive(self._kernel, self._ring.empty(stage), all_of(self._leader, happened))
