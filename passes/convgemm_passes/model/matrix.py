"""A subgroup's matrix instruction, and which lane holds which element, as data."""

import math
from dataclasses import dataclass
from typing import Any

# How a back end spells it. The first two take their operands straight from the lanes' layouts.
MFMA, WMMA, MMA_SYNC, COOPERATIVE = "mfma", "wmma", "mma.sync", "cooperative"


@dataclass(frozen=True)
class Lanes:
    """IREE's description of a fragment: each axis is `outer` by `thread` by `element`."""

    outer: tuple[int, ...]
    thread: tuple[int, ...]
    strides: tuple[int, ...]  # in lanes, between the threads along each axis
    element: tuple[int, ...]

    @property
    def count(self) -> int:
        """The elements that one lane holds."""
        return math.prod(self.outer + self.element)

    def place(self, lane: Any, axis: int) -> Any:
        """Which of an axis's threads a lane is."""
        return lane // self.strides[axis] % self.thread[axis] if self.thread[axis] > 1 else 0


@dataclass(frozen=True)
class Matrix:
    kind: str
    shape: tuple[int, ...]  # M, N, K
    dtype: str  # of the factors. Sums are f32 or i32.
    layouts: tuple[Lanes, ...] = ()  # of A, B and the sums, for MFMA and WMMA

    @property
    def transposes_on_load(self) -> bool:
        return self.kind in (MMA_SYNC, COOPERATIVE) and self.dtype in ("f16", "bf16")

    def multiplies(self, dtype: str) -> bool:
        unsigned = dtype == "u8" and self.dtype == "i8" and self.kind in (WMMA, MMA_SYNC)
        return dtype == self.dtype or unsigned


AMPERE = (
    Matrix(MMA_SYNC, (16, 8, 16), "f16"),
    Matrix(MMA_SYNC, (16, 8, 16), "bf16"),
    Matrix(MMA_SYNC, (16, 8, 32), "i8"),
    Matrix(MMA_SYNC, (16, 8, 8), "f32"),  # as TF32
)
