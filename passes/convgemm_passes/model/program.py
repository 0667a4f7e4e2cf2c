"""The elementwise program that runs on each finished sum."""

from dataclasses import dataclass, replace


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

    def rounded_once(self) -> "Program":
        """If the result is a 16-bit float, does all arithmetic of that type in f32 instead."""
        types = [*self.inputs, *(step.dtype for step in self.steps)]
        narrow = types[self.result]
        exact = any(s.op == "arith.bitcast" or "rounding" in s.attributes for s in self.steps)
        if narrow not in ("f16", "bf16") or exact:
            return self
        steps: list[Step] = []

        def emit(step: Step) -> int:
            steps.append(step)
            return len(self.inputs) + len(steps) - 1

        def widened(number: int, dtype: str) -> int:
            return emit(Step("arith.extf", (number,), "f32")) if dtype == narrow else number

        numbers = [widened(i, dtype) for i, dtype in enumerate(self.inputs)]
        for step in self.steps:
            operands = tuple(numbers[i] for i in step.operands)
            is_cast = step.op in ("arith.extf", "arith.truncf")
            if is_cast and {step.dtype, types[step.operands[0]]} == {narrow, "f32"}:
                numbers.append(operands[0])
            elif not operands:
                numbers.append(widened(emit(step), step.dtype))
            else:
                dtype = "f32" if step.dtype == narrow else step.dtype
                numbers.append(emit(replace(step, operands=operands, dtype=dtype)))
        result = emit(Step("arith.truncf", (numbers[self.result],), narrow))
        return Program(self.inputs, tuple(steps), result)
