"""Where each output of a resampling reads along one axis."""

from dataclasses import dataclass
from fractions import Fraction

import numpy as np
import numpy.typing as npt

type Positions = npt.NDArray[np.int64]

_WIDEST = 1 << 30  # A kernel's coordinates have 32 bits.


@dataclass(frozen=True)
class Place:
    """Output `o` along `letter` reads element `(o*step + offset) // divisor` of `size`.

    It reads none before the `first` or after the `last`, but those instead.
    """

    letter: str
    size: int
    first: int
    last: int
    step: int = 1
    offset: int = 0
    divisor: int = 1

    def positions(self, outputs: int) -> Positions:
        unbounded = (np.arange(outputs) * self.step + self.offset) // self.divisor
        return np.clip(unbounded, self.first, self.last)

    @classmethod
    def fitted(cls, letter: str, size: int, positions: Positions) -> "Place | None":
        """The one that gives exactly these, with a small divisor.

        The line must pass through each position's unit interval. At an end it may pass beyond.
        """
        outputs, first, last = np.arange(len(positions)), int(positions.min()), int(positions.max())
        if first < 0 or last >= size:
            return None
        floors = np.where(positions > first, positions, -np.inf)
        ceilings = np.where(positions < last, positions + 1, np.inf)
        least, most = -float(size), float(size)
        for _ in range(64):  # The two points that it misses by most say which way to turn it.
            slope = (least + most) / 2
            rises = np.argmax(floors - slope * outputs) > np.argmin(ceilings - slope * outputs)
            least, most = (slope, most) if rises else (least, slope)
        for bits in range(16):
            for guess in (1, 0, slope):
                step, divisor = Fraction(guess).limit_denominator(1 << bits).as_integer_ratio()
                lowest = (positions * divisor - step * outputs)[positions > first]
                place = cls(
                    letter,
                    size,
                    first,
                    last,
                    step,
                    int(lowest.max()) if lowest.size else 0,
                    divisor,
                )
                fits = max(abs(step) * len(outputs), size * divisor) < _WIDEST
                if fits and np.array_equal(place.positions(len(outputs)), positions):
                    return place
        return None
