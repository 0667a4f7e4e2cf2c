"""The loop over a workgroup's tiles. The next tile is copied while this one is multiplied."""

from collections.abc import Callable, Sequence
from typing import Protocol

from ..builder import Index, less
from .factors import Factor
from .frame import Frame, Place
from .results import MakeTail, Results

type MakeFactor = Callable[[Frame, int], Factor]


class Multiplier(Protocol):
    carried: list[Index]  # from one tile to the next

    def hold(self) -> None:
        """Loads the filter into registers, or starts its sums."""

    def multiply(self, origin: Place, stage: Index) -> None:
        """Does one tile's products, and hands any outputs to the results."""

    def release(self) -> None:
        """Stages the filter's sums."""


def bind(
    frame: Frame, make: MakeFactor, head: MakeFactor, tail: MakeTail
) -> tuple[list[Factor], Results]:
    """Declares the kernel's tensors, in the order of its bindings."""
    sides = (0, 1) if frame.roles.image is frame.roles.problem.a else (1, 0)
    factors = {x: (head if x == 0 and frame.problem.head else make)(frame, x) for x in sides}
    return [factors[0], factors[1]], Results(frame, tail)


def run(
    frame: Frame,
    factors: Sequence[Factor],
    results: Results,
    multiplier: Multiplier,
    wait: Callable[[], None] = lambda: None,
) -> None:
    """`wait` waits for the thread's asynchronous copies."""
    shared = [x for x in factors if x.is_shared]
    streams = [x for i, x in enumerate(factors) if x.is_shared and i != frame.block.held]
    drains = results.is_staged and not frame.roles.sums_pixels
    if frame.has_one_tile:
        streams = []
    has_tail = frame.geometry.tail is not None
    single = frame.geometry.stages == 1
    late = [x for x in streams if single and x.is_asynchronous]

    for complete in [x.fetch(frame.tile(frame.share), 0) for x in shared]:
        complete()
    if shared:
        wait()
        frame.kernel.barrier()
    multiplier.hold()

    stage: list[Index] = [0]
    with frame.each_tile(stage, multiplier.carried) as number:
        now, following = (0, 0) if single else (stage[0], stage[0] ^ 1)
        origin, ahead = frame.tile(number), frame.tile(number + frame.shares)
        wanted = less(number + frame.shares, frame.tiles)
        completions = [x.fetch(ahead, following, wanted) for x in streams if x not in late]
        multiplier.multiply(origin, now)
        if (drains or has_tail or (streams and single)) and not any(x.waits for x in streams):
            frame.kernel.barrier()
        for complete in completions + [x.fetch(ahead, following, wanted) for x in late]:
            complete()
        if drains:
            results.drain(origin)
        if has_tail and drains:
            frame.kernel.barrier()
        results.end_tile(origin, number // frame.shares)
        if streams or ((drains or has_tail) and not frame.has_one_tile):
            wait()
            frame.kernel.barrier()
        stage[0] = following

    if frame.roles.sums_pixels:
        multiplier.release()
        frame.kernel.barrier()
        results.drain(frame.slice)
