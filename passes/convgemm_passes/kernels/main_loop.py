"""The one main loop: producers fill a ring of shared-memory stages, consumers multiply them."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Protocol

from ..model.contraction import SPLIT
from ..model.schedule import Plan
from ..model.size import ceil_div
from ..model.tiling import Tiling
from .builder import Flag, Index, equal, less, minimum, natural, select
from .gather import Step
from .kernel import Kernel
from .walk import Point, Walk, digits


@dataclass(frozen=True)
class Tile:
    batch: Point
    rows: tuple[Walk, Walk]
    first_step: Index
    steps: Index
    done: Index = 0  # steps of an earlier sum


class Copy(Protocol):
    def fetch(self, step: Step, stage: Index) -> Callable[[], None]:
        """Starts to copy an operand's tile. Returns what completes the copy."""


class Mma(Protocol):
    def start(self, tile: Tile) -> list[Index]:
        """Zeros for the sums."""

    def multiply(self, stage: Index, step: Index, sums: list[Index]) -> list[Index]:
        """Adds one stage's product. On return, the stages before it are no longer being read."""

    def settle(self, sums: list[Index]) -> list[Index]:
        """Waits for the last product."""

    def drain(self, tile: Tile, sums: list[Index]) -> None:
        """Passes the sums through the epilogue."""


class Sync:
    """What a role does at each point of the loop. By default, nothing."""

    @contextmanager
    def turn(self, number: Index) -> Iterator[None]:
        """Surrounds the main loop of a team's `number`th tile."""
        yield

    def before_write(self, stage: Index, lap: Index) -> None: ...

    def after_write(self, stage: Index) -> None: ...

    def before_read(self, stage: Index, lap: Index) -> None: ...

    def after_read(self, stage: Index, happened: Flag) -> None: ...


class Barriers(Sync):
    """With two stages or more, one barrier a step separates every write from its reads."""

    def __init__(self, kernel: Kernel, plan: Plan) -> None:
        self._kernel, self._single = kernel, plan.schedule.stages == 1

    def after_write(self, stage: Index) -> None:
        self._kernel.barrier()

    def after_read(self, stage: Index, happened: Flag) -> None:
        if self._single:
            self._kernel.barrier()


@dataclass(frozen=True)
class Role:
    """What some of the threads do: copy, multiply, or both."""

    sync: Sync
    copies: Sequence[Copy] = ()  # as many for each of the tile's sums
    mma: Mma | None = None
    team: Index = 0


