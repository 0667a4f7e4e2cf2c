"""A kernel's reads and writes of its tensors. None leaves its tensor."""

from collections import ChainMap
from collections.abc import Mapping, Sequence

from ..model.contraction import Access, Axis, Dim
from ..model.types import BYTES, stored
from . import vectors
from .builder import Flag, Index, Value, all_of, compare, less, minimum, select
from .kernel import Kernel
from .walk import Point


def coordinate(kernel: Kernel, axis: Axis, at: Mapping[str, Index]) -> Index:
    return sum((at[name] * step for name, step in axis.terms), kernel.size(axis.offset, at))


def masked(kernel: Kernel, run: Value, valid: Flag, otherwise: float) -> Value:
    # Before version 1.4, SPIR-V cannot choose between vectors by one flag.
    parts = vectors.elements(run) if kernel.target.is_spirv else [run]
    other = kernel.constant(otherwise, parts[0].type) if otherwise else 0
    return vectors.concatenate([kernel.value(select(valid, x, other), x.type) for x in parts])


class Locator:
    """Finds points in a tensor, which it counts in vectors."""

    def __init__(self, kernel: Kernel, access: Access, vector: int) -> None:
        self.kernel, self.access, self.vector = kernel, access, vector
        self._offset_type = kernel.offset_type(access)

    def locate(self, points: Sequence[Point]) -> tuple[Index, Flag]:
        """The offset, in vectors, and whether anything lies there.

        Each point's share of the offset is summed apart, so that it leaves the loops that do
        not move that point. List the points from the outermost loop inwards.
        """
        kernel, axes, wide = self.kernel, self.access.axes, self._offset_type
        at = ChainMap(*(dict(point.values) for point in points))
        strides = [kernel.size(s // self.vector, dtype=wide) for s in self.access.strides[:-1]]

        def offset_of(coordinates: Sequence[Index], bent: bool = False) -> Index:
            if not axes:
                return 0
            coordinates = [
                self._element(x, axis) if bent != axis.is_linear else 0
                for x, axis in zip(coordinates, axes, strict=True)
            ]
            last = kernel.widened(coordinates[-1] // self.vector, wide)
            pairs = zip(coordinates, strides, strict=False)
            return sum((kernel.widened(x, wide) * stride for x, stride in pairs), last)

        coordinates = [kernel.size(axis.offset, at) for axis in axes]
        offset = offset_of(coordinates) + self.access.start // self.vector
        for point in points:
            share = [
                sum(point.values[name] * step for name, step in axis.terms if name in point.values)
                for axis in axes
            ]
            offset += offset_of(share)
            coordinates = [x + y for x, y in zip(coordinates, share, strict=True)]
        offset += offset_of(coordinates, bent=True)
        inside = [
            less(x, kernel.size(axis.extent * axis.divisor))
            for x, axis in zip(coordinates, axes, strict=True)
            if axis.checked
        ]
        return offset, all_of(*(point.valid for point in points), *inside)

    def _element(self, x: Index, axis: Axis) -> Index:
        if axis.ends:
            least, most = (end * axis.divisor for end in axis.ends)
            x = minimum(select(compare("slt", self.kernel.value(x), least), least, x), most)
        return x // axis.divisor


class Tensor(Locator):
    """One binding, accessed in runs of `length` along `dim`, in the widest vectors possible."""

    def __init__(
        self,
        kernel: Kernel,
        access: Access,
        dim: Dim,
        length: int,
        writable: bool = False,
        as_bits: bool = False,
        padding: float = 0,
    ) -> None:
        """With `as_bits`, a vector is words, or one integer if it is shorter."""
        super().__init__(kernel, access, access.vector(dim, length))
        self._dim, self.length, self._padding = dim, length, padding
        self.element = vectors.vector_type(stored(access.dtype), self.vector)
        if as_bits:
            size = self.vector * BYTES[access.dtype]
            self.element = vectors.vector_type("i32", size // 4) if size >= 4 else f"i{8 * size}"
        count = kernel.size(access.elements // self.vector, dtype=self._offset_type)
        self.memref = kernel.bind(self.element, count, writable)

    def load(self, points: Sequence[Point], zero: bool = True) -> Value:
        """Reads a run, or one element if the tensor does not vary along it.

        Where nothing lies it reads the tensor's start, and gives the padding if asked to.
        """
        pieces = []
        for i in range(0, self.length if self.access.uses((self._dim,)) else 1, self.vector):
            offset, valid = self.locate([point.moved(self._dim.name, i) for point in points])
            piece = self._read(offset, valid)
            pieces.append(self.masked(piece, valid) if zero else piece)
        return vectors.concatenate(pieces)

    def masked(self, piece: Value, valid: Flag) -> Value:
        """The padding in place of what a load gave where nothing lies."""
        return masked(self.kernel, piece, valid, self._padding)

    def _read(self, offset: Index, valid: Flag) -> Value:
        return self._read_from(self.memref, select(valid, offset, 0))

    def _read_from(self, memref: Value, offset: Index) -> Value:
        index = self.kernel.cast("index_cast", offset, "index")
        text = f"memref.load {memref}[{index}] : {memref.type}"
        return self.kernel.pure(text, self.element, hoist=False)

    def store(self, points: Sequence[Point], run: Value) -> None:
        kernel = self.kernel
        for i, piece in enumerate(vectors.split(run, self.vector)):
            moved = [point.moved(self._dim.name, i * self.vector) for point in points]
            offset, valid = self.locate(moved)
            with kernel.when(valid):
                index = kernel.index(offset)
                kernel.effect(f"memref.store {piece}, {self.memref}[{index}] : {self.memref.type}")
