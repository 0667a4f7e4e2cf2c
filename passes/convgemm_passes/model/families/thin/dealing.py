"""Deals the places of a sweep to a warp's lanes, so that they meet in few banks.

The padding that suits a tile's workers leaves gaps between places that neighbour in memory.
"""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...shared import conflicts
from ...target import Target
from .sweep import Sweep

_CHUNK_BYTES, _PHASE = 16, 8  # Shared memory serves so many lanes' chunks at once.


@dataclass(frozen=True)
class Deal:
    """Neighbouring `phases` take turns at runs of places that stay `together`.

    Where a place has two chunks, every other group of `flipped` lanes starts with the second.
    """

    together: int = _PHASE
    phases: int = 1
    flipped: int = 0

    def rank(self, thread: Any) -> Any:
        """The number of a thread's place."""
        if self.phases == 1:
            return thread
        start, phase = divmod(thread // _PHASE, self.phases)
        run, member = divmod(thread % _PHASE, self.together)
        return start * _PHASE * self.phases + (run * self.phases + phase) * self.together + member

    def flip(self, thread: Any) -> Any:
        return thread // self.flipped % 2 if self.flipped else 0


def best_deal(
    sweep: Sweep, size: int, address: Callable[[list[Any]], Any], threads: int, target: Target
) -> Deal:
    """For places of `size` bytes. The first of equals keeps most neighbours together."""
    if size < _CHUNK_BYTES or target.backend != "cuda":
        return Deal()
    lanes, used = np.arange(threads), math.prod(sweep.sides)

    def turns(deal: Deal) -> int:
        ranks = deal.rank(lanes)
        starts = address(sweep.place(ranks)) + deal.flip(lanes) * _CHUNK_BYTES
        phases = zip(starts.reshape(-1, _PHASE), ranks.reshape(-1, _PHASE), strict=True)
        banks = target.chip.banks
        return sum(conflicts(x[rank < used].tolist(), _CHUNK_BYTES, banks) for x, rank in phases)

    runs = [(_PHASE, 1), *itertools.product((4, 2), (2, 4))]
    flips = (0, 4, 2, 1) if size == 2 * _CHUNK_BYTES else (0,)
    deals = [Deal(*x, flip) for x in runs if threads % (_PHASE * x[1]) == 0 for flip in flips]
    return min(deals, key=turns, default=Deal())
