"""Lists the wgmma schedules that are worth costing."""

import heapq
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache, partial

from ...contraction import Access, Axis, Contraction, Space, volume
from ...gather import can_shift
from ...patches import best_patch
from ...schedule import Plan, Schedule, longest_sum, split_choices, split_cycles
from ...size import ceil_div, typical
from ...target import Target
from ...tiling import Tiling, line_box
from ...types import BYTES
from ...windows import Box, Windows, boxes_of, sides_of
from ..tiled import runs_along_rows
from . import halos
from .cost import CLUSTER_CYCLES
from .geometry import (
    DEPTH_BYTES,
    LARGEST_CLUSTER,
    SLAB,
    WARP_ROWS,
    cluster_units,
    has_room_for_parts,
    most_sums,
    segments_agree,
    suits_tail,
)
from .halos import Choice
from .memory import promote

# Rows of a tile, warpgroups that share it, teams.
_ARRANGEMENTS = ((128, 2, 1), (256, 2, 1), (64, 1, 2), (128, 1, 2), (256, 1, 2), (192, 3, 1))
_LONG_SUM = 6  # steps


def candidates(problem: Contraction, target: Target, shortlist: int = 160) -> Iterator[Schedule]:
    plain, haloed = list[tuple[float, Plan]](), list[tuple[float, Plan]]()
    for rows, sharing, teams in _ARRANGEMENTS:
        most = min(most_sums(sharing) // rows, 256)
        m = [(rows, box) for box in _row_boxes(problem, 0, rows)]
        n, arrangement = _widths(problem, most), ((sharing, 1), teams)
        for choices in itertools.product(m, n, _depths(problem)):
            plain += _estimates(problem, target, choices, *arrangement)
        for overlapping in _with_halos(problem, m, n, most):
            haloed += _estimates(problem, target, overlapping, *arrangement)
    for plans, count in ((plain, shortlist), (haloed, shortlist // 4)):
        for _, plan in heapq.nsmallest(count, plans, key=lambda entry: entry[0]):
            schedule = promote(plan)
            if schedule.stages >= 3 and has_room_for_parts(replace(plan, schedule=schedule)):
                yield schedule


def _estimates(
    problem: Contraction,
    target: Target,
    choices: Sequence[Choice],
    workers: tuple[int, int],
    teams: int,
) -> Iterator[tuple[float, Plan]]:
    """A quick estimate, from the products and the copies alone, makes the shortlist."""
    (rows, columns, depth), boxes = zip(*choices, strict=True)
    schedule = Schedule("wgmma", (rows, columns, depth), boxes, workers, teams)
    plan, units = Plan(problem, schedule, target), target.chip.units
    if not (suits_tail(plan) and (not problem.addend or segments_agree(plan))):
        return
    if problem.pooling and not Windows.of(problem, plan.tilings[0]).fit(WARP_ROWS):
        return
    tiles, steps = typical(plan.tiles), plan.steps
    if workers[0] == 3 and steps < _LONG_SUM:  # No other team's products hide their epilogue.
        return
    step = depth * max(rows * columns / 2048, (rows + columns) / 32) + 20
    for splits in split_choices(problem, tiles, steps, units):
        estimate = ceil_div(tiles * splits, units) * ceil_div(steps, splits) * step
        split = plan if splits == 1 else Plan(problem, replace(schedule, splits=splits), target)
        yield estimate + split_cycles(problem, target, splits), split
    for splits in _cluster_sizes(plan) if teams == 1 or rows == SLAB else ():
        joined = Plan(problem, replace(schedule, splits=splits, clustered=True), target)
        yield ceil_div(steps, splits) * step + CLUSTER_CYCLES, joined


def _cluster_sizes(plan: Plan) -> set[int]:
    """The largest under which all of a GEMM's workgroups run at once, and half of that."""
    if not isinstance(plan.tiles, int) or not plan.problem.can_be_split:
        return set()
    most = min(LARGEST_CLUSTER, plan.steps // 2)
    fitting = [n for n in range(1, most + 1) if n * plan.tiles <= cluster_units(plan.target, n)]
    sizes = (max(max(fitting, default=1) // share, 1) for share in (1, 2))
    short = ceil_div(volume(plan.problem.k), longest_sum(plan.target.chip.units))
    return {ceil_div(plan.steps, ceil_div(plan.steps, n)) for n in sizes if n >= short} - {1}


def _with_halos(
    problem: Contraction, m: list[Choice], n: list[Choice], most_columns: int
) -> Iterator[Sequence[Choice]]:
    """The image is A with its taps in K or, in backward-weight, B with its taps in N."""
    if taps := list(halos.taps(problem, 0, problem.m, problem.k)):
        pixels = [(m[0][0], box) for box in halos.rows(problem, m[0][0])]
        yield from itertools.product(pixels, n, taps)
    taps = [x for x in halos.taps(problem, 1, problem.k, problem.n) if x[0] <= most_columns]
    if taps and BYTES[problem.a.dtype] == 2:
        yield from itertools.product(m, taps, halos.depths(problem.k))


def _line_lengths(access: Access, space: Space) -> list[int]:
    """Box lengths along a contiguous dimension: a shorter one only where it wastes less."""
    width, extent = BYTES[access.dtype], typical(space[-1].extent)
    vector = access.vector(space[-1], 16)
    if vector * width < 16 and not can_shift(access, space):
        return [vector]
    lengths = [128 // width]
    for length in (64 // width, 32 // width, 16 // width):
        if -extent % length < -extent % lengths[-1]:
            lengths.append(length)
    return lengths


def _patch(
    problem: Contraction, space: Space, size: int, exact: bool = False
) -> list[tuple[int, ...]]:
    """The best box that TMA can fetch across `space`, if there is one."""

    extents = tuple(typical(dim.extent) for dim in space)
    free = tuple(all(Axis.along(dim) in x.axes for x in problem.factors) for dim in space)
    may_overhang = (free if exact else (True,) * len(space)) if space is problem.k else None
    box = best_patch(extents, _longest(problem, space), size, may_overhang)
    return [box] if box else []


def _longest(problem: Contraction, space: Space) -> Box:
    """The sides that TMA allows a box."""

    def longest(name: str) -> int:
        steps = [s for x in problem.factors for a in x.axes for n, s in a.terms if n == name]
        return min((256 // step if 1 <= step <= 8 else 1 for step in steps), default=256)

    return tuple(longest(dim.name) for dim in space)


def _pooled_boxes(problem: Contraction, size: int) -> list[Box]:
    """Narrow ones, so that a warp's rows hold whole windows."""

    def find(width: int, counts: Box, sides: Box, windows: int) -> Box | None:
        *outer, last = (
            max(x // y, 1) for x, y in zip(_longest(problem, problem.m), sides, strict=True)
        )
        return best_patch(counts, (*outer, min(last, width)), windows)

    found = (x for n in (size, 4, 2, 1) for x in boxes_of(problem, size, partial(find, n)))
    return list(dict.fromkeys([*found, sides_of(problem)]))


@lru_cache(maxsize=1)
def _depths(problem: Contraction) -> list[Choice]:
    """Choices of the tile's K, each with its box."""
    k, width = problem.k, BYTES[problem.a.dtype]
    full, unit = 128 // width, DEPTH_BYTES // width
    contiguous = max(problem.factors, key=lambda x: (x.vector(k[-1], 16), can_shift(x, k)))
    sides = zip(problem.factors, (problem.m, problem.n), strict=True)
    scalar = any(
        x.vector(k[-1], 2) == 1 and not (can_shift(x, k) or runs_along_rows(x, rows))
        for x, rows in sides
    )
    choices = []
    for length in _line_lengths(contiguous, k):
        needed = Tiling(k, line_box(k, length), max(length, unit))
        most = max(full // 2 if scalar else full, length)  # Scalar loads wait in registers.
        choices.append((min(most, typical(needed.tiles) * needed.size), line_box(k, length)))
    if contiguous.vector(k[-1], 16) == 1 and width == 2:
        choices += [(full, box) for box in _patch(problem, k, full)]
        exact = [
            (n, box) for n in (64, 112, 96, 80, 48) for box in _patch(problem, k, n, exact=True)
        ]
        choices += sorted(exact, key=lambda x: _cost_of_k(k, *x))[:1] + exact[:1]
    if any(can_shift(x, k) for x in problem.factors):
        # Each step waits for its loads, so fewer steps wait less.
        choices += [(2 * depth, box) for depth, box in choices if depth == full < volume(k)]
    return list(dict.fromkeys(choices))


def _cost_of_k(k: Space, depth: int, box: tuple[int, ...]) -> float:
    """Roughly: the points that are covered, and a little for each box."""
    tiling = Tiling(k, box, depth)
    return typical(tiling.tiles) * (depth + 4 * tiling.per_tile)


def _row_boxes(problem: Contraction, side: int, size: int) -> list[tuple[int, ...]]:
    access, space = problem.factors[side], (problem.m, problem.n)[side]
    if side == 0 and problem.pooling:
        return _pooled_boxes(problem, size)
    if runs_along_rows(access, space):
        return [line_box(space, n) for n in _line_lengths(access, space) if size % n == 0]
    flat = line_box(space, problem.out.vector(space[-1], 8))
    return [*_patch(problem, space, size), flat]


def _widths(problem: Contraction, most: int) -> list[Choice]:
    """Choices of the tile's N, each with its box."""
    total, sizes = volume(problem.n), set()
    for limit in (256, 192, 160, 128, 96, 64, 48, 32, 16):
        even = ceil_div(total, ceil_div(total, limit))
        sizes |= {ceil_div(even, unit) * unit for unit in (16, 32, 64)}
    return [(n, box) for n in sorted(sizes) if n <= most for box in _row_boxes(problem, 1, n)]
