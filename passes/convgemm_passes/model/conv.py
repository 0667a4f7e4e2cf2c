"""A convolution in any direction, and how its tensors are laid out.

Every direction is written as `result[n,g,k,o] = sum over c,t of image[n,g,c,window(o,t)] *
filter[g,k,c,t]`. Backward-data has a flipped filter and a spaced image. In backward-weight the
"filter" is the output gradient, `c` runs over the batch and `n` over the input's channels.
"""

import math
from dataclasses import dataclass
from typing import Literal

from .places import Place
from .size import Size, product
from .types import BYTES

# The dimensions in each axis of a tensor, outermost first: `n`, `g`, `c`, `k`, or the number of
# a window. ("n", "0", "1", "gc") is NHWC with groups.
type Layout = tuple[str, ...]
type Role = Literal["image", "filter", "result"]

FORWARD, BACKWARD_DATA, BACKWARD_WEIGHT = "forward", "backward-data", "backward-weight"


@dataclass(frozen=True)
class Window:
    """One spatial axis. Output `o` and tap `t` read position `o*stride + t*dilation - pad`.

    The image's element `i` lies at position `i*spacing`; every other position reads as zero.
    Or it lies at the `repeats` positions from `i*repeats` on, as after a nearest upsample.
    """

    size: Size
    taps: Size
    outputs: Size
    stride: int = 1
    dilation: int = 1
    pad: Size = 0
    spacing: int = 1
    flipped: bool = False
    repeats: int = 1

    @property
    def stays_inside(self) -> bool:
        """Whether it is certain to read nothing but the image's own elements."""
        match self:
            case Window(
                size=int(size), taps=int(taps), outputs=int(count), pad=int(pad), spacing=1
            ):
                last = (count - 1) * self.stride + (taps - 1) * self.dilation - pad
                return pad <= 0 and last < size * self.repeats
        return False

    @property
    def overlap(self) -> int:
        """Without dilation, the static taps that an output shares with the next."""
        return max(self.taps - self.stride, 0) if isinstance(self.taps, int) else 0


@dataclass(frozen=True)
class Conv:
    """`channels` and `filters` count one group's."""

    direction: str
    batch: Size
    groups: Size
    channels: Size
    filters: Size
    windows: tuple[Window, ...]

    def extent(self, axis: str, role: Role) -> Size:
        """The length of one axis of a layout."""
        return product(self._extent(letter, role) for letter in axis)

    def _extent(self, letter: str, role: Role) -> Size:
        if letter.isdigit():
            window = self.windows[int(letter)]
            return {"image": window.size, "filter": window.taps, "result": window.outputs}[role]
        return {"n": self.batch, "g": self.groups, "c": self.channels, "k": self.filters}[letter]

    def shape(self, operand: "Operand", role: Role) -> list[Size]:
        """Of the tensor that holds an operand: for a part, that is the whole."""
        sizes = [self.extent(axis, role) for axis in operand.layout]
        return [*sizes[:-1], operand.part.pitch] if operand.part else sizes

    @property
    def is_pointwise(self) -> bool:
        """Whether each output is one pixel's channels times a matrix."""
        return self.groups == 1 and all(
            x.taps == x.spacing == x.repeats == 1 and x.pad == 0 for x in self.windows
        )

    def separates(self, layout: Layout, role: Role) -> bool:
        """Whether no axis holds two dimensions that vary, groups aside."""
        return all(len(self.letters((axis.replace("g", ""),), role)) < 2 for axis in layout)

    def letters(self, layout: Layout, role: Role) -> str:
        """A layout's dimensions in memory order, without those of extent 1."""
        return "".join(letter for letter in "".join(layout) if self._extent(letter, role) != 1)


@dataclass(frozen=True)
class Part:
    """A tensor whose last axis, of `length`, lies at `start` in one of `pitch` elements."""

    start: int
    length: int
    pitch: int

    def keeps_vectors(self, dtype: str) -> bool:
        """Kernels need this: the vectors that its length allows must be aligned in the whole."""
        vector = math.gcd(self.length, 16 // BYTES.get(dtype, 1))
        return 1 < self.length < self.pitch and self.start % vector == self.pitch % vector == 0


@dataclass(frozen=True)
class Operand:
    dtype: str
    layout: Layout
    part: Part | None = None  # of a concatenation, or of what it is a slice of
    places: tuple[Place, ...] = ()  # In a resampling, the axes that it does not read one for one.
