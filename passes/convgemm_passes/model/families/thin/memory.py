"""Pads the shared tiles, by the bank model."""

import itertools
import math
from typing import Any

from ...schedule import Plan, Schedule
from ...shared import Padding, conflicts
from ...size import ceil_div
from ...types import BYTES
from .footprint import CHUNK
from .geometry import ROWS, Geometry
from .sweep import Sweep
from .tile import Tile


def promote(plan: Plan) -> Schedule:
    """A block is chosen together with its copies."""
    return plan.schedule


def pad(plan: Plan) -> tuple[Padding, ...]:
    """An entry for each outer axis of the image, the other factor and the result."""
    geometry = Geometry(Geometry.of(plan).block, plan.schedule.workers, plan.schedule.stages)
    return tuple(x for side in range(3) for x in _best(geometry, side).padding)


def sweep_of(geometry: Geometry, tile: Tile, vector: int) -> Sweep:
    counts = [*tile.counts[:-1], ceil_div(tile.counts[-1], vector)]
    periods = [period if pad else 1 for pad, period in zip(tile.pads, tile.periods, strict=True)]
    return Sweep(counts, periods, geometry.threads)


def worker_at(geometry: Geometry, dims: tuple[int, ...], number: Any) -> list[Any]:
    """A worker's place along every dimension, given its number among the workers of `dims`."""
    places = [0] * len(geometry.workers)
    for i in reversed(dims):
        number, places[i] = divmod(number, geometry.workers[i])
    return places


def _best(geometry: Geometry, side: int) -> Tile:
    """The padding may be any that takes no more room than the schedule was planned with."""
    planned, block = geometry.tiles[side], geometry.block
    if side == block.held or not geometry.copies_of(side):
        return planned
    width, banks = BYTES[planned.dtype], geometry.target.chip.banks
    if geometry.packed:
        rows = range(min(ROWS, geometry.count(geometry.roles.pixels)))
        workers = [worker_at(geometry, geometry.roles.pixels, row) for row in rows]
        size = min(CHUNK * width, 32)
    else:
        lanes = range(min(geometry.target.subgroup, geometry.threads))
        workers = [worker_at(geometry, geometry.order, lane) for lane in lanes]
        size = block.runs[side].length * width
    vector = int(geometry.drain_vector if side == 2 else geometry.copy_vector(side))
    vector = math.gcd(vector, 16 // width)
    counts = [*planned.counts[:-1], ceil_div(planned.counts[-1], vector)]
    sweep = Sweep(counts, [1] * len(counts), geometry.threads)
    places = [sweep.place(lane) for lane in range(geometry.target.subgroup)]
    passes = math.prod(counts) / geometry.threads

    def score(tile: Tile) -> tuple[float, int]:
        own = [tile.corner(worker) * width for worker in workers]
        swept = [tile.offset([*x[:-1], x[-1] * vector]) * width for x in places]
        runs = len(block.runs[side].starts)
        total = runs * conflicts(own, size, banks) + passes * conflicts(
            swept, vector * width, banks
        )
        return total, tile.size

    def choices(j: int) -> list[Padding]:
        span = planned.footprint.spans[j]
        if not any(
            move and count > 1 for move, count in zip(span.moves, geometry.workers, strict=True)
        ):
            return [Padding()]
        return [Padding(), *(Padding(pad, span.period) for pad in (16, 32, 64))]

    tiles = (
        Tile(planned.footprint, planned.dtype, geometry.workers, (), padding)
        for padding in itertools.product(*map(choices, range(planned.outer)))
    )
    return min((x for x in (planned, *tiles) if x.size <= planned.size), key=score)
