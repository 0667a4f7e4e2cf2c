"""Hopper's family: one warpgroup fills a ring of stages, and two multiply them with wgmma."""

import heapq
import itertools
import math
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache

from ..contraction import Access, Axis, Contraction, Space, volume
from ..gather import Gather
from ..patches import best_patch
from ..schedule import Plan, Schedule, require, split_choices, split_cycles
from ..shared import PADDINGS, Padding, SharedTile, Traffic, best_padding
from ..size import ceil_div, typical
from ..target import Target
from ..tensor_map import MapAxis, tensor_map
from ..tiling import Tiling, line_box
from ..types import BYTES
from .tiled import check_boxes, check_stages

WARPGROUP = 128  # threads
SLAB = 64  # rows of one instruction
DEPTH_BYTES = 32  # K of one instruction
STRIP = 64  # columns that a warp passes through shared memory at a time
RING_ALIGNMENT = 1024
CONTROL_BYTES = 512  # drafts of tensor maps, and barriers

_MOST_STAGES, _MOST_ACCUMULATORS = 12, 128
_SHORTLIST = 160
_SWIZZLES = (128, 64, 32, 16)
# Rows of a tile, warpgroups that share it, teams.
_ARRANGEMENTS = ((128, 2, 1), (256, 2, 1), (64, 1, 2), (128, 1, 2), (256, 1, 2))


def suits(problem: Contraction, target: Target) -> bool:
    types = {x.dtype for x in problem.factors}
    return target.chip.wgmma and (types in ({"f16"}, {"bf16"}) or types <= {"i8", "u8"})


