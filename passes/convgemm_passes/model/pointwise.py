"""A pointwise layer that runs in another layer's kernel: on its results, or to make its image."""

from dataclasses import dataclass
from typing import Any

from .contraction import Contraction, volume
from .size import ceil_div
from .target import Target
from .types import BYTES

ROWS, CHUNK = 16, 8  # pixels of a matrix instruction; elements of 16 bytes
VECTOR = 4  # of multiply-adds
LOADS = 8  # of the filter, that a thread has under way
_TURN, _CHANNEL, _BATCH = 500, 4, 1200  # cycles


@dataclass(frozen=True)
class PointwiseTiles:
    """Both the filter and the results that it meets have a line of channels for each row.

    Counts of rows may be arrays, and so may `sliced`.
    """

    problem: Contraction
    target: Target
    sliced: Any = None  # A head makes so many of its filters, for one slice of the image.

    @property
    def channels(self) -> int:
        return volume(self.problem.k)

    @property
    def filters(self) -> Any:
        return volume(self.problem.n) if self.sliced is None else self.sliced

    @property
    def uses_matrices(self) -> bool:
        return self.target.is_ampere_or_later and BYTES[self.problem.a.dtype] == 2

    @property
    def dtype(self) -> str:
        return self.problem.a.dtype if self.uses_matrices else self.problem.accumulator

    @property
    def pitch(self) -> int:
        """Lines are an odd number of 16 bytes apart, so that eight of them meet no bank twice."""
        unit = 16 // BYTES[self.dtype]
        return (self.channels // unit | 1) * unit

    @property
    def columns(self) -> int:
        """The filters that a warp, or a thread, takes at once."""
        if not self.uses_matrices:
            return VECTOR
        return 32 if self.sliced is not None or self.filters % 64 else 64

    def bytes(self, rows: Any) -> Any:
        return (ceil_div(rows, ROWS) * ROWS + self.filters) * self.pitch * BYTES[self.dtype]

    @property
    def latency(self) -> float:
        """The cycles of a turn. Each step along the channels waits for the one before."""
        return _TURN + _CHANNEL * self.channels * (self.columns / 32 if self.uses_matrices else 2)

    def preloading(self, threads: Any) -> Any:
        """The cycles in which the filter arrives."""
        length = CHUNK if self.uses_matrices else VECTOR
        return _BATCH * ceil_div(self.filters * self.channels, LOADS * length * threads)

    def work(self, rows: Any, subgroups: Any) -> tuple[Any, Any, Any]:
        """A subgroup's turns, and its instructions and wavefronts in each."""
        blocks, steps = ceil_div(self.filters, self.columns), self.problem.finishing_steps
        if not self.uses_matrices:
            turns = ceil_div(rows * blocks, subgroups * self.target.subgroup)
            return turns, 5.5 * self.channels + 4 * steps + 30, 3 * self.channels
        matrices = self.channels / 8 * (2 + self.columns / 8)
        finishing = self.columns / 16 * (25 + 6 * steps)
        turns = ceil_div(ceil_div(rows, ROWS) * blocks, subgroups)
        return turns, 0.75 * matrices + finishing + 30, matrices + self.columns
