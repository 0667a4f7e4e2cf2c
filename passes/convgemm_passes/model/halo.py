"""One copy of a row of pixels that serves several taps: each reads it a few lines further on."""

from dataclasses import dataclass
from typing import Any

from .contraction import Access, Axis, Space
from .size import divides
from .tiling import Tiling

# wgmma reads lines in runs of eight, which are evenly spaced.
RUN = 8
_WIDEST = 16  # halo


@dataclass(frozen=True)
class Halo:
    """A line of the shared tile is one pixel's channels."""

    width: int  # of a row of the tile's pixels
    taps: int
    dilation: int

    @property
    def pitch(self) -> int:
        return self.width + (self.taps - 1) * self.dilation

    @property
    def run_pitch(self) -> int:
        return self.pitch if self.width == RUN else RUN

    def lines(self, pixels: int) -> int:
        return -(-pixels // self.width) * self.pitch

    def line(self, pixel: Any, tap: Any) -> Any:
        return pixel // self.width * self.pitch + pixel % self.width + tap * self.dilation


def dilation_of(access: Access, pixels: Space, inner: Space) -> int | None:
    """If `inner` ends in taps and channels, and the pixels under those taps are neighbours."""
    if len(inner) < 2 or access.axes[-1:] != (Axis.along(inner[-1]),):
        return None
    steps = next((dict(axis.terms) for axis in access.axes if axis.uses(inner[-2:-1])), {})
    dilation = steps.pop(inner[-2].name, 0)
    return dilation if dilation > 0 and steps == {pixels[-1].name: 1} else None


def halo_of(access: Access, pixels: Tiling, inner: Tiling, together: int) -> Halo | None:
    """An instruction reads `together` pixels. A tile's `inner` must be whole taps of one row."""
    dilation, width, taps = (
        dilation_of(access, pixels.dims, inner.dims),
        pixels.box[-1],
        inner.per_tile,
    )
    if (
        dilation is None
        or not 0 < (taps - 1) * dilation <= _WIDEST
        or inner.counts[-1] != 1
        or not divides(taps, inner.dims[-2].extent)
        or pixels.per_tile != 1
        or (width != RUN and width % together)
    ):
        return None
    return Halo(width, taps, dilation)
