"""An array in shared memory that is read and written in runs of several lengths."""

from ..model.types import BYTES, stored
from . import vectors
from .builder import Index, Value
from .kernel import Kernel


class SharedArray:
    """SPIR-V gives memory one type, so every run is made of aligned vectors of `unit`."""

    def __init__(self, kernel: Kernel, dtype: str, elements: int, unit: int) -> None:
        self._kernel, self._unit = kernel, min(unit, 16 // BYTES[dtype])
        self._element = vectors.vector_type(stored(dtype), self._unit)
        self._count = elements // self._unit
        self.memref = kernel.allocate_shared(f"{self._count}x{self._element}")

    def read(self, offset: Index, length: int) -> Value:
        places = (self._at(offset + i) for i in range(0, length, self._unit))
        return vectors.concatenate(
            [self._kernel.impure(f"memref.load {place}", self._element) for place in places]
        )

    def write(self, offset: Index, run: Value) -> None:
        for i, piece in enumerate(vectors.split(run, self._unit)):
            self._kernel.effect(f"memref.store {piece}, {self._at(offset + i * self._unit)}")

    def clear(self) -> None:
        """Run by the whole workgroup."""
        kernel = self._kernel
        with kernel.loop(kernel.thread, self._count, kernel.threads) as i:
            self.write(i * self._unit, kernel.constant(0, self._element))

    def _at(self, offset: Index) -> str:
        return f"{self.memref}[{self._kernel.index(offset // self._unit)}] : {self.memref.type}"