def candidates(problem: Contraction, target: Target) -> Iterator[Schedule]:
    plans, units = [], target.chip.units
    for rows, sharing, teams in _ARRANGEMENTS:
        widths = _widths(problem, 2 * _MOST_ACCUMULATORS * SLAB * sharing // rows)
        for m_box, (columns, n_box), (depth, k_box) in itertools.product(
            _row_boxes(problem, 0, rows), widths, _depths(problem)
        ):
            tile, boxes = (rows, columns, depth), (m_box, n_box, k_box)
            plan = Plan(problem, Schedule("wgmma", tile, boxes, (sharing, 1), teams), target)
            tiles, steps = typical(plan.tiles), plan.steps
            # A quick estimate, from the products and the copies alone, makes the shortlist.
            step = depth * max(rows * columns / 2048, (rows + columns) / 32) + K["step"]
            for splits in split_choices(problem, tiles, steps, units):
                estimate = ceil_div(tiles * splits, units) * ceil_div(steps, splits) * step
                plans.append((estimate + split_cycles(problem, target, splits), plan, splits))
    for _, plan, splits in heapq.nsmallest(_SHORTLIST, plans, key=lambda entry: entry[0]):
        schedule = promote(replace(plan, schedule=replace(plan.schedule, splits=splits)))
        if schedule.stages >= 3:
            yield schedule


def cycles(plan: Plan) -> float:
    schedule, chip = plan.schedule, plan.target.chip
    rows, columns, _ = schedule.tile
    tiles = typical(plan.tiles)
    instructions = rows // SLAB * live_depth(plan) * _width(plan) / DEPTH_BYTES
    engine, threads, cache = _copy_cycles(plan, streamed(plan))
    step = _overlapped(
        instructions * max(columns / 2, K["a"] + columns / 4) * K["mma"] + K["step"],
        _stage_bytes(plan) / K["port"],
        engine,
        threads,
        cache * min(tiles / chip.units, 1),
        K["lat"] / (schedule.stages - 1),
    )
    out = plan.kernel_problem.out
    vector = out.vector(plan.problem.n[-1], math.gcd(schedule.boxes[1][-1], 8))
    work = len(plan.kernel_problem.epilogue.steps) + K["w0"] * BYTES[staged_type(plan)] + K["w1"] / vector
    strips = ceil_div(columns, STRIP) * STRIP
    drain = K["drain"] * rows * strips * work / (WARPGROUP * schedule.workers[0])
    loop, waves = plan.mean_steps * step + K["tile"], ceil_div(tiles, workgroups(plan))
    if schedule.teams == 1:
        busy = waves * (loop + drain)
    else:
        busy = loop + drain + (waves - 1) * _overlapped(loop, (loop + drain) / 2)
    start = K["start"] + K["map"] * ("tma" in schedule.copies)
    if schedule.resident:
        start += K["keep"] * plan.steps * max(_copy_cycles(plan, (1,)))
    return start + _overlapped(busy, plan.dram_cycles * K["dram"]) + split_cycles(plan.problem, plan.target, schedule.splits)


K = dict(a=16, mma=1, step=20, port=70, lat=1200, w0=3, w1=24, drain=1, tile=150, start=3500, map=1300,
         dram=0.95, box=30, line=1.1, part=1.5, g0=100, g1=40, plain=600, l2=25, sa=0.7, sb=0.7, cap=8, p=6, keep=1, odd=0.5)


def _overlapped(*times: float) -> float:
    """The time of activities that overlap well but not perfectly."""
    return float(sum(time ** K["p"] for time in times) ** (1 / K["p"]))


def _copy_cycles(plan: Plan, sides: tuple[int, ...]) -> tuple[float, float, float]:
    """What one step's copies cost the copy engine, the producer's threads and the L2 cache."""
    engine = threads = cache = 0.0
    for side in sides:
        rows, k = plan.tilings[side], plan.tilings[2]
        outer, inner = (k, rows) if transposed(plan, side) else (rows, k)
        extent = typical(inner.dims[-1].extent)
        filled = extent / (ceil_div(extent, inner.box[-1]) * inner.box[-1])
        if plan.schedule.copies[side] == "tma":
            boxes = rows.per_tile * k.per_tile
            engine += boxes * (K["box"] + outer.box_volume * (K["line"] + K["part"] * (filled < 1) / ceil_div(extent, inner.box[-1])))
        else:
            threads += K["g0"] + K["g1"] * gather(plan, side).loads + K["plain"] * (not is_asynchronous(plan, side))
        # Requests that neighbouring compute units make at the same time are served once.
        sharing = typical(plan.tilings[1 - side].tiles)
        if transposed(plan, side) and len(rows.dims) > 1 and rows.size <= extent / filled:
            sharing *= typical(rows.dims[-2].extent)  # A tile is one tap, and so are its neighbours.
        size = rows.size * k.size * _width(plan) * filled * (1 + K["odd"] * bool(extent * _width(plan) % 128))
        cache += size / K["l2"] / min(sharing, K["cap"]) ** K["sa" if side == 0 else "sb"]
    return engine, threads, cache


def promote(plan: Plan) -> Schedule:
    """Uses TMA where it can and is worth its set-up, keeps B if it fits, and fills what is left."""
    staging = SharedTile(16, 128, Padding(16)).bytes * consumer_warps(plan)
    room = plan.target.shared_bytes - RING_ALIGNMENT - CONTROL_BYTES - staging
    left = room - plan.steps * slot_bytes(plan, 1)
    resident = _can_keep_b(plan) and left >= 3 * slot_bytes(plan, 0)
    stages = left // slot_bytes(plan, 0) if resident else room // _stage_bytes(plan)
    schedule = replace(plan.schedule, stages=min(stages, _MOST_STAGES), resident=resident)
    best = tuple("gather" if map_of(plan, side) is None else "tma" for side in (0, 1))
    choices = [replace(schedule, copies=copies) for copies in {best: 0, ("gather", "gather"): 0}]
    if stages < 2:
        return choices[0]
    return min(choices, key=lambda choice: cycles(replace(plan, schedule=choice)))


def workgroups(plan: Plan) -> int:
    """One for each compute unit. To keep B, each must meet the same columns in all its tiles."""
    units = plan.target.chip.units
    if plan.schedule.resident:
        units -= units % typical(plan.tilings[1].tiles)
    return min(plan.tiles, units) if isinstance(plan.tiles, int) else units


def _can_keep_b(plan: Plan) -> bool:
    units, columns = plan.target.chip.units, plan.tilings[1].tiles
    return (
        not plan.kernel_problem.batch
        and isinstance(plan.tilings[2].tiles, int)
        and isinstance(columns, int)
        and units % columns <= units // 32
        and typical(plan.tiles) > units
    )


def pad(plan: Plan) -> tuple[Padding, ...]:
    banks = plan.target.chip.banks

    def swizzle(side: int) -> Padding:
        writes = gather(plan, side).traffic(32, _width(plan))
        return best_padding(shared_tile(plan, side), _swizzles(plan, side), (writes,), banks)

    if staged_type(plan) in ("f16", "bf16"):
        writes = Traffic([(lane % 16, lane // 16 * 16) for lane in range(32)], 16)
        reads = Traffic([(lane // 8, lane % 8 * 16) for lane in range(32)], 16)
    else:
        writes = Traffic([(lane // 4 * 2, lane % 4 * 8) for lane in range(32)], 8)
        reads = Traffic([(lane // 4, lane % 4 * 32) for lane in range(32)], 16)
    small = [p for p in PADDINGS if p.pad <= 16]
    return swizzle(0), swizzle(1), best_padding(staging_tile(plan), small, (writes, reads), banks)


def check(plan: Plan) -> None:
    schedule = plan.schedule
    (rows, columns, depth), (sharing, across) = schedule.tile, schedule.workers
    require(
        suits(plan.problem, plan.target),
        f"{plan.target.arch} has no wgmma for {plan.problem.a.dtype}",
        'use the family "fma"',
    )
    check_boxes(plan)
    require(
        across == 1 and sharing * schedule.teams in (1, 2),
        "wgmma needs one or two consumer warpgroups, stacked along M",
        "set workers = [1, 1], or workers = [2, 1] with teams = 1",
    )
    require(
        rows % (SLAB * sharing) == columns % 16 == depth * _width(plan) % DEPTH_BYTES == 0
        and rows * columns <= _MOST_ACCUMULATORS * WARPGROUP * sharing,
        f"{sharing} warpgroups cannot hold a tile of {list(schedule.tile)}",
        f"make it a multiple of {[SLAB * sharing, 16, DEPTH_BYTES // _width(plan)]}, "
        f"with at most {_MOST_ACCUMULATORS * WARPGROUP * sharing} outputs",
    )
    if not schedule.copies:
        return
    require(len(schedule.copies) == 2, "there are two operands", "name a copy for each")
    for side, copy in enumerate(schedule.copies):
        legal = copy == "gather" or (copy == "tma" and map_of(plan, side) is not None)
        require(legal, f"{copy!r} cannot copy these boxes of {'AB'[side]}", 'use "gather"')
    if schedule.padding:
        require(len(schedule.padding) == 3, "three tiles are shared", "give each a padding")
        for side in (0, 1):
            widths = [p.swizzle for p in _swizzles(plan, side)]
            require(
                schedule.padding[side] in _swizzles(plan, side),
                f"wgmma cannot read {'AB'[side]} with this padding",
                f"give it no pad and a swizzle from {widths}",
            )
        staging = schedule.padding[2]
        require(
            staging.pad % 16 == 0 <= staging.pad and staging.period > 0 == staging.swizzle,
            "the padding would misalign the result's shared tile",
            "give it a pad that is a multiple of 16 bytes, a period and no swizzle",
        )
    other = RING_ALIGNMENT + CONTROL_BYTES + staging_tile(plan).bytes * consumer_warps(plan)
    if schedule.resident:
        require(_can_keep_b(plan), "a workgroup's tiles do not share B", "set resident = false")
        other += plan.steps * slot_bytes(plan, 1)
    require(schedule.stages <= _MOST_STAGES, "there are too many stages", f"use {_MOST_STAGES}")
    check_stages(plan, _stage_bytes(plan), other, fewest=2)


def consumer_warps(plan: Plan) -> int:
    return 4 * plan.schedule.workers[0] * plan.schedule.teams


def streamed(plan: Plan) -> tuple[int, ...]:
    """The operands that pass through the ring."""
    return (0,) if plan.schedule.resident else (0, 1)


def transposed(plan: Plan, side: int) -> bool:
    """Whether the operand's shared tile runs along M or N, as its tensor does, and not along K."""
    return _runs_along_rows(plan.problem.factors[side], plan.tilings[side].dims)


def shared_tile(plan: Plan, side: int) -> SharedTile:
    schedule = plan.schedule
    lines, length = (schedule.tile[side], schedule.tile[2])[:: -1 if transposed(plan, side) else 1]
    padding = schedule.padding[side] if schedule.padding else Padding()
    return SharedTile(lines, length * _width(plan), padding)


def slot_bytes(plan: Plan, side: int) -> int:
    """The room that an operand takes in a stage."""
    tile_bytes = plan.schedule.tile[side] * plan.schedule.tile[2] * _width(plan)
    return int(ceil_div(tile_bytes, RING_ALIGNMENT) * RING_ALIGNMENT)


def staged_type(plan: Plan) -> str:
    """The type in which sums pass through shared memory on their way to the epilogue."""
    problem = plan.kernel_problem
    return problem.epilogue.rounding.dtype if problem.epilogue.rounding else problem.accumulator


def staging_tile(plan: Plan) -> SharedTile:
    """A warp's strip: 16 rows of 16-bit elements, or 8 rows that take two lines each."""
    return SharedTile(16, 128, plan.schedule.padding[2] if plan.schedule.padding else Padding())


def live_depth(plan: Plan) -> int:
    """The part of a step that is not always past the end of K."""
    k, unit = plan.tilings[2], DEPTH_BYTES // _width(plan)
    extent = k.dims[-1].extent
    if isinstance(extent, int) and k.box[-1] == k.size:
        return min(k.size, int(ceil_div(extent, unit)) * unit)
    return k.size


def map_of(plan: Plan, side: int) -> list[MapAxis] | None:
    rows, k = plan.tilings[side], plan.tilings[2]
    inner = rows if transposed(plan, side) else k
    if inner.size % inner.box_volume:
        return None
    return tensor_map(plan.problem.factors[side], rows, k, inner)


def gather(plan: Plan, side: int) -> Gather:
    access, tilings = plan.problem.factors[side], plan.tilings
    store_axis = 0 if transposed(plan, side) else 1
    return Gather.of(access, tilings[side], tilings[2], 16 // _width(plan), store_axis, WARPGROUP)


def is_asynchronous(plan: Plan, side: int) -> bool:
    """Whether a gather can use cp.async, which moves 4 bytes or more and cannot transpose."""
    copy = gather(plan, side)
    return copy.load_axis == copy.store_axis and copy.vector * _width(plan) >= 4


def _width(plan: Plan) -> int:
    return BYTES[plan.problem.a.dtype]


def _stage_bytes(plan: Plan) -> int:
    return sum(slot_bytes(plan, side) for side in streamed(plan))


def _runs_along_rows(access: Access, rows: Space) -> bool:
    return BYTES[access.dtype] == 2 and access.vector(rows[-1], 8) > 1


def _swizzles(plan: Plan, side: int) -> list[Padding]:
    if plan.schedule.copies[side] == "tma":
        line = plan.tilings[side if transposed(plan, side) else 2].box_volume
        return [Padding(swizzle=line * _width(plan))]
    line_bytes = shared_tile(plan, side).line_bytes
    return [Padding(swizzle=width) for width in _SWIZZLES if line_bytes % width == 0]


def _line_lengths(access: Access, space: Space) -> list[int]:
    """Box lengths along a contiguous dimension: a shorter one only where it wastes less."""
    width, extent = BYTES[access.dtype], typical(space[-1].extent)
    vector = access.vector(space[-1], 16)
    if vector * width < 16:
        return [vector]
    lengths = [128 // width]
    for length in (64 // width, 32 // width, 16 // width):
        if -extent % length < -extent % lengths[-1]:
            lengths.append(length)
    return lengths


def _patch(problem: Contraction, space: Space, size: int, exact: bool = False) -> list[tuple[int, ...]]:
    """The best box that TMA can fetch across `space`, if there is one."""

    def longest(name: str) -> int:
        steps = [s for x in problem.factors for a in x.axes for n, s in a.terms if n == name]
        return min((256 // step if 1 <= step <= 8 else 1 for step in steps), default=256)

    extents = tuple(typical(dim.extent) for dim in space)
    free = tuple(all(Axis.along(dim) in x.axes for x in problem.factors) for dim in space)
    may_overhang = (free if exact else (True,) * len(space)) if space is problem.k else None
    box = best_patch(extents, tuple(longest(dim.name) for dim in space), size, may_overhang)
    return [box] if box else []


@lru_cache(maxsize=1)
def _depths(problem: Contraction) -> list[tuple[int, tuple[int, ...]]]:
    """Choices of the tile's K, each with its box."""
    k, width = problem.k, BYTES[problem.a.dtype]
    full, unit = 128 // width, DEPTH_BYTES // width
    contiguous = max(problem.factors, key=lambda x: x.vector(k[-1], 16))
    sides = zip(problem.factors, (problem.m, problem.n), strict=True)
    scalar = any(x.vector(k[-1], 2) == 1 and not _runs_along_rows(x, rows) for x, rows in sides)
    choices = []
    for length in _line_lengths(contiguous, k):
        needed = Tiling(k, line_box(k, length), max(length, unit))
        most = max(full // 2 if scalar else full, length)  # Scalar loads wait in registers.
        choices.append((min(most, typical(needed.tiles) * needed.size), line_box(k, length)))
    if contiguous.vector(k[-1], 16) == 1 and width == 2:
        choices += [(full, box) for box in _patch(problem, k, full)]
        exact = [(n, box) for n in (64, 112, 96, 80, 48) for box in _patch(problem, k, n, exact=True)]
        choices += sorted(exact, key=lambda x: _cost_of_k(k, *x))[:1] + exact[:1]
    return list(dict.fromkeys(choices))


def _cost_of_k(k: Space, depth: int, box: tuple[int, ...]) -> float:
    """Roughly: the points that are covered, and a little for each box."""
    tiling = Tiling(k, box, depth)
    return typical(tiling.tiles) * (depth + 4 * tiling.per_tile)


def _row_boxes(problem: Contraction, side: int, size: int) -> list[tuple[int, ...]]:
    access, space = problem.factors[side], (problem.m, problem.n)[side]
    if _runs_along_rows(access, space):
        return [line_box(space, n) for n in _line_lengths(access, space) if size % n == 0]
    flat = line_box(space, problem.out.vector(space[-1], 8))
    return [*_patch(problem, space, size), flat]


def _widths(problem: Contraction, most: int) -> list[tuple[int, tuple[int, ...]]]:
    """Choices of the tile's N, each with its box."""
    total, sizes = volume(problem.n), set()
    for limit in (256, 192, 160, 128, 96, 64, 48, 32, 16):
        even = ceil_div(total, ceil_div(total, limit))
        sizes |= {ceil_div(even, unit) * unit for unit in (16, 32, 64)}
    return [(n, box) for n in sorted(sizes) if n <= most for box in _row_boxes(problem, 1, n)]
