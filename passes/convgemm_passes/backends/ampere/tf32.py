"""f32 on the matrix units, which multiply only its leading 11 bits (TF32)."""

from collections.abc import Sequence
from dataclasses import dataclass

from ...kernels import vectors
from ...kernels.builder import Value
from ..ptx import ptx
from .fragments import mma_sync

_TYPES = ("tf32", "tf32")

# The nudge, of about half a TF32 step, cannot overflow. What is not finite has no finite parts.
_SPLIT = (
    "{ .reg .pred finite; .reg .b32 x, high, low; mov.b32 x, $3; "
    "fma.rz.f32 high, x, 0f39C00000, x; and.b32 high, high, 0xFFFFE000; "
    "sub.f32 low, x, high; setp.num.f32 finite, low, low; mov.b32 $0, high; "
    "selp.b32 $1, high, 0, finite; selp.b32 $2, low, 0, finite; }"
)


def rounded(words: Sequence[Value]) -> list[Value]:
    return [ptx(x.builder, "cvt.rna.tf32.f32 $0, $1;", x, results=["i32"])[0] for x in words]


def multiply_rounded(a: list[Value], b: list[Value], sums: list[Value]) -> list[Value]:
    return mma_sync(_TYPES, a, b, sums)


@dataclass(frozen=True)
class Halves:
    """A fragment as a high and a low TF32 number. Only `leading` keeps an infinity or a NaN."""

    leading: list[Value]
    high: list[Value]
    low: list[Value]

    @classmethod
    def of(cls, words: Sequence[Value]) -> "Halves":
        parts = (ptx(x.builder, _SPLIT, x, results=["i32"] * 3) for x in words)
        return cls(*map(list, zip(*parts, strict=True)))


def multiply_halves(a: Halves, b: Halves, sums: list[Value]) -> list[Value]:
    """The unit truncates as it adds, so the long sum is kept outside it."""
    total = [sums[0].builder.constant(0, "f32")] * 4
    for x, y in ((a.low, b.high), (a.high, b.low), (a.leading, b.leading)):
        total = mma_sync(_TYPES, x, y, total)
    return list(map(vectors.add, sums, total))
