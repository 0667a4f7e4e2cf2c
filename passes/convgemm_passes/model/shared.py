"""Tiles in shared memory, and the bank model that chooses their padding."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any


@dataclass(frozen=True)
class Padding:
    """`pad` unused bytes follow every `period` lines.

    Or, with an `offset`, chunk `x` of 16 bytes is stored at `x + x // offset`, as in ExecuTorch.

    Or, with a `swizzle`, the tile is stored as panels of that many bytes across, in which
    16-byte chunks are exchanged as TMA and wgmma expect.
    """

    pad: int = 0
    period: int = 1
    swizzle: int = 0
    offset: int = 0

    @property
    def is_aligned_pad(self) -> bool:
        """Whether it only pads, and leaves every line aligned for 16-byte accesses."""
        return (
            self.swizzle == 0
            and self.period > 0
            and min(self.pad, self.offset) == 0
            and self.pad % 16 == 0
        )


@dataclass(frozen=True)
class SharedTile:
    lines: int
    line_bytes: int
    padding: Padding = Padding()

    @property
    def bytes(self) -> int:
        if self.padding.offset:
            return int(self.offset(self.lines, 0))
        return self.lines * self.line_bytes + self.lines // self.padding.period * self.padding.pad

    def offset(self, line: Any, byte: Any) -> Any:
        """Where a byte of a line is stored. Takes integers or a kernel's values."""
        width = self.padding.swizzle
        if self.padding.offset:
            plain = line * self.line_bytes + byte
            return plain + plain // (16 * self.padding.offset) * 16
        if not width:
            return line * self.line_bytes + line // self.padding.period * self.padding.pad + byte
        turn = line // (128 // width) % (width // 16)
        chunk = (byte % width // 16) ^ turn
        return byte // width * (self.lines * width) + line * width + chunk * 16 + byte % 16


@dataclass(frozen=True)
class Traffic:
    """One shared-memory instruction: each lane's (line, byte), and how often it runs."""

    places: Sequence[tuple[int, int]]
    width: int
    repeats: int = 1


def conflicts(starts: Sequence[int], width: int, banks: int) -> int:
    """Counts the cycles that an instruction takes whose lanes move `width` bytes from `starts`.

    Lanes are served in phases that ask for one word a bank at best. A phase takes as long as
    its busiest bank has distinct words.
    """
    lanes, total = banks * 4 // max(width, 4), 0
    for first in range(0, len(starts), lanes):
        phase = starts[first : first + lanes]
        words = {(start + byte) // 4 for start in phase for byte in range(0, width, 4)}
        total += max(Counter(word % banks for word in words).values())
    return total


def wavefronts(tile: SharedTile, traffic: Traffic, banks: int) -> int:
    starts = [tile.offset(line, byte) for line, byte in traffic.places]
    return conflicts(starts, traffic.width, banks) * traffic.repeats


def best_padding(
    tile: SharedTile, choices: Iterable[Padding], traffic: Sequence[Traffic], banks: int
) -> Padding:
    """The choice with the fewest wavefronts; of those, the smallest; of those, the first."""

    def score(padding: Padding) -> tuple[int, int]:
        padded = replace(tile, padding=padding)
        return sum(wavefronts(padded, t, banks) for t in traffic), padded.bytes

    return min(choices, key=score)


# Lines stay aligned for 16-byte accesses.
PADDINGS = (Padding(), *(Padding(pad, period) for pad in (16, 32) for period in (1, 2, 4, 8)))
OFFSETS = tuple(Padding(offset=period) for period in (8, 16, 32))
