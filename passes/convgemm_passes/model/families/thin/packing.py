"""A worker's products as a sparse matrix, cut into the 8x8 tables that mma.sync multiplies."""

from dataclasses import dataclass
from functools import cached_property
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
        runs = np.arange(len(rows))
        leaders = (runs - (runs - rows.searchsorted(rows)) % 2).tolist()
        numbers: dict[bytes, int] = {}
        pairs: dict[tuple[int, int], dict[int, int]] = {}
        for key, entry in zip(np.flatnonzero(used).tolist(), entries, strict=True):
            run, column = divmod(key, width)
            table = numbers.setdefault(entry.tobytes(), len(numbers))
            pairs.setdefault((leaders[run], column), {})[run] = table
        self.tables = [np.frombuffer(x, np.int32).reshape(CHUNK, CHUNK) for x in numbers]
        self.instructions = [
            Instruction(leader, tuple(pair), column, tuple(pair.values()))
            for (leader, column), pair in sorted(pairs.items())
        ]

    @cached_property
    def half_instructions(self) -> int:
        return sum(len(x.images) == 1 for x in self.instructions)

    @cached_property
    def fragments(self) -> list[tuple[int, ...]]:
        """What a warp holds: one fragment for each distinct choice of tables."""
        return list(dict.fromkeys(x.tables for x in self.instructions))

    @cached_property
    def shares_of_sums(self) -> Any:
        """For each element of the filter, how many of a warp's sums add up to it."""
        entries = np.stack([self.tables[t] for tables in self.fragments for t in tables])
        return np.bincount(entries[entries >= 0])
