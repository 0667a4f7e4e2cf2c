"""The pieces of the filter that a worker might hold. To cut its terms costs a further sum."""

import itertools
import math

from ...size import ceil_div
from ...types import BYTES
from .block import PACKED
from .footprint import CHUNK
from .roles import Roles

# A side for each of the filter's dimensions.
type Cut = dict[int, int]

_MOST_HELD = 150  # registers
_MOST_WARPS, _MOST_THREADS = 16, 512
_KEPT = 6


def cuts(roles: Roles, family: str) -> list[Cut]:
    """The few that look best, before any pixels are considered."""
    held, packed = roles.terms + roles.columns, family == PACKED
    choices = itertools.product(*(sorted(_sides(roles, i, packed)) for i in held))
    every = (dict(zip(held, choice, strict=True)) for choice in choices)
    scored = [((_packed_score if packed else _window_score)(roles, cut), cut) for cut in every]
    scored.sort(key=lambda entry: entry[0])
    return [cut for score, cut in scored[:_KEPT] if score < math.inf]


def _sides(roles: Roles, i: int, packed: bool) -> set[int]:
    extent = roles.extents[i]
    if i in roles.phases:
        return {extent}
    if i in roles.columns:
        return {min(1 << n, extent) for n in range(7 if packed else 4)}
    if packed:
        unit = CHUNK if i == roles.order(roles.image)[-1] else 1
        return {min(ceil_div(extent, unit << n) * unit, extent) for n in range(5)}
    return {side for side in range(1, min(extent, _MOST_HELD) + 1) if extent % side == 0}


def _sizes(roles: Roles, cut: Cut) -> tuple[int, int, int, int]:
    """A cut's groups, terms and columns, and the workers that share a sum."""
    return (
        math.prod(cut[i] for i in roles.columns if roles.image.uses((roles.dims[i],))),
        math.prod(cut[i] for i in roles.terms),
        math.prod(cut[i] for i in roles.columns),
        math.prod(ceil_div(roles.extents[i], cut[i]) for i in roles.terms),
    )


def _packed_score(roles: Roles, cut: Cut) -> float:
    groups, terms, columns, parts = _sizes(roles, cut)
    enough = min(CHUNK, math.prod(roles.extents[i] for i in roles.columns))
    if roles.is_planar:  # Neighbouring pixels can fill an instruction's columns.
        fills = groups == 1
    else:
        fills = columns >= enough and (groups == 1 or columns < 4 * CHUNK)
    line = math.prod(side for i, side in cut.items() if roles.image.pitch(roles.dims[i]) < 32)
    tables = terms * groups / min(line, CHUNK) * ceil_div(columns, CHUNK)
    registers = tables * (1 + roles.sums_pixels)
    if not fills or registers > _MOST_HELD or parts > _MOST_WARPS:
        return math.inf
    return float(parts * (1 + registers / 64) * (1 + CHUNK / columns))


def _window_score(roles: Roles, cut: Cut) -> float:
    groups, terms, columns, parts = _sizes(roles, cut)
    if terms * columns > _MOST_HELD or parts > _MOST_THREADS:
        return math.inf
    line = cut.get(roles.order(roles.image)[-1], 4) * BYTES[roles.image.dtype]
    loads = (1 + 2 / min(line, 16)) * (1 + 2 * groups / columns)
    return loads * (1 + 4 * (parts > 1) / terms) * (1 + terms * columns / 200)
