"""A kernel's tiles in shared memory, and how one instruction of each kind meets the banks."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from convgemm_passes.model.families import fma, thin
from convgemm_passes.model.families.matrix import geometry as matrix
from convgemm_passes.model.families.matrix.memory import traffic as matrix_traffic
from convgemm_passes.model.families.thin.geometry import ROWS, Geometry
from convgemm_passes.model.families.thin.memory import worker_at
from convgemm_passes.model.families.wgmma import geometry as wgmma
from convgemm_passes.model.families.wgmma.memory import staging_traffic
from convgemm_passes.model.pointwise import PointwiseTiles
from convgemm_passes.model.schedule import Plan
from convgemm_passes.model.shared import Padding, SharedTile, Traffic, conflicts
from convgemm_passes.model.types import BYTES

WORD = 4  # bytes of a bank
PICTURE_ROWS = 16


@dataclass(frozen=True)
class Access:
    """`conflicts` is its time over the least possible: 1 is free of conflicts."""

    kind: str
    conflicts: float
    conflicts_unpadded: float


@dataclass(frozen=True)
class Tile:
    name: str
    bytes: int  # of one copy
    copies: int
    padding: str
    accesses: list[Access]
    # For the first rows of memory, the line of the tile that each bank holds. None is unused.
    picture: list[list[int | None]]
    first_read: list[int]  # The words that the first lanes of a read ask for at once.


def tiles(plan: Plan) -> list[Tile]:
    """Empty for the families that use no shared tiles, or whose steps have plans of their own."""
    plan = plan.variants[-1]
    describe = _FAMILIES.get(plan.schedule.family)
    return [*describe(plan), *_fused(plan)] if describe else []


def _fused(plan: Plan) -> Iterator[Tile]:
    def pointwise(name: str, shared: PointwiseTiles, rows: int) -> Tile:
        line, pitch = (x * BYTES[shared.dtype] for x in (shared.channels, shared.pitch))
        tile = SharedTile(shared.bytes(rows) // pitch, line, Padding(pitch - line))
        return replace(_of_lines(plan, 2, tile, _EIGHT_LINES, None), name=name, copies=1)

    geometry = Geometry.of(plan) if plan.schedule.family in (thin.WINDOW, thin.PACKED) else None
    if geometry and geometry.head and geometry.head.uses_matrices:
        yield pointwise("head", geometry.head, geometry.head_rows)
    if plan.problem.tail:
        rows = geometry.pixels if geometry else wgmma.held_rows(plan)
        yield pointwise("tail", PointwiseTiles(plan.problem.tail, plan.target), rows)
    if geometry and geometry.pooling and (size := int(geometry.pooling.bytes)):
        line = WORD * int(geometry.pooling.entries)
        reads = Traffic([(0, byte) for byte in range(0, min(line, 32 * WORD), WORD)], WORD)
        parts = _of_lines(plan, 2, SharedTile(size // line, line), reads, None)
        yield replace(parts, name="pooling", copies=1)


def _fma(plan: Plan) -> Iterator[Tile]:
    for side in (0, 1):
        if not fma.is_direct(plan, side):
            reads, writes = fma.traffic(plan, side)
            yield _of_lines(plan, side, fma.shared_tile(plan, side), reads, writes)


def _matrix(plan: Plan) -> Iterator[Tile]:
    for side in (0, 1):
        reads, writes = matrix_traffic(plan, side)
        yield _of_lines(plan, side, matrix.shared_tile(plan, side), reads, writes)


def _wgmma(plan: Plan) -> Iterator[Tile]:
    """The banks do not slow what TMA writes."""
    for side in (0, 1):
        writes = None
        if plan.schedule.copies[side] == "gather":
            writes = wgmma.gather(plan, side).traffic(32, wgmma.element_bytes(plan))
        tile = _of_lines(plan, side, wgmma.shared_tile(plan, side), _EIGHT_LINES, writes)
        copies = tile.copies if side in wgmma.streamed(plan) else plan.steps
        yield replace(tile, bytes=wgmma.slot_bytes(plan, side), copies=copies)
    if not (plan.problem.tail or plan.schedule.clustered):
        tile = _of_lines(plan, 2, wgmma.staging_tile(plan), *staging_traffic(plan))
        yield replace(tile, copies=wgmma.consumer_warps(plan))


_EIGHT_LINES = Traffic([(line, 0) for line in range(8)], 16)  # What wgmma reads at once.


def _of_lines(
    plan: Plan, side: int, tile: SharedTile, reads: Traffic, writes: Traffic | None
) -> Tile:
    banks, bare = plan.target.chip.banks, replace(tile, padding=Padding())

    def starts(layout: SharedTile, traffic: Traffic) -> list[int]:
        return [layout.offset(line, byte) for line, byte in traffic.places]

    accesses = [
        Access(kind, *(_ways(starts(layout, x), x.width, banks) for layout in (tile, bare)))
        for kind, x in (("read", reads), ("write", writes))
        if x
    ]
    words = itertools.product(range(tile.lines), range(0, tile.line_bytes, WORD))
    return Tile(
        ("A", "B", "result")[side],
        tile.bytes,
        plan.schedule.stages,
        _spelled([tile.padding]),
        accesses,
        _picture({tile.offset(line, byte) // WORD: line for line, byte in words}, banks),
        _first_words(starts(tile, reads), reads.width, banks),
    )


def _thin(plan: Plan) -> Iterator[Tile]:
    """A line is the innermost run of a box that has several axes."""
    padded, banks = Geometry.of(plan), plan.target.chip.banks
    nothing = [Padding()] * len(plan.schedule.padding)
    bare = Geometry(padded.block, padded.workers, padded.stages, nothing)
    dims = padded.roles.pixels if padded.packed else padded.order
    lanes = np.arange(min(ROWS if padded.packed else plan.target.subgroup, padded.count(dims)))
    for side, (tile, bare_tile) in enumerate(zip(padded.tiles, bare.tiles, strict=True)):
        if not padded.copies_of(side):
            continue
        width = BYTES[tile.dtype]
        run = int(padded.block.runs[side].length) * width
        starts = [
            np.broadcast_to(x.corner(worker_at(padded, dims, lanes)) * width, lanes.shape).tolist()
            for x in (tile, bare_tile)
        ]
        inner, length = (
            [0] * (len(tile.counts) - tile.outer),
            tile.counts[tile.outer] * tile.strides[tile.outer],
        )
        lines = {
            (tile.offset([*place, *inner]) * width + byte) // WORD: line
            for line, place in enumerate(np.ndindex(*tile.counts[: tile.outer]))
            for byte in range(0, length * width, WORD)
        }
        # What a workgroup holds is read once, so the bank model does not weigh it.
        streams = side != padded.block.held
        yield Tile(
            ("image", "filter", "result")[side],
            int(tile.bytes),
            int(padded.copies_of(side)),
            _spelled(tile.padding),
            [Access("write" if side == 2 else "read", *(_ways(x, run, banks) for x in starts))]
            * streams,
            _picture(lines, banks),
            _first_words(starts[0], run, banks) if streams else [],
        )


_FAMILIES: dict[str, Callable[[Plan], Iterator[Tile]]] = {
    "fma": _fma,
    "matrix": _matrix,
    "wgmma": _wgmma,
    thin.PACKED: _thin,
    thin.WINDOW: _thin,
}


def _ways(starts: Sequence[int], width: int, banks: int) -> float:
    in_a_row = range(0, len(starts) * width, width)
    return round(conflicts(starts, width, banks) / conflicts(in_a_row, width, banks), 2)


def _first_words(starts: Sequence[int], width: int, banks: int) -> list[int]:
    together = starts[: banks * WORD // max(width, WORD)]
    return sorted({(start + byte) // WORD for start in together for byte in range(0, width, WORD)})


def _picture(lines: dict[int, int], banks: int) -> list[list[int | None]]:
    rows = range(min(PICTURE_ROWS, max(lines) // banks + 1))
    return [[lines.get(row * banks + bank) for bank in range(banks)] for row in rows]


def _spelled(paddings: Sequence[Padding]) -> str:
    def one(x: Padding) -> str:
        if x.swizzle or x.offset:
            return f"{x.swizzle}-byte swizzle" if x.swizzle else f"16 bytes per {16 * x.offset}"
        return f"{x.pad} bytes per {f'{x.period} lines' if x.period > 1 else 'line'}"

    used = [x for x in paddings if x.pad or x.swizzle or x.offset]
    return ", ".join(map(one, used)) or "none"
