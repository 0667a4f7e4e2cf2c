"""Whole vectors and whole sectors for tensors whose lines start anywhere."""

from collections.abc import Hashable, Sequence
from itertools import pairwise

from ..model.contraction import Access, Dim
from ..model.types import BYTES
from . import vectors
from .builder import Flag, Index, Value, all_of, compare, less, minimum, select, shifted
from .kernel import Kernel
from .tensor import Tensor
from .walk import Point

_WORDS = "vector<4xi32>"


class Shifted(Tensor):
    """Reads runs of 16 bytes, as words. Each is cut from the two aligned vectors under it."""

    def __init__(self, kernel: Kernel, access: Access, dim: Dim) -> None:
        self.kernel, self.access, self._dim, self.vector = kernel, access, dim, 1
        self._offset_type, self._width = kernel.offset_type(access), BYTES[access.dtype]
        self._count = kernel.size(access.elements * self._width // 16, dtype=self._offset_type)
        self.element, self.memref = _WORDS, kernel.bind(_WORDS, self._count, writable=False)

    def load(self, points: Sequence[Point], zero: bool = True) -> Value:
        kernel = self.kernel
        offset, valid = self.locate(points)
        place = kernel.value(select(valid, offset, 0), self._offset_type)
        first, rest = divmod(place, 16 // self._width)
        second = select(less(first + 1, self._count), first + 1, first)
        words = [x for i in (first, second) for x in vectors.elements(self._read(i, True))]
        byte = kernel.value(kernel.cast("trunci", rest, "i32") * self._width)
        for step in (2, 1):
            moves = compare("ne", byte & 4 * step, 0)
            pairs = zip(words, words[step:], strict=False)
            words = [kernel.value(select(moves, y, x)) for x, y in pairs]
        bits = shifted(byte & 3, 3)
        funnel = "llvm.intr.fshr({}, {}, {}) : (i32, i32, i32) -> i32"
        words = [
            kernel.pure(funnel.format(y, x, bits), "i32", x, y, bits) for x, y in pairwise(words)
        ]
        at = next(x.values[self._dim.name] for x in points if self._dim.name in x.values)
        left = kernel.value(minimum((kernel.size(self._dim.extent) - at) * self._width, 16))
        masks = [select(valid, self._mask(left, 4 * i), 0) for i in range(4)]
        return vectors.concatenate([x & mask for x, mask in zip(words, masks, strict=True)])

    def _mask(self, left: Value, start: int) -> Index:
        """Of the word at `start`, the bytes that lie before `left`."""
        mask: Index = 0
        for count in range(self._width, 5, self._width):
            mask = select(
                less(start + count - 1, left), (1 << 8 * count) - 1 if count < 4 else -1, mask
            )
        return mask


class Realigned:
    """Stores rows of which a warp holds 32 neighbouring vectors at a time.

    The lanes past an aligned address keep their vector for the row's next store, so that only the
    ends of a row fill part of a sector.
    """

    def __init__(self, tensor: Tensor, lane: Index) -> None:
        self._tensor, self._lane = tensor, lane
        self._kept: dict[Hashable, tuple[Flag, Index, Flag, Value]] = {}

    def store(self, row: Hashable, points: Sequence[Point], run: Value) -> None:
        kernel, (offset, valid) = self._tensor.kernel, self._tensor.locate(points)
        if row in self._kept:
            late, _, was_valid, earlier = self._kept[row]
        else:
            late = less(kernel.cast("trunci", offset, "i32") & 31, self._lane)
            was_valid, earlier = False, run
        self._kept[row] = late, offset, valid, run
        wanted = select(late, kernel.flag(was_valid), kernel.flag(valid))
        behind = kernel.widened(select(late, -32, 0), kernel.value(offset).type)
        value = kernel.value(select(late, earlier, run))
        self._tensor.store_at(offset + behind, kernel.value(wanted), value)

    def finish(self) -> None:
        for late, offset, valid, run in self._kept.values():
            self._tensor.store_at(offset, all_of(late, valid), run)
