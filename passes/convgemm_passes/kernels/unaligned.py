"""Reads whole vectors from a tensor whose lines start anywhere."""

from collections.abc import Sequence
from itertools import pairwise

from ..model.contraction import Access, Dim
from ..model.types import BYTES
from . import vectors
from .builder import Index, Value, compare, less, minimum, select, shifted
from .kernel import Kernel
from .tensor import Locator, Tensor
from .walk import Point

_WORDS = "vector<4xi32>"


class Shifted(Tensor):
    """Reads runs of 16 bytes, as words. Each is cut from the two aligned vectors under it."""

    def __init__(self, kernel: Kernel, access: Access, dim: Dim) -> None:
        Locator.__init__(self, kernel, access, 1)
        self._dim, self._width = dim, BYTES[access.dtype]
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
