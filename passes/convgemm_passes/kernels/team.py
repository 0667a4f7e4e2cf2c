"""Threads that work on one result, and combine their parts in a fixed order."""

import functools

from ..model import combiners
from . import vectors
from .builder import Value
from .kernel import Kernel
from .shared import SharedArray

_RADIX = 8  # parts that a thread reads between two barriers


class Team:
    """A workgroup's teams have `size` members each. Either those are neighbours, or teams are."""

    def __init__(
        self, kernel: Kernel, size: int, neighbours: bool, dtype: str, length: int
    ) -> None:
        self._kernel, self._size, self._length = kernel, size, length
        self._step = 1 if neighbours else kernel.threads // size
        outer, inner = divmod(kernel.thread, size if neighbours else self._step)
        self.number, self.member = (outer, inner) if neighbours else (inner, outer)
        if size > 1:
            self._parts = SharedArray(kernel, dtype, kernel.threads * length, length)

    def combine(self, combiner: str, part: Value) -> Value:
        """Every member gets the whole. The whole workgroup must call it."""
        kernel, length, joined = self._kernel, self._length, 1
        while joined < self._size:
            count, step = min(_RADIX, self._size // joined), joined * self._step
            kernel.barrier()
            self._parts.write(kernel.thread * length, part)
            kernel.barrier()
            first = kernel.thread // (step * count) * (step * count) + kernel.thread % step
            others = [self._parts.read((first + i * step) * length, length) for i in range(count)]
            part, joined = combined(kernel, combiner, others), joined * count
        return part


def combined(kernel: Kernel, combiner: str, values: list[Value]) -> Value:
    op = combiners.operation(combiner, vectors.shape_of(values[0])[0])
    if combiner == combiners.ADD:
        return functools.reduce(vectors.add, values)
    return functools.reduce(lambda x, y: kernel.apply(op, "", x.type, x, y), values)
