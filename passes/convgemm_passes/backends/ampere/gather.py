"""Copies vectors with cp.async."""

from collections.abc import Sequence

from ...kernels.builder import Flag, Index, split_constant
from ...kernels.gather import Chunk
from ...kernels.tensor import Tensor
from ...kernels.walk import Point
from ...model.types import BYTES
from ..ptx import address, cp_async, ptx


def copy_chunk(tensor: Tensor, chunk: Chunk, place: Index, cached: bool) -> None:
    size = tensor.vector * BYTES[tensor.access.dtype]
    for i, points in enumerate(chunk.loads):
        copy_async(tensor, points, place + i * size, chunk.present, cached)


def copy_async(
    tensor: Tensor, points: Sequence[Point], place: Index, when: Flag, cached: bool = False
) -> None:
    """One vector, or zeros where nothing lies.

    An address that is not read stays beside its neighbours'. Elsewhere it would take a turn.
    """
    kernel, size = tensor.kernel, tensor.vector * BYTES[tensor.access.dtype]
    (source, more, valid), (target, further) = source_of(tensor, points), split_constant(place)
    text = f"{cp_async(size, cached)} [$0+{further}], [$1+{more}], {size}, !$2;"
    ptx(kernel, text, target, source, kernel.flag(valid), when=when)


def source_of(tensor: Tensor, points: Sequence[Point]) -> tuple[Index, int, Flag]:
    """An address, as a register and a constant."""
    kernel, size = tensor.kernel, tensor.vector * BYTES[tensor.access.dtype]
    offset, valid = tensor.locate(points)
    varying, constant = split_constant(offset)
    if abs(constant * size) >= 1 << 23:
        varying, constant = offset, 0
    source = address(kernel, tensor.memref, "i64") + kernel.widened(varying, "i64") * size
    return source, constant * size, valid
