"""A warp's block in mma.sync. Sixteen workers are the rows, or in backward-weight the depth.

Groups, phases and neighbouring pixels share an instruction, with zeros where they do not meet.
"""

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from ...kernels import vectors
from ...kernels.builder import Index, Value, all_of, less, minimum, select
from ...kernels.thin.factors import Factor
from ...kernels.thin.frame import Frame, Place
from ...kernels.thin.redo import Redo
from ...kernels.thin.results import Results
from ...kernels.walk import numbered
from ...model.families.thin.geometry import ROWS, WARP
from ...model.families.thin.memory import worker_at
from ...model.families.thin.packing import Instruction
from ...model.types import BYTES
from ..ptx import address, sync_warp
from .fragments import LANES, Fragments, are_neighbours, mma_sync

_PAIRS_AT_ONCE = 12
type Matrices = dict[int, tuple[Value, Value]]


class Packed:
    def __init__(self, frame: Frame, factors: Sequence[Factor], results: Results) -> None:
        kernel, geometry, roles = frame.kernel, frame.geometry, frame.roles
        self._frame, self._kernel, self._block = frame, kernel, frame.block
        self._packing = frame.block.packing
        self._holders: list[Factor | Results] = [*factors, results]
        self._fragments = Fragments(kernel)
        others, self._row_warp = divmod(kernel.thread // WARP, geometry.row_warps)
        self._warp = worker_at(geometry, roles.terms + roles.columns, others)
        self._rows, self._zero = geometry.count(roles.pixels), kernel.constant(0, "f32")
        self._held: dict[int, Value] = {}
        # Zero, or NaN once a sum has not been finite; then the filter's sums.
        self.carried: list[Index] = [self._zero]
        self._redo = Redo(frame) if geometry.inserts_zeros else None
        if roles.sums_pixels and len(set(self._packing.shares_of_sums.tolist())) > 1:
            results.array.clear()
        if not roles.sums_pixels and geometry.reads_gaps:
            factors[0].array.clear()
            kernel.barrier()

    def hold(self) -> None:
        if self._frame.roles.sums_pixels:
            self.carried += [self._zero] * (4 * len(self._packing.fragments))
            return
        base, offsets = self._row(1, 0), self._offsets(1)
        even = self._block.footprints[1].alignment > 1
        for number, table in enumerate(self._packing.tables):
            pairs = [table[lane % 4 * 2 :, lane // 4][:2] for lane in LANES]
            entries = [[None if x < 0 else offsets[x] for x in pair] for pair in pairs]
            self._held[number] = self._fragments.load_table(base, entries, even)

    def multiply(self, origin: Place, stage: Index) -> None:
        (self._add_to_filter if self._frame.roles.sums_pixels else self._convolve)(stage)

    def release(self) -> None:
        """An element of the filter that several sums belong to gets a part for each."""
        tile, offsets, seen = self._holders[2].tile, self._offsets(2), Counter[int]()
        copies = int(self._packing.shares_of_sums.max())
        base = self._row(2, 0) + self._row_warp * (copies * tile.bytes)
        for i, tables in enumerate(self._packing.fragments):
            for (half, table), column in itertools.product(enumerate(tables), (0, 1)):
                entries: list[int | None] = []
                for lane in LANES:
                    x = int(self._packing.tables[table][lane // 4, lane % 4 * 2 + column])
                    entries.append(None if x < 0 else offsets[x] + seen[x] * tile.bytes)
                    seen[x] += 1
                offset, valid = self._fragments.by_lane(entries)
                total = self._kernel.value(self.carried[1 + 4 * i + 2 * half + column])
                self._fragments.store(base + offset, [total], "f32", valid)
                self._watch(self._kernel.value(select(valid, total, self._zero), "f32"))

    def mend(self) -> None:
        if self._redo:
            watched = self._kernel.value(self.carried[0])
            text = f"arith.cmpf uno, {watched}, {watched} : f32"
            self._redo.run_if(self._kernel.pure(text, "i1", watched))

    def _convolve(self, stage: Index) -> None:
        """A finished sum is stored late, so that the next loads need not wait behind it."""
        last = self._block.lives[1]
        sums = {run: [self._zero] * 4 for run in range(len(last))}
        for instructions, matrices in self._stream(stage):
            finished = [run for run in sums if last[run] < instructions[0].images[0] - 1]
            for x in instructions:
                rows = [matrix for run in x.images for matrix in matrices[run]]
                sums[x.outputs] = self._mma(
                    rows, [self._held[t] for t in x.tables], sums[x.outputs]
                )
            for run in finished:
                self._stage(run, sums.pop(run))
        for run, total in sums.items():
            self._stage(run, total)

    def _add_to_filter(self, stage: Index) -> None:
        outputs: dict[int, list[Value]] = {}
        for i, (instructions, matrices) in enumerate(self._stream(stage), 1):
            if i % _PAIRS_AT_ONCE == 0:
                sync_warp(self._kernel)
            for x in instructions:
                if x.outputs not in outputs:
                    outputs[x.outputs] = self._without_repeats(self._load(1, [x.outputs], stage))
                first, second = matrices[x.images[0]], matrices[x.images[-1]]
                at = 1 + 4 * self._packing.fragments.index(x.tables)
                total = [self._kernel.value(y) for y in self.carried[at : at + 4]]
                rows = [first[0], second[0], first[1], second[1]]
                self.carried[at : at + 4] = self._mma(rows, outputs[x.outputs], total)

    def _stream(self, stage: Index) -> Iterator[tuple[list[Instruction], Matrices]]:
        """Instructions with the pair of the image's runs that they use, loaded a step ahead."""
        pairs = itertools.groupby(self._packing.instructions, key=lambda x: x.pair)
        ready = []
        for instructions in (list(group) for _, group in pairs):
            runs = sorted({run for x in instructions for run in x.images})
            ready.append((instructions, dict(zip(runs, self._load(0, runs, stage), strict=True))))
            if len(ready) > 1:
                yield ready.pop(0)
        yield from ready

    def _load(self, side: int, runs: list[int], stage: Index) -> list[tuple[Value, Value]]:
        tile, starts = self._holders[side].tile, self._block.runs[side].starts
        return self._fragments.load_runs(
            lambda row: self._row(side, row) + stage * tile.bytes,
            [tile.offset(starts[run].tolist()) * 2 for run in runs],
            tile.footprint.alignment,
            turned=self._frame.roles.sums_pixels,
        )

    def _without_repeats(self, loaded: list[tuple[Value, Value]]) -> list[Value]:
        """Rows past the last worker repeat it, and must add nothing."""
        result = []
        for top, matrix in zip((0, 8), loaded[0], strict=True):
            row = self._fragments.lane % 4 * 2 + top
            low, high = self._exists(row), self._exists(row + 1)
            mask = select(high, -1, select(low, 0xFFFF, 0))
            result.append(matrix if high is True else matrix & mask)
        return result

    def _stage(self, run: int, sums: list[Value]) -> None:
        """A non-finite input spoils a whole row, so one column tells."""
        geometry, tile, runs = self._frame.geometry, self._holders[2].tile, self._block.runs[2]
        lane, width = self._fragments.lane, BYTES[tile.dtype]
        part = numbered((self._warp[i], geometry.workers[i]) for i in geometry.roles.terms)
        places = [runs.places.get((run, slot)) for slot in range(8)]
        offsets = [None if x is None else tile.offset_of(x) * width for x in places]
        pairs = [offsets[x % 4 * 2 :][:2] for x in LANES]
        length = 2 if tile.footprint.alignment > 1 and are_neighbours(pairs, width) else 1
        for top, column in itertools.product((0, 8), range(0, 2, length)):
            row = lane // 4 + top
            offset, mine = self._fragments.by_lane([pair[column] for pair in pairs])
            values = sums[top // 4 + column :][:length]
            place = self._row(2, row) + part * tile.bytes + offset
            self._fragments.store(place, values, tile.dtype, all_of(self._exists(row), mine))
        self._watch(sums[0])
        self._watch(sums[2])

    def _mma(self, a: list[Value], b: list[Value], sums: list[Value]) -> list[Value]:
        return mma_sync([self._frame.roles.image.dtype] * 2, a, b, sums)

    def _watch(self, total: Value) -> None:
        if self._redo:
            watched = self._kernel.value(self.carried[0])
            self.carried[0] = vectors.multiply_add(total, self._zero, watched)

    def _exists(self, row: Index) -> Any:
        return self._rows % ROWS == 0 or less(self._row_warp * ROWS + row, self._rows)

    def _row(self, side: int, row: Index) -> Index:
        """The address of a worker's corner in a tile."""
        geometry, holder = self._frame.geometry, self._holders[side]
        number = self._row_warp * ROWS + row
        number = minimum(number, self._rows - 1) if self._rows % ROWS else number
        pixels = worker_at(geometry, geometry.roles.pixels, number)
        worker = [x + y for x, y in zip(self._warp, pixels, strict=True)]
        offset: Index = holder.tile.corner(worker) * BYTES[holder.tile.dtype]
        return address(self._kernel, holder.array.memref, "i32") + offset

    def _offsets(self, side: int) -> list[int]:
        """Where each element of a warp's part of the filter lies, in bytes."""
        tile = self._holders[side].tile
        offsets = tile.offset(self._block.runs[side].starts.T) * BYTES[tile.dtype]
        return offsets.tolist()  # type: ignore[no-any-return]
