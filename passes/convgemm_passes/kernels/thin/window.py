"""A thread's block in multiply-adds. Each element of the image is read once, row after row.

So the window slides: an element is added to every sum that it is part of, and a sum leaves as
soon as it is whole.
"""

import itertools
from collections import deque
from collections.abc import Iterator, Sequence

import numpy as np

from ...model.families.thin.geometry import AHEAD
from ...model.families.thin.memory import worker_at
from ...model.size import divides
from .. import vectors
from ..builder import Flag, Index, Value, all_of, select
from ..walk import numbered
from .factors import Factor
from .frame import Frame, Place
from .results import Results


class Window:
    def __init__(self, frame: Frame, factors: Sequence[Factor], results: Results) -> None:
        self._frame, self._factors, self._results = frame, factors, results
        self._kernel, self._block, geometry = frame.kernel, frame.block, frame.geometry
        self._worker: Place = worker_at(geometry, geometry.order, frame.kernel.thread)
        self._zero = frame.kernel.constant(0, frame.plan.problem.accumulator)
        self._filter: dict[int, list[Value]] = {}
        self.carried: list[Index] = []
        # Each product as the run and the slot of the image, the other factor and the result.
        self._products = sorted(np.column_stack(sum(self._block.products, ())).tolist())

    def hold(self) -> None:
        if self._frame.roles.sums_pixels:
            runs = self._block.runs[2]
            self.carried[:] = [self._zero] * (len(runs.starts) * runs.length)
            return
        reads = {
            run: self._factors[1].read(run, self._frame.slice, self._worker, 0)
            for run in sorted({product[2] for product in self._products})
        }
        self._filter = {run: vectors.elements(read()) for run, read in reads.items()}

    def multiply(self, origin: Place, stage: Index) -> None:
        if self._frame.roles.sums_pixels:
            self._add_to_filter(origin, stage)
            return
        runs, (_, last) = self._block.runs[2], self._block.lives
        sums = [[self._zero] * runs.length for _ in runs.starts]
        unfinished = deque(np.argsort(last, kind="stable").tolist())
        for image, products, values in self._stream(origin, stage, (0,)):
            for _, slot, run, place, result, at in products:
                factors = values[0, image][slot], self._filter[run][place]
                sums[result][at] = vectors.multiply_add(*factors, sums[result][at])
            while unfinished and last[unfinished[0]] <= image:
                self._hand_over(origin, unfinished[0], sums[unfinished.popleft()])

    def release(self) -> None:
        length = self._block.runs[2].length
        for run in range(len(self.carried) // length):
            sums = [self._kernel.value(x) for x in self.carried[run * length :][:length]]
            self._hand_over(self._frame.slice, run, sums)

    def _add_to_filter(self, origin: Place, stage: Index) -> None:
        """A pixel past the outputs is skipped, since its window may hold an infinity."""
        kernel, sums, runs = self._kernel, self.carried, self._block.runs
        first = self._exists(origin, [0] * len(origin), first=True)
        places = runs[1].places
        with kernel.loop(0, select(first, 1, 0), 1, sums):
            for image, products, values in self._stream(origin, stage, (0, 1)):
                for _, slot, run, place, result, at in products:
                    factors = values[0, image][slot], values[1, run][place]
                    old = kernel.value(sums[result * runs[2].length + at])
                    new = vectors.multiply_add(*factors, old)
                    exists = self._exists(origin, places[run, place])
                    sums[result * runs[2].length + at] = select(exists, new, old)

    def _exists(self, origin: Place, local: Sequence[int], first: bool = False) -> Flag:
        """Whether a pixel of the block does, given that the `first` one does."""
        roles, sides = self._frame.roles, self._block.sides
        doubtful = [
            i
            for i in roles.pixels
            if first
            or (local[i] and not divides(sides[i] * roles.spacing[i], roles.dims[i].extent))
        ]
        points = (
            self._frame.points(self._frame.moved(origin, self._in_tile(local)), doubtful)
            if doubtful
            else []
        )
        return all_of(*(point.valid for point in points))

    def _stream(
        self, origin: Place, stage: Index, sides: Sequence[int]
    ) -> Iterator[tuple[int, list[list[int]], dict[tuple[int, int], list[Value]]]]:
        """Each run of the image with its products. Reads stay ahead of them, as registers allow."""
        waiting = deque(dict.fromkeys((x, row[2 * x]) for row in self._products for x in sides))
        cost = [self._frame.geometry.run_registers(side) for side in sides]
        started, values, room = {}, {}, AHEAD[self._block.copies[0]]
        for image, group in itertools.groupby(self._products, key=lambda product: product[0]):
            products = list(group)
            for key in dict.fromkeys((x, row[2 * x]) for row in products for x in sides):
                while waiting and (room > 0 or waiting[0] == key):
                    side, run = waiting.popleft()
                    started[side, run] = self._factors[side].read(run, origin, self._worker, stage)
                    room -= cost[side]
                if key in started:
                    values[key] = vectors.elements(started.pop(key)())
                    room += cost[key[0]]
            yield image, products, values

    def _hand_over(self, origin: Place, run: int, sums: list[Value]) -> None:
        geometry, results, runs = self._frame.geometry, self._results, self._block.runs[2]
        if not results.is_staged:
            results.finish(origin, self._in_tile(runs.places[run, 0]), vectors.concatenate(sums))
            return
        summed = (i for i in geometry.order if i in geometry.roles.summed)
        part = numbered((self._worker[i], geometry.workers[i]) for i in summed)
        corner = part * results.tile.size + results.tile.corner(self._worker)
        offset = corner + results.tile.offset(runs.starts[run].tolist())
        results.array.write(offset, vectors.concatenate(sums))

    def _in_tile(self, local: Sequence[int]) -> Place:
        own = zip(self._worker, self._block.sides, local, strict=True)
        return [x * side + y for x, side, y in own]
