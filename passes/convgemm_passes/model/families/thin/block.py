"""The products of one worker, unrolled: which elements meet, and what stays in registers.

In the family `window` a worker is a thread. In `packed` it is one row of a warp's matrix
instructions, and its products are the non-zero entries of a sparse matrix.
"""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from ...contraction import Access, Axis
from ...size import Lookup
from ...target import Target
from ...types import BYTES
from .footprint import CHUNK, Footprint, Runs, looked_up, points
from .packing import Packing
from .roles import Roles

WINDOW, PACKED = "window", "packed"
# How a factor reaches the registers: straight from memory, or through a shared tile.
DIRECT, SHARED = "direct", "shared"


@dataclass(frozen=True)
class Block:
    """Triples list the image, the other factor and the result."""

    roles: Roles
    target: Target
    family: str
    sides: tuple[int, ...]
    copies: tuple[str, ...]
    pitch: int

    @cached_property
    def footprints(self) -> tuple[Footprint, Footprint, Footprint]:
        roles, sides = self.roles, self.sides
        tile = [
            i for i in roles.terms if roles.extents[i] % sides[i] == 0 and i not in roles.sliced
        ]
        image, other = (self._whole + tile * (copy == SHARED) for copy in self.copies)
        return (
            Footprint(roles, roles.image, sides, image, self.pitch),
            Footprint(roles, roles.other, sides, other),
            self._results(roles.order(roles.problem.out)),
        )

    @property
    def staged_type(self) -> str:
        """The type in which sums pass through shared memory on their way to the epilogue."""
        roles, rounding = self.roles, self.roles.problem.epilogue.rounding
        alone = not roles.sums_pixels and all(
            self.sides[i] >= roles.extents[i] for i in roles.terms
        )
        early = rounding and alone and self.family == PACKED
        return rounding.dtype if rounding and early else roles.problem.accumulator

    def tile_type(self, side: int) -> str:
        """Where threads carry a factor to shared memory, they convert it on the way."""
        dtype = self.footprints[side].access.dtype
        return dtype if self.target.is_ampere_or_later else self.roles.problem.accumulator

    @cached_property
    def result_run(self) -> int:
        """How many of a thread's sums are neighbours in the result, and leave together."""
        last = self.roles.order(self.roles.problem.out)[-1]
        limit = math.gcd(self.sides[last], self.target.vector_limit, CHUNK)
        together = self.roles.spacing[last] == 1 and last not in self.roles.phases
        return self.roles.problem.out.vector(self.roles.dims[last], limit) if together else 1

    @cached_property
    def runs(self) -> tuple[Runs, ...]:
        lengths = [CHUNK, CHUNK, 1] if self.roles.sums_pixels else [CHUNK, 1, CHUNK]
        footprints, roles = list(self.footprints), self.roles
        if self.family == WINDOW:
            lengths = [self._load_length(0), self._load_length(1), self.result_run]
        elif not roles.sums_pixels:  # An instruction's columns, wherever they are stored.
            few = roles.is_planar and math.prod(self.sides[i] for i in roles.columns) < CHUNK
            dims = roles.columns + roles.pixels if few else roles.pixels + roles.columns
            footprints[2] = self._results(dims)
        return tuple(x.runs(n) for x, n in zip(footprints, lengths, strict=True))

    @cached_property
    def products(self) -> list[tuple[Any, Any]]:
        """For each tensor, the run and the slot that each product uses."""
        local, real = points(self.sides), np.ones(self.sides, bool)
        for i, dim in enumerate(self.roles.dims):
            if isinstance(dim.extent, Lookup):
                real &= local[i] < looked_up(self.roles, dim.extent, local)
        return [
            (np.broadcast_to(x.run, self.sides)[real], np.broadcast_to(x.slot, self.sides)[real])
            for x in self.runs
        ]

    @property
    def streamed(self) -> int:
        """Which of the three tensors is the outputs."""
        return 1 if self.roles.sums_pixels else 2

    @property
    def held(self) -> int:
        """Which of the three tensors is the filter."""
        return 3 - self.streamed

    @cached_property
    def lives(self) -> tuple[Any, Any]:
        """The first and the last run of the image that each run of the outputs meets."""
        count, images = len(self.runs[self.streamed].starts), self.products[0][0]
        first, last = np.full(count, images.max()), np.zeros(count, int)
        np.minimum.at(first, self.products[self.streamed][0], images)
        np.maximum.at(last, self.products[self.streamed][0], images)
        return first, last

    @cached_property
    def open_runs(self) -> int:
        """The most runs of the outputs that are in registers at once."""
        first, last = self.lives
        size = len(self.runs[0].starts) + 1
        changes = np.bincount(first, minlength=size) - np.bincount(last + 1, minlength=size)
        return max(int(changes.cumsum().max()), 1)

    @cached_property
    def packing(self) -> Packing:
        image, outputs, elements = (self.products[x] for x in (0, self.streamed, self.held))
        return Packing(image, outputs, elements[0], self.runs[0].rows)

    @cached_property
    def _whole(self) -> list[int]:
        """The dimensions that one worker covers."""
        roles = self.roles
        covered = (i for i, dim in enumerate(roles.dims) if dim.extent == self.sides[i])
        return [i for i in (*covered, *roles.phases) if roles.spacing[i] == 1]

    def _results(self, dims: tuple[int, ...]) -> Footprint:
        access = Access(self.staged_type, tuple(Axis.along(self.roles.dims[i]) for i in dims))
        return Footprint(self.roles, access, self.sides, self._whole, in_memory=False)

    def _load_length(self, side: int) -> int:
        footprint, limit = self.footprints[side], self.target.vector_limit
        if self.copies[side] == DIRECT:
            return int(footprint.vector(self.sides, limit))
        return min(footprint.alignment, limit, 16 // BYTES[self.tile_type(side)])


block_of = lru_cache(maxsize=512)(Block)
