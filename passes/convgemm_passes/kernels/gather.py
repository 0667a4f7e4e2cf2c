"""Loads a thread's share of an operand's tile into registers."""

from collections.abc import Iterator
from dataclasses import dataclass

from ..model.gather import Gather
from . import vectors
from .builder import Flag, Index, Value, all_of, less
from .tensor import Tensor
from .walk import Point, Walk


@dataclass(frozen=True)
class Step:
    """Where a producer stands: the tile's batch, its rows for each operand, and K."""

    batch: Point
    rows: tuple[Walk, Walk]
    k: Walk


@dataclass(frozen=True)
class Chunk:
    """16 bytes of a shared tile, and the points at which the loads that fill it start."""

    line: Index
    position: Index  # along the line, in elements
    present: Flag
    loads: list[list[Point]]


def chunks(gather: Gather, thread: Index, side: int, step: Step) -> Iterator[tuple[int, Chunk]]:
    """A thread's chunks, each with the element that it takes from a transposed vector."""
    walks, along = (step.rows[side], step.k), gather.store_axis
    stride = gather.vector if gather.load_axis == along else 1
    for corner in gather.blocks(thread):
        present = all_of(*map(less, corner, gather.tile))
        batch = step.batch.only_if(present)
        loads = []
        for i in range(0, gather.block[along], stride):
            place = [x + i * (axis == along) for axis, x in enumerate(corner)]
            loads.append([batch, walks[0].point(place[0]), walks[1].point(place[1])])
        for i in range(gather.block[1 - along]):
            yield i, Chunk(corner[1 - along] + i, corner[along], present, loads)


def load_chunks(
    tensor: Tensor, gather: Gather, thread: Index, side: int, step: Step
) -> Iterator[tuple[Chunk, Value]]:
    for i, chunk in chunks(gather, thread, side, step):
        pieces = [tensor.load(points) for points in chunk.loads]
        if gather.load_axis != gather.store_axis:
            pieces = [vectors.elements(piece)[i] for piece in pieces]
        yield chunk, vectors.concatenate(pieces)
