"""A worker's products as a sparse matrix, cut into the 8x8 tables that mma.sync multiplies."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from .footprint import CHUNK


@dataclass(frozen=True)
class Instruction:
    """One or two runs of the image, against one run of outputs. Each of them has a table."""

    pair: int  # Runs in a row of the image are paired, and loaded together.
    images: tuple[int, ...]
    outputs: int
    tables: tuple[int, ...]


class Packing:
    """A table gives the filter's element for each slot of the image and of the outputs, or -1.

    Equal tables are kept once. Instructions come in the order of the image's runs.
    """

    def __init__(self, image: Any, outputs: Any, elements: Any, rows: Any) -> None:
        """Takes each product's run and slot in two tensors, and its element of the filter.

        `rows` gives the row of the image that each of its runs lies in.
        """
        width = int(outputs[0].max()) + 1
        keys = image[0] * width + outputs[0]
        used = np.bincount(keys) > 0
        entries = np.full((int(used.sum()), CHUNK, CHUNK), -1, np.int32)
        entries[(used.cumsum() - 1)[keys], image[1], outputs[1]] = elements
        numbers: dict[bytes, int] = {}
        contents = entries.reshape(-1, CHUNK**2).view(f"V{4 * CHUNK**2}").ravel().tolist()
        tables = np.array([numbers.setdefault(x, len(numbers)) for x in contents])
        self.tables = [np.frombuffer(x, np.int32).reshape(CHUNK, CHUNK) for x in numbers]
        # The search makes many packings, so it keeps only numbers: one for each use of a table.
        runs, columns = np.divmod(np.flatnonzero(used), width)
        pairs = runs - (runs - rows.searchsorted(rows[runs])) % 2
        order = np.lexsort((columns, pairs))
        self._pairs, self._runs, self._columns, self._tables = (
            x[order].tolist() for x in (pairs, runs, columns, tables)
        )
        starts = np.flatnonzero(np.diff((pairs * width + columns)[order], prepend=-1)).tolist()
        self._bounds = [*starts, len(runs)]  # of each instruction's entries
        self.count, self.half_instructions = len(starts), 2 * len(starts) - len(runs)

    @cached_property
    def instructions(self) -> list[Instruction]:
        return [
            Instruction(
                self._pairs[i], tuple(self._runs[i:j]), self._columns[i], tuple(self._tables[i:j])
            )
            for i, j in pairwise(self._bounds)
        ]

    @cached_property
    def fragments(self) -> list[tuple[int, ...]]:
        """What a warp holds: one fragment for each distinct choice of tables."""
        return list(dict.fromkeys(tuple(self._tables[i:j]) for i, j in pairwise(self._bounds)))

    @cached_property
    def shares_of_sums(self) -> Any:
        """For each element of the filter, how many of a warp's sums add up to it."""
        entries = np.stack([self.tables[t] for tables in self.fragments for t in tables])
        return np.bincount(entries[entries >= 0])
