"""Cheaper forms of a program's arithmetic, for a result that is then rounded to 16 bits.

As IREE expands them, a GELU takes more instructions than a 1x1 layer's products do. These forms
err by about 1e-6.
"""

import math
from functools import cache

from .combiners import ACROSS_ROW
from .program import Program, Step

# Steps for the hardware's own approximations. Both flush subnormal numbers to zero.
EXP2, RECIPROCAL = "convgemm.exp2", "convgemm.reciprocal"

# log2(erfc(t)) / t for t >= 0, lowest power first: a minimax fit, whose last term was fixed below
# zero so that erfc falls to zero.
_ERFC = (
    -1.62797783,
    -0.917688795,
    -0.151053391,
    0.0325395269,
    -0.00457075226,
    3.44985785e-4,
    -1e-5,
)
# A small change to an operand of these makes a small change to the result.
_CONTINUOUS = {
    *(f"arith.{x}" for x in ("addf", "subf", "mulf", "divf", "negf", "extf", "truncf", "select")),
    *("arith.maximumf", "arith.minimumf"),
    *(f"math.{x}" for x in ("absf", "erf", "exp", "fma", "log", "log1p", "rsqrt", "sqrt", "tanh")),
    *ACROSS_ROW,
}

_CLAMPS = ("arith.maximumf", "arith.minimumf", "arith.maxnumf", "arith.minnumf")
# By the number of cmpf's predicate: whether it holds if the first is larger, and if one is NaN.
_ORDERS = {
    first + i: (i < 2, on_nan) for first, on_nan in ((2, False), (9, True)) for i in range(4)
}


@cache
def cheapened(program: Program, clamps_pairs: bool) -> Program:
    """With `clamps_pairs`, one instruction takes the maximum of two pairs of 16-bit floats."""
    return _Rewriter(program).result(clamps_pairs)


