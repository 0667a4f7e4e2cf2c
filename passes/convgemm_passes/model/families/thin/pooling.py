"""A pooling in a thin kernel.

A thread takes small windows whole. If they overlap, so do the tiles. Of a global pooling each
thread has a part, which shared memory joins to the tile's part. If an image has several tiles, a
second kernel joins those.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from ...contraction import SPLIT, Access, Axis, Contraction, Dim, Outlet
from ...program import Program
from ...size import ceil_div
from .block import SHARED

if TYPE_CHECKING:
    from .geometry import Geometry

_LARGEST_WINDOW = 16
SUM_BYTES, BUFFERS = 4, 2


@dataclass(frozen=True)
class Pooling:
    geometry: "Geometry"
    outlet: Outlet

    @cached_property
    def sides(self) -> dict[int, int]:
        """From a window to the next, along each dimension that is pooled."""
        roles = self.geometry.roles
        return {i: n for i in roles.pixels if (n := self.outlet.side(roles.dims[i])) > 1}

    @cached_property
    def taps(self) -> dict[int, int]:
        """Of a window, along those."""
        return {i: n + self.geometry.roles.overlaps[i] for i, n in self.sides.items()}

    @property
    def volume(self) -> int:
        return math.prod(self.taps.values())

    def windows(self, i: int) -> Any:
        """How many a tile has along any dimension, if need be in part."""
        own = self.geometry.box[i] - self.geometry.roles.overlaps[i]
        return np.maximum(own // self.sides.get(i, 1), 1)

    @cached_property
    def kept(self) -> tuple[int, ...]:
        """The result's other dimensions."""
        roles = self.geometry.roles
        return tuple(i for i in roles.order(roles.problem.out) if i not in self.sides)

    @cached_property
    def entries(self) -> Any:
        """The elements of a global pooling that a tile adds to."""
        return math.prod(self.geometry.box[i] for i in self.kept)

    @cached_property
    def parts(self) -> Any:
        """The most threads that add to one of those."""
        geometry = self.geometry
        by_drain = geometry.threads // (self.entries // geometry.drain_vector)
        staged = geometry.stages_result
        return staged * by_drain + (1 - staged) * geometry.count(tuple(self.sides))

    @property
    def bytes(self) -> Any:
        return self.outlet.is_global * BUFFERS * SUM_BYTES * self.entries * self.parts

    @cached_property
    def tiles(self) -> Any:
        """Of one window."""
        return math.prod(ceil_div(n, self.geometry.box[i]) for i, n in self.sides.items())

    @property
    def fits(self) -> Any:
        geometry, roles = self.geometry, self.geometry.roles
        plain = roles.filter is roles.problem.b and not roles.phases and roles.columns != ()
        if not plain or any(roles.spacing[i] > 1 for i in self.sides):
            return False
        if self.outlet.is_global:
            return self.parts > 0
        whole: Any = self.volume <= _LARGEST_WINDOW
        if self.outlet.overlaps:  # Tiles would store some results twice, and start anywhere.
            alone = len(roles.problem.results) == 1 and not roles.problem.head
            whole &= alone and geometry.block.copies[0] == SHARED
        for i, n in self.taps.items():
            in_block = geometry.block.sides[i] % n == 0
            held = geometry.box[i] >= n if roles.overlaps[i] else geometry.box[i] % n == 0
            whole = whole & held & (geometry.stages_result | in_block)
        return whole

    def split(self) -> tuple[Contraction, Contraction]:
        """The kernel that leaves a part for each tile, and the one that joins them."""
        roles, box, outlet = self.geometry.roles, self.geometry.box, self.outlet
        kept, part = tuple(roles.dims[i] for i in self.kept), Dim(SPLIT, self.tiles)
        tiles = (
            Axis(ceil_div(n, box[i]), ((roles.dims[i].name, 1),), divisor=box[i])
            for i, n in self.sides.items()
        )
        written = Access("f32", (*tiles, *map(Axis.along, kept)))
        parts = Outlet((), Program(("f32",)), written, outlet.combiner)
        outlets = tuple(parts if x is outlet else x for x in roles.problem.outlets)
        read = Access("f32", tuple(map(Axis.along, (part, *kept))))
        tensors = read, None, outlet.out, outlet.extras
        joining = Contraction((), kept, (), (part,), *tensors, outlet.program, outlet.combiner)
        return replace(roles.problem, outlets=outlets), joining.simplified()
