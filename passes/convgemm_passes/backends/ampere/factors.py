"""Factors that are read by predicated loads, and copied by cp.async."""

from collections.abc import Callable

from ...kernels import vectors
from ...kernels.builder import Flag, Index, Value
from ...kernels.thin.factors import Factor
from ...kernels.thin.frame import Frame, Place
from ...kernels.walk import Point
from ...model.types import BYTES, stored
from ..ptx import address, ptx, registers
from .gather import copy_async, source_of


class AmpereFactor(Factor):
    def __init__(self, frame: Frame, side: int) -> None:
        super().__init__(frame, side)
        self._size = self.tensor.vector * BYTES[self.tensor.access.dtype]

    @property
    def is_asynchronous(self) -> bool:
        return self.is_shared and bool(self.frame.geometry.is_asynchronous(self.side))

    def fetch(self, origin: Place, stage: Index, wanted: Flag = True) -> Callable[[], None]:
        if not self.is_asynchronous:
            return super().fetch(origin, stage, wanted)
        kernel = self.frame.kernel
        cached = bool(self.frame.geometry.is_cached(self.side))
        start = address(kernel, self.array.memref, "i32")
        with kernel.when(wanted):
            for point, offset, present in self._copies(origin, stage):
                copy_async(
                    self.tensor, [point], start + offset * BYTES[self.tile.dtype], present, cached
                )
        return lambda: None

    def _unit(self) -> int:
        if self.frame.geometry.packed:  # It reads by address.
            return 8 if self.is_asynchronous else self.tensor.vector
        return self.runs.length if self.is_asynchronous else super()._unit()

    def _load(self, point: Point) -> Value:
        """A select after a plain load would cost an instruction for each word."""
        kernel, count = self.frame.kernel, max(self._size // 4, 1)
        source, more, valid = source_of(self.tensor, [point])
        dtype = stored(self.tensor.access.dtype)
        if valid is False:
            return kernel.constant(0, vectors.vector_type(dtype, self.tensor.vector))
        kind = f"u{8 * self._size}" if self._size < 8 else f"v{count}.b32"
        text = "".join(f"mov.b32 ${i}, 0; " for i in range(count))
        text += f"@${count + 1} ld.global.nc.{kind} {registers(0, count)}, [${count}+{more}];"
        words = ptx(kernel, text, source, kernel.flag(valid), results=["i32"] * count)
        if self._size < 4:
            words = [kernel.cast("trunci", words[0], f"i{8 * self._size}")]
        return vectors.reinterpreted(vectors.concatenate(words), dtype, self.tensor.vector)
