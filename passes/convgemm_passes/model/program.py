"""The elementwise program that runs on each finished sum."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress

from .combiners import ACROSS_ROW, POOLED

_SLOW = {"arith.divf", *(f"math.{x}" for x in ("exp", "erf", "log", "tanh", "rsqrt", "sqrt"))}


@dataclass(frozen=True)
class Step:
    """One scalar operation. `operands` number the program's inputs, then its steps."""

    op: str
    operands: tuple[int, ...]
    dtype: str
    attributes: str = ""


@dataclass(frozen=True)
class Program:
    """Input 0 is the sum. The other inputs are elements of the epilogue's tensors."""

    inputs: tuple[str, ...]
    steps: tuple[Step, ...] = ()
    result: int = 0

    @property
    def dtype(self) -> str:
        return [*self.inputs, *(step.dtype for step in self.steps)][self.result]

    @cached_property
    def work(self) -> int:
        """Roughly its instructions for one element. A comparison is part of its choice."""
        varies = [True] * len(self.inputs)
        for step in self.steps:
            varies.append(any(varies[i] for i in step.operands))
        live = compress(self.steps, varies[len(self.inputs) :])
        return sum(8 if x.op in _SLOW else x.op != "arith.cmpf" for x in live)

    @property
    def spans_rows(self) -> bool:
        """Whether a result depends on the sums of all groups."""
        return any(step.op in ACROSS_ROW for step in self.steps)

    def around_pooling(self) -> "tuple[Program | None, Program]":
        """What runs on each element before it is pooled, if anything, and what runs afterwards."""
        at = next((i for i, step in enumerate(self.steps) if step.op == POOLED), None)
        if at is None:
            return None, self
        before = self._giving(self.steps[at].operands[0], {})
        return before, self._giving(self.result, {len(self.inputs) + at: 0})

    def _giving(self, result: int, known: dict[int, int]) -> "Program":
        """Only the steps that one value needs. Those in `known` become inputs."""
        steps: list[Step] = []

        def number(old: int) -> int:
            if old >= len(self.inputs) and old not in known:
                step = self.steps[old - len(self.inputs)]
                steps.append(replace(step, operands=tuple(map(number, step.operands))))
                known[old] = len(self.inputs) + len(steps) - 1
            return known.get(old, old)

        last = number(result)
        return Program(self.inputs, tuple(steps), last)

    @property
    def rounding(self) -> Step | None:
        """The step that rounds the sum to a 16-bit float, if nothing else reads the sum."""
        readers = [step for step in self.steps if 0 in step.operands]
        if self.result == 0 or len(readers) != 1 or readers[0].op != "arith.truncf":
            return None
        plain = readers[0].dtype in ("f16", "bf16") and "rounding" not in readers[0].attributes
        return readers[0] if plain else None
