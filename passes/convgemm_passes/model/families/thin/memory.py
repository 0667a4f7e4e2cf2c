"""Pads the shared tiles, by the bank model."""

import math
from typing import Any

import numpy as np

from ...schedule import Plan, Schedule
from ...shared import Padding, conflicts
from ...size import ceil_div
from ...types import BYTES
from .geometry import ROWS, Geometry
from .sweep import Sweep
from .tile import Tile


def promote(plan: Plan) -> Schedule:
    """A block is chosen together with its copies."""
    return plan.schedule


def pad(plan: Plan) -> tuple[Padding, ...]:
    """An entry for each outer axis of the image, the other factor and the result.

    Axes are settled from the innermost outwards. No padding may cost a unit a workgroup.
    """
    block, schedule = Geometry.of(plan).block, plan.schedule
    planned = Geometry(block, schedule.workers, schedule.stages)
    padding, end = [x for tile in planned.tiles for x in tile.padding], 0
    for side, tile in enumerate(planned.tiles):
        end += tile.outer
        if side == block.held or not planned.copies_of(side):
            continue
        for back, span in enumerate(reversed(tile.footprint.spans[: tile.outer]), 1):
            choices = [padding[end - back], Padding()]
            choices += [Padding(pad, span.period) for pad in range(16, 128, 16) if any(span.moves)]
            tried = [[*padding[: end - back], x, *padding[end - back + 1 :]] for x in choices]
            rivals = [Geometry(block, schedule.workers, schedule.stages, x) for x in tried]
            scores = [
                (_wavefronts(x, side), x.shared_bytes, i)
                for i, x in enumerate(rivals)
                if x.fits and x.occupancy >= planned.occupancy
            ]
            padding = tried[min(scores)[2]]
    return tuple(padding)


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


def _wavefronts(geometry: Geometry, side: int) -> float:
    """What a warp spends on a tile: on its workers' runs, and on filling or draining it."""
    tile, block, target = geometry.tiles[side], geometry.block, geometry.target
    width, dims = BYTES[tile.dtype], geometry.roles.pixels if geometry.packed else geometry.order
    lanes = min(ROWS if geometry.packed else target.subgroup, geometry.count(dims))
    own = tile.corner(worker_at(geometry, dims, np.arange(lanes))) * width
    total = len(block.runs[side].starts) * conflicts(
        own.tolist(), block.runs[side].length * width, target.chip.banks
    )
    vector = int(geometry.drain_vector if side == 2 else geometry.copy_vector(side))
    vector = math.gcd(vector, 16 // width)
    counts = [*tile.counts[:-1], ceil_div(tile.counts[-1], vector)]
    *outer, last = np.unravel_index(np.arange(target.subgroup) % math.prod(counts), counts)
    swept = tile.offset([*outer, last * vector]) * width
    passes = math.prod(counts) / geometry.threads
    return float(total + passes * conflicts(swept.tolist(), vector * width, target.chip.banks))
