"""Copies a chunk of a tile with cp.async."""

from ...kernels.builder import Index, select
from ...kernels.gather import Chunk
from ...kernels.tensor import Tensor
from ...model.types import BYTES
from ..ptx import address, cp_async, ptx


def copy_chunk(tensor: Tensor, chunk: Chunk, place: Index, cached: bool) -> None:
    """Where nothing lies it copies no bytes, and fills in zeros."""
    kernel, size = tensor.kernel, tensor.vector * BYTES[tensor.access.dtype]
    base = address(kernel, tensor.memref, "i64")
    text = f"{cp_async(size, cached)} [$0], [$1], {size}, $2;"
    for i, points in enumerate(chunk.loads):
        offset, valid = tensor.locate(points)
        source = base + kernel.cast("extui", select(valid, offset, 0), "i64") * size
        ptx(kernel, text, place + i * size, source, select(valid, size, 0), when=chunk.present)