class _Rewriter:
    """Numbers below the inputs' count mean the same in the old program and in the new."""

    def __init__(self, program: Program) -> None:
        self._old, self._first = program, len(program.inputs)
        self._steps: dict[Step, int] = {}
        self._new = {i: i for i in range(self._first)}
        # A comparison or a rounding to integers could turn a last bit into a whole step.
        self._exact: set[int] = set()
        deciding = {x for step in program.steps if not self._clamp(step) for x in step.operands}
        for i, step in reversed(list(enumerate(program.steps, self._first))):
            clamps = step.op == "arith.cmpf" and i not in deciding
            if i in self._exact or not (clamps or step.op in _CONTINUOUS):
                self._exact |= set(step.operands)

    def result(self, clamps_pairs: bool) -> Program:
        step = self._step(self._old.result)
        if clamps_pairs and step and step.op == "arith.truncf" and not step.attributes:
            last = self._rounded(step.operands[0])
        else:
            last = self._value(self._old.result)
        return Program(self._old.inputs, tuple(self._steps), last)

    def _rounded(self, old: int) -> int:
        """A clamp gives the same after the rounding, if its bound is a small whole number."""
        dtype, clamp = self._old.dtype, self._clamp(self._step(old))
        if clamp is None:
            return self._add(Step("arith.truncf", (self._value(old),), dtype))
        op, x, bound = clamp
        limit = self._add(Step("arith.constant", (), dtype, f"value = {bound:.1f} : {dtype}"))
        return self._add(Step(op, (self._rounded(x), limit), dtype))

    def _clamp(self, step: Step | None) -> tuple[str, int, float] | None:
        """A maximum or a minimum, however it is spelled, with its operand and its bound."""
        if step is None or step.dtype != "f32" or len(step.operands) < 2:
            return None
        op, (x, bound) = step.op, step.operands[-2:]
        if swapped := self._number(x) is not None:
            x, bound = bound, x
        number, test = self._number(bound), self._step(step.operands[0])
        if op == "arith.select" and test and test.op == "arith.cmpf" and x in test.operands:
            predicate, side = _ORDERS.get(int(test.attributes.split()[2])), test.operands.index(x)
            if predicate and self._number(test.operands[1 - side]) == number:
                above, on_nan = predicate[0] ^ bool(side) ^ swapped, predicate[1] ^ swapped
                op = f"arith.{'max' if above else 'min'}{'imum' if on_nan else 'num'}f"
        small = number is not None and number in range(-256, 257)
        return (op, x, float(number or 0)) if op in _CLAMPS and small else None

    def _value(self, old: int) -> int:
        if old not in self._new:
            step = self._old.steps[old - self._first]
            may_change = step.dtype == "f32" and old not in self._exact
            new = self._cheaper(step) if may_change else None
            if new is None:
                same = Step(
                    step.op, tuple(map(self._value, step.operands)), step.dtype, step.attributes
                )
                new = self._add(same)
            self._new[old] = new
        return self._new[old]

    def _cheaper(self, step: Step) -> int | None:
        if step.op == "arith.divf":
            return self._quotient(*step.operands)
        if step.op == "arith.addf":
            for product, term in (step.operands, step.operands[::-1]):
                if (inner := self._step(product)) and inner.op == "arith.mulf":
                    return self._op("math.fma", *map(self._value, (*inner.operands, term)))
        name, x = self._one_plus(step)
        if name == "math.erf":
            return self._one_plus_erf(self._value(x))
        if name == "math.tanh":
            half = self._op(RECIPROCAL, self._one_plus_exp(self._value(x), -2))
            return self._op("arith.addf", half, half)
        return self._one_plus_exp(self._value(x), 1) if name == "math.exp" else None

    def _quotient(self, top: int, bottom: int) -> int | None:
        number = self._number(bottom)
        if number is not None and 1e-30 < abs(number) < 1e30:
            factor = self._constant(1 / number)
        elif self._one_plus(self._step(bottom))[0] == "math.exp":
            factor = self._op(RECIPROCAL, self._value(bottom))
        else:
            return None
        return (
            factor if self._number(top) == 1 else self._op("arith.mulf", self._value(top), factor)
        )

    def _one_plus_exp(self, x: int, rate: float) -> int:
        power = self._op(EXP2, self._op("arith.mulf", x, self._constant(rate * math.log2(math.e))))
        return self._op("arith.addf", power, self._constant(1))

    def _one_plus_erf(self, x: int) -> int:
        size, total = self._op("math.absf", x), self._constant(_ERFC[-1])
        for coefficient in _ERFC[-2::-1]:
            total = self._op("math.fma", total, size, self._constant(coefficient))
        tail = self._op(EXP2, self._op("arith.mulf", total, size))
        below = self._add(Step("arith.cmpf", (x, self._constant(0)), "i1", "predicate = 4 : i64"))
        return self._op(
            "arith.select", below, tail, self._op("arith.subf", self._constant(2), tail)
        )

    def _one_plus(self, step: Step | None) -> tuple[str, int]:
        """The function and its argument, if a step is `1 + function(argument)`."""
        if step and step.op == "arith.addf":
            for one, other in (step.operands, step.operands[::-1]):
                if self._number(one) == 1 and (inner := self._step(other)) and inner.operands:
                    return inner.op, inner.operands[0]
        return "", 0

    def _number(self, old: int) -> float | None:
        step = self._step(old)
        if step and step.op == "arith.extf":
            return self._number(step.operands[0])
        if step is None or step.op != "arith.constant" or "0x" in step.attributes:
            return None
        return float(step.attributes.split()[2])  # MLIR prints at least seven digits.

    def _step(self, old: int) -> Step | None:
        return self._old.steps[old - self._first] if old >= self._first else None

    def _constant(self, number: float) -> int:
        return self._add(Step("arith.constant", (), "f32", f"value = {number:.9e} : f32"))

    def _op(self, name: str, *operands: int) -> int:
        return self._add(Step(name, operands, "f32"))

    def _add(self, step: Step) -> int:
        return self._steps.setdefault(step, self._first + len(self._steps))
