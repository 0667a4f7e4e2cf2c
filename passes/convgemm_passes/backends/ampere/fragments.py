"""Moves mma.sync's fragments between shared memory and registers.

Of an 8x8 matrix, a lane holds row `lane // 4`, columns `lane % 4 * 2` and the next.
"""

import math
from collections.abc import Callable, Sequence

from ...kernels.builder import Flag, Index, Value, bit, equal, split_constant
from ...kernels.kernel import Kernel
from ..ptx import ptx, registers

LANES = range(32)


def mma_sync(
    dtypes: Sequence[str], a: list[Value], b: list[Value], sums: list[Value]
) -> list[Value]:
    x, y = ({"i8": "s8"}.get(dtype, dtype) for dtype in dtypes)
    total, depth = sums[0].type.replace("i", "s"), {"tf32": 4, "s8": 16, "u8": 16}.get(x, 8)
    text = (
        f"mma.sync.aligned.m16n8k{depth * len(b)}.row.col.{total}.{x}.{y}.{total} "
        f"{registers(0, 4)}, {registers(4, len(a))}, {registers(4 + len(a), len(b))}, "
        f"{registers(0, 4)};"
    )
    return ptx(sums[0].builder, text, *a, *b, update=sums)


def are_neighbours(pairs: Sequence[Sequence[int | None]], width: int) -> bool:
    """Whether one aligned access moves each pair of elements, if they exist."""
    return all(
        high is None if low is None else low % (2 * width) == 0 and high == low + width
        for low, high in pairs
    )


class Fragments:
    """Addresses are in bytes."""

    def __init__(self, kernel: Kernel) -> None:
        self._kernel, self.lane = kernel, kernel.thread % 32

    def load_matrices(self, place: Index, count: int, turned: bool) -> list[Value]:
        """Each eight lanes give the places of one matrix's rows."""
        kind, (varying, constant) = f"m8n8.x{count}{'.trans' * turned}", split_constant(place)
        text = (
            f"ldmatrix.sync.aligned.{kind}.shared.b16 {registers(0, count)}, [${count}+{constant}];"
        )
        return ptx(self._kernel, text, varying, results=["i32"] * count)

    def load_runs(
        self, row: Callable[[Index], Index], starts: Sequence[int], alignment: int, turned: bool
    ) -> list[tuple[Value, Value]]:
        """For each run of 8 elements, the matrices of the workers 0 to 7 and 8 to 15.

        A worker is a row of the matrix, or a column if it is `turned`.
        """
        lane, count = self.lane, 2 * len(starts)
        if alignment == 8:
            # The matrices arrive in the order in which the instruction takes its registers.
            across = turned and count == 4
            half, second = (lane // 16, lane // 8 % 2) if across else (lane // 8 % 2, lane // 16)
            place = row(half * 8 + lane % 8) + second * (starts[-1] - starts[0]) + starts[0]
            got = self.load_matrices(place, count, turned)
            got = [got[0], got[2], got[1], got[3]] if across else got
            return list(zip(got[::2], got[1::2], strict=True))

        def load(start: int, top: int) -> Value:
            if turned:
                places = [row(lane % 4 * 2 + top + i) + lane // 4 * 2 + start for i in (0, 1)]
            else:
                places = [row(lane // 4 + top) + lane % 4 * 4 + start + i for i in (0, 2)]
            return self._pair(places[: 2 if turned or alignment == 1 else 1], [True, True])

        return [(load(start, 0), load(start, 8)) for start in starts]

    def load_table(self, base: Index, offsets: Sequence[Sequence[int | None]], even: bool) -> Value:
        """Each lane's two elements from anywhere, or zero. An `even` base starts a word."""
        words = even and are_neighbours(offsets, 2)
        halves = [self.by_lane([pair[i] for pair in offsets]) for i in range(1 if words else 2)]
        return self._pair([base + x for x, _ in halves], [valid for _, valid in halves])

    def store(self, place: Index, sums: Sequence[Value], dtype: str, when: Flag) -> None:
        """One sum or two neighbours, rounded to `dtype`."""
        varying, constant = split_constant(place)
        target = f"[$0+{constant}]"
        if dtype in ("f32", "i32"):
            text = f"st.shared{'.v2' * (len(sums) - 1)}.b32 {target}, {registers(1, len(sums))};"
            ptx(self._kernel, text, varying, *sums, when=when)
            return
        text = f"cvt.rn.{dtype}x2.f32 $0, $2, $1;"
        (word,) = ptx(self._kernel, text, sums[0], sums[-1], results=["i32"])
        ptx(self._kernel, f"st.shared.b{16 * len(sums)} {target}, $1;", varying, word, when=when)

    def by_lane(self, entries: Sequence[int | None]) -> tuple[Index, Flag]:
        """Each lane's entry, put together bit by bit, and whether it has one."""
        known = [x for x in entries if x is not None]
        least = min(known, default=0)
        unit = math.gcd(*(x - least for x in known)) or 1
        numbers = [0 if x is None else (x - least) // unit for x in entries]
        total: Index = 0
        for i in range(max(numbers).bit_length()):
            total += self._bits([x >> i & 1 for x in numbers]) * (unit << i)
        return total + least, self.among([x is not None for x in entries])

    def among(self, lanes: Sequence[bool]) -> Flag:
        return equal(self._bits(lanes), 1)

    def _bits(self, bits: Sequence[int]) -> Index:
        if len(set(bits)) == 1:
            return int(bits[0])
        return bit(sum(int(x) << i for i, x in enumerate(bits)), self.lane)

    def _pair(self, places: Sequence[Index], valid: Sequence[Flag]) -> Value:
        """A word from one place, or its halves from two."""
        kernel, parts = self._kernel, []
        for place, flag in zip(places, valid, strict=False):
            varying, constant = split_constant(place)
            text = f"mov.b32 $0, 0; @$2 ld.shared.u{32 // len(places)} $0, [$1+{constant}];"
            parts += ptx(kernel, text, varying, kernel.flag(flag), results=["i32"])
        if len(parts) == 1:
            return parts[0]
        return ptx(kernel, "prmt.b32 $0, $1, $2, 0x5410;", *parts, results=["i32"])[0]
