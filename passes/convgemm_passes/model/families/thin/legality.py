"""Which contractions are thin, and which of their schedules can run."""

import math

from ...contraction import Contraction
from ...schedule import Plan, require
from ...size import ceil_div
from ...target import Target
from .block import DIRECT, PACKED, SHARED, WINDOW
from .footprint import CHUNK
from .geometry import MOST_REGISTERS, Geometry
from .roles import Roles, roles_of

# What a thread unrolls of its copies and stores for one tile.
MOST_PASSES = 80
_THIN, THIN_GROUP, _NARROW = 15, 32, 64  # channels
_MOST_TILES, _LONGEST_STEP = 1 << 31, 256


def suits(problem: Contraction, target: Target) -> bool:
    roles = roles_of(problem)
    if roles is None or math.prod(roles.extents[i] for i in roles.pixels) >= _MOST_TILES:
        return False
    if any(abs(step) > _LONGEST_STEP for axis in roles.image.axes for _, step in axis.terms):
        return False

    def extent(dims: list[int]) -> int:
        return math.prod(roles.extents[i] for i in dims)

    read = {roles.place(x.terms[0][0]) for x in roles.image.axes if len(x.terms) == 1}
    channels = extent([i for i in roles.terms if i in read])
    columns = [i for i in roles.columns if i not in roles.phases]
    filters = extent([i for i in columns if i not in read])
    # Matrix units can hold more of a filter, and gain from reading each pixel once.
    windowed = extent([i for i in roles.terms if i not in read]) > 1
    narrow = THIN_GROUP if target.chip.wgmma else _NARROW  # wgmma has halos of its own.
    holds = can_pack(roles, target) and windowed and max(channels, filters) <= narrow
    if read & set(columns):
        return holds or min(channels, filters) <= THIN_GROUP
    # In a dense layer of few pixels the result is the smallest tensor, but no filter.
    streams = extent([*roles.terms, *columns]) <= 4 * extent([*roles.pixels])
    return streams and (holds or min(channels, filters) <= _THIN)


def most_products(family: str, target: Target) -> int:
    """In a worker's block, which is unrolled."""
    return 1 << 16 if family == PACKED else target.chip.unrolled


def can_pack(roles: Roles, target: Target) -> bool:
    types = {x.dtype for x in roles.problem.factors}
    return target.is_ampere_or_later and types in ({"f16"}, {"bf16"})


def check(plan: Plan) -> None:
    roles, schedule, target = roles_of(plan.problem), plan.schedule, plan.target
    require(roles, "no tensor here can be held as a filter", 'use the family "fma"')
    assert roles is not None
    _check_sides(plan, roles)
    packed = schedule.family == PACKED
    require(
        not packed or can_pack(roles, target),
        f"{target.arch} has no mma.sync for {roles.image.dtype}",
        f'use the family "{WINDOW}"',
    )
    kinds = [SHARED] if packed else [SHARED, DIRECT]
    require(
        len(schedule.copies) == 2 and set(schedule.copies) <= set(kinds),
        "the copies are not this family's",
        f"name one of {kinds} for the image and one for the other factor",
    )
    require(schedule.stages in (1, 2), f"there cannot be {schedule.stages} stages", "use 1 or 2")
    require(
        schedule.pitch == 0 or (packed and schedule.pitch in pitches(roles)),
        f"a pixel cannot be widened to {schedule.pitch} elements",
        "leave the pitch out",
    )
    require(
        (schedule.shares if roles.sums_pixels else schedule.splits) == 1,
        "workgroups share a sum over pixels by splits, and other pixels by shares",
        "leave the other one out",
    )
    if schedule.padding:
        tiles = Geometry(Geometry.of(plan).block, schedule.workers, 1).tiles
        spans = [span for tile in tiles for span in tile.footprint.spans[: tile.outer]]
        require(
            len(schedule.padding) == len(spans)
            and all(
                x.is_aligned_pad
                and not x.offset
                and (not any(span.moves) or span.period % x.period == 0)
                for x, span in zip(schedule.padding, spans, strict=True)
            ),
            "the padding would misalign the shared tiles",
            f"give {len(spans)} pads of multiples of 16 bytes, with periods that divide "
            f"{[span.period for span in spans]}",
        )
    geometry = Geometry.of(plan)
    require(
        geometry.fits,
        f"{geometry.threads} threads of {int(geometry.registers)} registers and "
        f"{geometry.shared_bytes} bytes of shared memory do not fit {target.arch}",
        f"keep within {target.threads}, {MOST_REGISTERS} and {target.shared_bytes}",
    )
    require(
        geometry.slices * schedule.shares * schedule.splits <= target.workgroups,
        "there are too many workgroups",
        "use fewer shares or splits",
    )


def pitches(roles: Roles) -> list[int]:
    """A pixel of a few channels may be widened, so that its windows are aligned."""
    *outer, last = roles.image.axes
    plain = [i for i in roles.terms if last.terms == ((roles.dims[i].name, 1),)]
    if not (outer and plain and last.extent == roles.dims[plain[0]].extent and last.offset == 0):
        return [0]
    if not outer[-1].uses(tuple(roles.dims[i] for i in roles.pixels)):
        return [0]
    channels = roles.extents[plain[0]]
    return [0, *(pitch for pitch in (4, CHUNK) if channels % 2 and channels < pitch)]


def _check_sides(plan: Plan, roles: Roles) -> None:
    schedule, names = plan.schedule, [dim.name for dim in roles.dims]
    require(
        len(schedule.tile) == len(schedule.workers) == len(names),
        "the schedule is malformed",
        f"give a side of the tile and a count of workers for each of {names}",
    )
    require(
        math.prod(schedule.tile) <= most_products(schedule.family, plan.target),
        "a worker has too many products",
        f"give it at most {most_products(schedule.family, plan.target)}",
    )
    for i, (side, count) in enumerate(zip(schedule.tile, schedule.workers, strict=True)):
        length, static = roles.lengths[i], isinstance(roles.dims[i].extent, int)
        if i in roles.phases:
            require((side, count) == (length, 1), f"{names[i]} is cut", "give it to one worker")
        elif static:
            needed = ceil_div(length, side)
            exact = schedule.family == PACKED or length % side == 0
            require(
                side <= length
                and count <= needed
                and (i in roles.sliced + roles.pixels or (exact and count == needed)),
                f"{count} workers of {side} do not suit the {length} of {names[i]}",
                "cover taps and channels exactly, and nothing more than once",
            )
