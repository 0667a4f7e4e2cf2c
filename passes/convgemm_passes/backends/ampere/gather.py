"""Copies a thread's chunks of a tile with cp.async."""

from collections.abc import Callable, Iterable

from ...kernels.builder import Index, select
from ...kernels.gather import Chunk
from ...kernels.tensor import Tensor
from ...model.types import BYTES
from ..ptx import address, ptx


def gather_asynchronously(
    tensor: Tensor, chunks: Iterable[tuple[int, Chunk]], destination: Callable[[Chunk], Index]
) -> None:
    """Where nothing lies it copies no bytes, and fills in zeros."""
    kernel, size = tensor.kernel, tensor.vector * BYTES[tensor.access.dtype]
    base = address(kernel, tensor.memref, "i64")
    text = f"cp.async.{'cg' if size == 16 else 'ca'}.shared.global [$0], [$1], {size}, $2;"
    for _, chunk in chunks:
        for i, points in enumerate(chunk.loads):
            offset, valid = tensor.locate(points)
            source = base + kernel.cast("extui", select(valid, offset, 0), "i64") * size
            target = destination(chunk) + i * size
            ptx(kernel, text, target, source, select(valid, size, 0), when=chunk.present)
