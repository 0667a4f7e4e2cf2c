"""Lists the thin schedules that are worth trying: each block, with its best workers."""

import itertools
import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from ...contraction import Contraction
from ...schedule import Schedule, longest_sum
from ...size import ceil_div
from ...target import Target
from .block import DIRECT, PACKED, SHARED, WINDOW, Block, block_of
from .cost import estimate
from .cuts import Cut, cuts
from .footprint import CHUNK
from .geometry import MOST_REGISTERS, ROWS, Geometry
from .legality import MOST_PASSES, can_pack, most_products, pitches
from .roles import Roles, roles_of

_MOST_THREADS = 512
_FINALISTS, _HOPELESS = 3, 1.6  # cuts of each family, and their time over the best
_FEW_TERMS = 32  # Multiply-adds can keep up with memory.
# A family, a cut of the filter, the copies and the pitch.
type _Kind = tuple[str, Cut, tuple[str, str], int]
_SIDES = (1, 2, 4, 8, 16)


def candidates(problem: Contraction, target: Target) -> Iterator[Schedule]:
    """Every cut of the filter is tried on a few pixels, and the best cuts on all blocks of them."""
    roles = roles_of(problem)
    assert roles is not None
    families = [PACKED] * (can_pack(roles, target) and not (problem.tail or problem.head))
    if not families or math.prod(roles.extents[i] for i in roles.terms) <= _FEW_TERMS:
        families.append(WINDOW)
    found: dict[Block, dict[Schedule, float]] = {}

    def best_time(kind: _Kind, pixels: dict[int, int]) -> float:
        family, cut, copies, pitch = kind
        sides = tuple({**cut, **pixels}[i] for i in range(len(roles.dims)))
        block = block_of(roles, target, family, sides, copies, pitch)
        if block not in found and math.prod(sides) <= most_products(family, target):
            found[block] = dict(_with_workers(block))
        return min(found.get(block, {}).values(), default=math.inf)

    def first_time(kind: _Kind) -> float:
        times = (best_time(kind, pixels) for pixels in _trial_blocks(roles, kind[0]))
        return next((time for time in times if time < math.inf), math.inf)

    ordered = {family: sorted(_kinds(roles, family), key=first_time) for family in families}
    least = min((first_time(kinds[0]) for kinds in ordered.values() if kinds), default=0)
    for kind in (kind for kinds in ordered.values() for kind in kinds[:_FINALISTS]):
        if first_time(kind) < _HOPELESS * least:
            _descend(_ladders(roles), _trial_blocks(roles, kind[0])[0], partial(best_time, kind))
    ranking = sorted((x for each in found.values() for x in each.items()), key=lambda x: x[1])
    return (schedule for schedule, _ in ranking)


def _descend(
    ladders: dict[int, list[int]], start: dict[int, int], time: Callable[[dict[int, int]], float]
) -> None:
    """Moves to the best block that differs along one dimension, until there is no better."""
    while True:
        rivals = [{**start, i: side} for i, sides in ladders.items() for side in sides]
        best = min(rivals, key=time)
        if time(best) >= time(start):
            return
        start = best


def _kinds(roles: Roles, family: str) -> list[_Kind]:
    copies = [(SHARED, SHARED)]
    if family == WINDOW and not roles.problem.head:
        copies += [(DIRECT, DIRECT)] + [(DIRECT, SHARED)] * (not roles.sums_pixels)
    widths = pitches(roles) if family == PACKED else [0]
    return list(itertools.product([family], cuts(roles, family), copies, widths))


def _ladders(roles: Roles) -> dict[int, list[int]]:
    """Blocks extend along the last axis and along windows, as far as divides them evenly."""

    def sides(i: int) -> list[int]:
        windowed = any(len(x.terms) > 1 and x.uses((roles.dims[i],)) for x in roles.image.axes)
        wanted = _SIDES if windowed or i == roles.pixels[-1] else (1,)
        found = {_even(roles.lengths[i], side) for side in wanted}
        if roles.is_planar and i == roles.pixels[-1]:  # Its vectors must stay aligned.
            found |= {side for side in wanted if side <= roles.lengths[i]}
        return sorted(found)

    return {i: sides(i) for i in roles.pixels}


def _trial_blocks(roles: Roles, family: str) -> list[dict[int, int]]:
    """A usual block, and then smaller ones."""
    ladders = _ladders(roles)
    long = [i for i in roles.pixels if len(ladders[i]) > 1][:-3:-1]
    shapes = [(1, 8), (1, 2)] if family == PACKED and len(long) > 1 else [(4, 4), (2, 2)]
    if roles.is_planar:
        shapes.insert(0, (CHUNK, 4))
    return [
        {
            i: _even(roles.lengths[i], dict(zip(long, shape, strict=False)).get(i, 1))
            for i in ladders
        }
        for shape in (*shapes, ())
    ]