def run(kernel: Kernel, plan: Plan, role: Role) -> None:
    """Takes the workgroup's tiles in turn."""
    stages, teams = plan.schedule.stages, plan.schedule.teams if role.mma else 1
    position: list[Index] = [0]  # in two laps of the ring
    with tile_loop(kernel, kernel.size(plan.tiles), position) as number:
        tile = _tile(kernel, plan, number)
        turn, team = divmod(number // kernel.workgroups, teams)
        start, added = natural(position[0], 2 * stages), plan.segments[1:]
        with kernel.when(teams == 1 or equal(team, role.team)):
            with role.sync.turn(turn):
                each = len(role.copies) // len(plan.segments)
                first = replace(role, copies=role.copies[:each])
                sums = _main_loop(kernel, plan, first, tile, start, None)
                for addend in added:
                    later = natural(start + tile.steps) % (2 * stages)
                    second = replace(tile, steps=addend.steps, done=tile.steps)
                    copying = replace(role, copies=role.copies[each:])
                    sums = _main_loop(kernel, addend, copying, second, later, sums)
            if role.mma:
                role.mma.drain(tile, sums)
        position[0] = (position[0] + tile.steps + sum(x.steps for x in added)) % (2 * stages)


def preload(kernel: Kernel, plan: Plan, copies: Sequence[Copy]) -> None:
    """Copies every step of an operand that all of the workgroup's tiles share."""
    tile, done = _tile(kernel, plan, kernel.workgroup), 0
    for segment, copy in zip(plan.segments, copies, strict=True):
        k = Walk(kernel, segment.tilings[2], 0, {})
        with kernel.loop(0, segment.steps, 1, k.origin) as i:
            copy.fetch(Step(tile.batch, tile.rows, k), i + done)()
            k.advance()
        done += segment.steps


def _main_loop(
    kernel: Kernel, plan: Plan, role: Role, tile: Tile, position: Index, sums: list[Index] | None
) -> list[Index]:
    stages, sync, mma = plan.schedule.stages, role.sync, role.mma
    k = Walk(kernel, plan.tilings[2], tile.first_step, tile.batch.values)
    writing, reading = list(divmod(position, stages)), list(divmod(position, stages))
    if sums is None:
        sums = mma.start(tile) if mma else []

    def advance(slot: list[Index]) -> None:
        stays = less(slot[1] + 1, stages)
        slot[:] = select(stays, slot[0], slot[0] ^ 1), select(stays, slot[1] + 1, 0)

    @contextmanager
    def producing(wanted: Flag) -> Iterator[None]:
        """Copies one step. The body runs while its loads are in flight."""
        lap, stage = writing
        step = Step(tile.batch.only_if(wanted), tile.rows, k)
        sync.before_write(stage, lap)
        completions = [copy.fetch(step, stage) for copy in role.copies]
        yield
        for complete in completions:
            complete()
        sync.after_write(stage)
        k.advance()
        advance(writing)

    # A role that does both keeps its copies ahead of its products.
    ahead = max(stages - 1, 1) if mma and role.copies else 0
    if ahead:
        with kernel.loop(0, ahead, 1, k.origin, writing) as i, producing(less(i, tile.steps)):
            pass

    previous: list[Index] = [0]
    with (
        kernel.loop(0, tile.steps, 1, k.origin, writing, reading, previous, sums) as i,
        producing(not ahead or less(i + ahead, tile.steps)),
    ):
        if mma:
            lap, stage = reading
            sync.before_read(stage, lap)
            sums[:] = mma.multiply(stage, i + tile.done, sums)
            sync.after_read(previous[0], less(0, i))
            previous[0] = stage
            advance(reading)
    if mma:
        sums = mma.settle(sums)
        sync.after_read(previous[0], less(0, tile.steps))
    return sums


@contextmanager
def tile_loop(kernel: Kernel, tiles: Index, *state: list[Index]) -> Iterator[Index]:
    if isinstance(tiles, int) and tiles <= kernel.workgroups:
        yield kernel.workgroup
    else:
        with kernel.loop(kernel.workgroup, tiles, kernel.workgroups, *state) as number:
            yield number


def share_of_k(kernel: Kernel, k: Tiling, splits: int, at: Point) -> tuple[Index, Index]:
    """The first step and the number of steps of the split that `at` belongs to."""
    steps = kernel.size(k.tiles, at.values)
    if splits == 1:
        return 0, steps
    each = ceil_div(steps, splits)
    first = at.values[SPLIT] * each
    if isinstance(steps, int) and steps % splits == 0:
        return first, each
    return first, minimum(each, steps - minimum(first, steps))


def _tile(kernel: Kernel, plan: Plan, number: Index) -> Tile:
    """Tiles that share their rows of A are neighbours, and so are groups, which share its lines."""
    m, n, k = plan.tilings
    counts = {dim.name: dim.extent for dim in plan.kernel_problem.batch if dim.name != "g"}
    counts["m tile"] = m.tiles
    counts |= {dim.name: dim.extent for dim in plan.kernel_problem.batch if dim.name == "g"}
    counts["n tile"] = n.tiles
    if plan.schedule.clustered:
        counts[SPLIT] = plan.schedule.splits
    radices = [kernel.size(count) for count in counts.values()]
    number = kernel.in_order(number, kernel.size(plan.tiles), plan.reversible)
    at = dict(zip(counts, digits(number, radices), strict=True))
    rows = Walk(kernel, m, at.pop("m tile"), at), Walk(kernel, n, at.pop("n tile"), at)
    return Tile(Point(at), rows, *share_of_k(kernel, k, plan.schedule.splits, Point(at)))
