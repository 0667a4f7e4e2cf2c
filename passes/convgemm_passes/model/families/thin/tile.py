"""Where a workgroup's box of a tensor lies in shared memory.

Counts of workers may be arrays, so that one call describes many schedules.
"""

from collections.abc import Collection, Sequence
from typing import Any

from ...shared import Padding
from ...size import ceil_div
from ...types import BYTES
from .footprint import CHUNK, Footprint


class Tile:
    """Position `x` of an axis is stored at `x*stride + x//period*pad`. The unit is an element.

    Unless `padding` says otherwise, workers along the dimensions in `lanes` are an odd number
    of 16 bytes apart.
    """

    def __init__(
        self,
        footprint: Footprint,
        dtype: str,
        workers: Sequence[Any],
        lanes: Collection[int] | None,
        padding: Sequence[Padding] = (),
    ) -> None:
        self.footprint, self.dtype, self.workers = footprint, dtype, workers
        spans, unit = footprint.spans, 16 // BYTES[dtype]
        # Workers along a reversed dimension start below the first.
        self.margins = [self._reach(span.moves, -1) for span in spans]
        self.margins[-1] = ceil_div(self.margins[-1], CHUNK) * CHUNK
        self.counts = [
            margin + span.count + self._reach(span.moves, 1)
            for span, margin in zip(spans, self.margins, strict=True)
        ]
        self.outer = len(spans) - len(footprint.in_line)
        self.strides: list[Any] = list(footprint.in_line)
        self.pads: list[Any] = [0] * len(self.strides)
        self.periods = [1] * len(self.strides)
        line = max(unit, min(CHUNK, 16 // BYTES[footprint.access.dtype]))
        size = ceil_div(self.counts[self.outer] * self.strides[0], line) * line
        for j in reversed(range(self.outer)):
            if padding:
                pad, period = padding[j].pad // BYTES[dtype], padding[j].period
            else:
                period = 1 if lanes is None else spans[j].period
                moves = [move * (i in (lanes or ())) for i, move in enumerate(spans[j].moves)]
                crossed = lanes is None or self._reach(moves, 1) + self._reach(moves, -1) > 0
                pad = unit * (crossed & (size * period // unit % 2 == 0))
            self.strides.insert(0, size)
            self.pads.insert(0, pad)
            self.periods.insert(0, period)
            size = self.counts[j] * size + ceil_div(self.counts[j], period) * pad
        # A run may reach past the last line. Copies of the tile start in different banks.
        self.size = ((size + CHUNK) // unit + 1 | 1) * unit

    @property
    def bytes(self) -> Any:
        return self.size * BYTES[self.dtype]

    @property
    def padding(self) -> tuple[Padding, ...]:
        pairs = list(zip(self.pads, self.periods, strict=True))[: self.outer]
        width = BYTES[self.dtype]
        return tuple(Padding(int(pad) * width, period if pad else 1) for pad, period in pairs)

    def offset(self, positions: Sequence[Any]) -> Any:
        """Takes integers, arrays or a kernel's values."""
        axes = zip(positions, self.strides, self.pads, self.periods, strict=True)
        return sum(x * s + (x // period * pad if pad else 0) for x, s, pad, period in axes)

    def offset_of(self, point: Sequence[Any]) -> Any:
        """Of a point of the workgroup's box, in a tile that has no windows."""
        return self.offset(
            [
                sum(x * (rate // span.step) for x, rate in zip(point, span.rates, strict=True))
                for span in self.footprint.spans
            ]
        )

    def corner(self, worker: Sequence[Any]) -> Any:
        """What to add to the offset of a position in a worker's own footprint."""
        total = self.offset(self.margins)
        for i, place in enumerate(worker):
            total += place * self.offset([span.moves[i] for span in self.footprint.spans])
        return total

    def period_along(self, dim: int) -> int:
        """The period of the padding that a dimension meets."""
        axes = zip(self.footprint.spans, self.pads, self.periods, strict=True)
        return max((period for span, pad, period in axes if pad and span.rates[dim]), default=1)

    def _reach(self, moves: Sequence[int], sign: int) -> Any:
        pairs = zip(moves, self.workers, strict=True)
        return sum(abs(move) * (count - 1) for move, count in pairs if move * sign > 0)