def _even(length: int, side: int) -> int:
    """The shortest side that cuts a length into as few pieces."""
    return int(ceil_div(length, ceil_div(length, side)))


def _with_workers(block: Block) -> Iterator[tuple[Schedule, float]]:
    """The best schedule for each number of stages, and its time."""
    roles, target = block.roles, block.target
    if Geometry(block, [1] * len(roles.dims), 1).registers > 4 * MOST_REGISTERS:
        return
    workers = _workers(block)
    for stages in (1, 2) if block.copies[0] == SHARED else (1,):
        geometry = Geometry(block, workers, stages)
        passes = [geometry.copy_passes(x) for x in (0, 1) if block.copies[x] == SHARED]
        fits = geometry.fits & (sum(passes, geometry.drain_passes) <= MOST_PASSES)
        if not np.any(fits):
            return
        workers = [count[fits] for count in workers]
        geometry = Geometry(block, workers, stages)
        shares = _shares(geometry)
        times = estimate(geometry, shares)
        times[geometry.slices * shares > target.workgroups] = math.inf
        choice, best = np.unravel_index(times.argmin(), times.shape)
        if times[choice, best] < math.inf:
            count = {"splits" if roles.sums_pixels else "shares": int(shares[choice, best])}
            schedule = Schedule(
                block.family,
                block.sides,
                (),
                tuple(int(x[best]) for x in workers),
                copies=block.copies,
                stages=stages,
                pitch=block.pitch,
                **count,  # type: ignore[arg-type]
            )
            yield schedule, float(times[choice, best])


def _workers(block: Block) -> list[Any]:
    """Every way to fill a workgroup, as an array for each dimension."""
    roles, rows = block.roles, np.ones((1, 0), int)
    most = min(_MOST_THREADS, block.target.threads)
    most = most // 32 * ROWS if block.family == PACKED else most
    for i, (length, side) in enumerate(zip(roles.lengths, block.sides, strict=True)):
        count = ceil_div(length, side)
        ladder = [1 << n for n in range(10)] + [3, 6, 12]
        counts = {_even(count, n) for n in ladder}
        counts |= {n for n in ladder[:10] if n < count}
        if (overlap := roles.overlaps[i]) and (pooling := roles.problem.pooling):
            step = pooling.side(roles.dims[i])
            windows = (_even((length - overlap) // step, n) for n in ladder)
            counts |= {ceil_div(n * step + overlap, side) for n in windows}
        is_cut = i in roles.pixels or (i in roles.sliced and not roles.problem.tail)
        options = np.array(sorted(counts) if is_cut else [count])
        rows = np.column_stack([rows.repeat(len(options), 0), np.tile(options, len(rows))])
        rows = rows[rows.prod(1) <= most]
    # Few lanes may idle, unless there is no work for more.
    unit, dims = (
        (ROWS, roles.pixels)
        if block.family == PACKED
        else (block.target.subgroup, range(len(roles.dims)))
    )
    used = rows[:, list(dims)].prod(1)
    filled = used / (ceil_div(used, unit) * unit)
    return list(rows[filled >= 0.74 * filled.max(initial=0)].T)


def _shares(geometry: Geometry) -> Any:
    """Counts of workgroups for each slice of the filter, from one on each unit to several waves."""
    roles, units, tiles = geometry.roles, geometry.target.chip.units, geometry.typical_tiles
    slots = units * geometry.occupancy
    wanted = [units, slots, 2 * slots, 0 * slots if roles.sums_pixels else 6 * slots]
    shares = np.stack([np.clip(count // geometry.slices, 1, tiles) for count in wanted])
    # No sum grows too long for a matrix unit, nor any loop for software Vulkan.
    terms = math.prod(geometry.block.sides[i] for i in roles.pixels) * ROWS * tiles
    fewest = ceil_div(terms if roles.sums_pixels else tiles * _turns(geometry), longest_sum(units))
    return np.maximum(shares, np.minimum(fewest, tiles))


def _turns(geometry: Geometry) -> Any:
    """Of a thread's loops for one tile, where fused layers run in multiply-adds."""
    turns: Any = 1
    for layer, rows in ((geometry.head, geometry.head_rows), (geometry.tail, geometry.pixels)):
        if layer and not layer.uses_matrices:
            turns = turns + layer.work(rows, geometry.subgroups)[0] * (layer.channels // 4 + 1)
    if any(geometry.roles.overlaps):
        return turns + geometry.drain_passes.astype(int)
    return turns + (geometry.pooling.parts if geometry.pooling else 0)
