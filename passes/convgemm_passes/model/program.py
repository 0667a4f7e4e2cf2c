"""The elementwise program that runs on each finished sum."""

from dataclasses import dataclass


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
    def rounding(self) -> Step | None:
        """The step that rounds the sum to a 16-bit float, if nothing else reads the sum."""
        readers = [step for step in self.steps if 0 in step.operands]
        if self.result == 0 or len(readers) != 1 or readers[0].op != "arith.truncf":
            return None
        plain = readers[0].dtype in ("f16", "bf16") and "rounding" not in readers[0].attributes
        return readers[0] if plain else None
