"""Writes a kernel's MLIR. Python's operators on a `Value` emit operations, and `range` unrolls.

Pure operations are shared, and are placed outside every loop that they do not depend on.
"""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

_INFINITIES = {
    "f32": ("0x7F800000", "0xFF800000"),
    "f16": ("0x7C00", "0xFC00"),
    "bf16": ("0x7F80", "0xFF80"),
}


@dataclass(eq=False)
class Value:
    """An SSA value. Integers also carry what is known of them, so that index arithmetic folds."""

    builder: "Builder"
    name: str
    type: str
    depth: int  # of the block that defines it
    multiple: int = 1
    bound: float | None = None  # It lies in [0, bound); None if it may be negative.
    parts: "tuple[Value, int] | None" = None  # It is a value plus a constant.

    def __str__(self) -> str:
        return self.name

    def __add__(self, other: "Index") -> "Index":
        (base, addend), (other_base, other_addend) = _parts(self), _parts(other)
        assert base is not None
        if other_base is not None:
            bound = base.bound and other_base.bound and base.bound + other_base.bound - 1
            multiple = math.gcd(base.multiple, other_base.multiple)
            base = base._binary("addi", other_base, multiple, bound)
        addend += other_addend
        if addend == 0:
            return base
        bound = base.bound and (base.bound + addend if addend > 0 else None)
        result = base._binary("addi", addend, math.gcd(base.multiple, addend), bound)
        result.parts = (base, addend)
        return result

    def __mul__(self, other: "Index") -> "Index":
        if isinstance(other, Value):
            bound = self.bound and other.bound and math.inf
            return self._binary("muli", other, self.multiple * other.multiple, bound)
        if other in (0, 1):
            return self if other else 0
        if self.parts:
            return self.parts[0] * other + self.parts[1] * other
        bound = self.bound and ((self.bound - 1) * other + 1 if other > 0 else None)
        return self._binary("muli", other, self.multiple * abs(other), bound)

    __radd__, __rmul__ = __add__, __mul__

    def __sub__(self, other: "Index") -> "Index":
        return self + -other if isinstance(other, int) else self._binary("subi", other)

    def __rsub__(self, other: int) -> "Index":
        return self * -1 + other

    def __divmod__(self, divisor: "Index") -> "tuple[Index, Index]":
        """Unsigned division."""
        if isinstance(divisor, Value):
            return self._divide_at_run_time(divisor)
        if divisor == 1:
            return self, 0
        if self.bound and self.bound <= divisor:
            return 0, self
        if (
            self.parts
            and self.parts[0].bound
            and (self.parts[1] > 0 or self.multiple % divisor == 0)
        ):
            (whole, rest), (carry, addend) = (
                divmod(self.parts[0], divisor),
                divmod(self.parts[1], divisor),
            )
            if isinstance(rest, int) or (rest.bound or math.inf) + addend <= divisor:
                return whole + carry, rest + addend
        bound = (
            (self.bound - 1) // divisor + 1 if self.bound and self.bound < math.inf else math.inf
        )
        common = math.gcd(self.multiple, divisor)
        multiple = self.multiple // divisor if common == divisor else 1
        quotient = self._binary("divui", divisor, multiple, bound)
        if common == divisor:
            return quotient, 0
        return quotient, self._binary("remui", divisor, common, divisor - common + 1)

    def __rdivmod__(self, dividend: int) -> "tuple[Index, Index]":
        return (0, 0) if dividend == 0 else divmod(self.builder.constant(dividend), self)

    def __floordiv__(self, divisor: "Index") -> "Index":
        return divmod(self, divisor)[0]

    def __mod__(self, divisor: "Index") -> "Index":
        return divmod(self, divisor)[1]

    def __xor__(self, other: "Index") -> "Index":
        return self if isinstance(other, int) and other == 0 else self._binary("xori", other)

    __rxor__ = __xor__

    def __or__(self, other: "Index") -> "Value":
        return self._binary("ori", other)

    def __and__(self, other: "Index") -> "Value":
        return self._binary("andi", other)

    def _binary(
        self, op: str, other: "Index", multiple: int = 1, bound: float | None = None
    ) -> "Value":
        other = self.builder.value(other, self.type)
        result = self.builder.pure(
            f"arith.{op} {self}, {other} : {self.type}", self.type, self, other
        )
        result.multiple, result.bound = multiple, bound
        return result

    def _divide_at_run_time(self, divisor: "Value") -> "tuple[Index, Index]":
        """Multiplies by a reciprocal, which is computed once and is at most one too small."""
        b = self.builder
        reciprocal = b.constant(-1)._binary("divui", divisor._binary("maxui", 1))
        _, guess = b.pure_results(
            f"arith.mului_extended {self}, {reciprocal} : i32", ("i32", "i32"), self, reciprocal
        )
        rest = self - guess * divisor
        exact = less(rest, divisor)
        return natural(select(exact, guess, guess + 1)), natural(
            select(exact, rest, rest - divisor)
        )


type Index = int | Value
type Flag = bool | Value


def _parts(x: Index) -> tuple[Value | None, int]:
    return (None, x) if isinstance(x, int) else x.parts or (x, 0)


def split_constant(x: Index) -> tuple[Index, int]:
    """What varies of a sum, and what does not."""
    varying, constant = _parts(x)
    return varying or 0, constant


def shifted(x: Value, bits: int) -> Value:
    """To the left, or if negative to the right."""
    return x._binary("shli" if bits > 0 else "shrui", abs(bits)) if bits else x


def bit(word: int, position: Value) -> Value:
    """One bit of a 32-bit constant."""
    signed = position.builder.constant(word - (word >> 31 << 32))
    return signed._binary("shrui", position)._binary("andi", 1, bound=2)


def natural(x: Index, bound: Index | None = None) -> Index:
    """Records that `x` is not negative and, if `bound` is static, that it is below it."""
    if isinstance(x, Value):
        x.bound = min(x.bound or math.inf, bound if isinstance(bound, int) else math.inf)
    return x


def compare(predicate: str, x: Index, y: Index) -> Value:
    known = x if isinstance(x, Value) else y
    assert isinstance(known, Value)
    b, dtype = known.builder, known.type
    x, y = b.value(x, dtype), b.value(y, dtype)
    return b.pure(f"arith.cmpi {predicate}, {x}, {y} : {dtype}", "i1", x, y)


def less(x: Index, y: Index) -> Flag:
    """Whether `0 <= x < y`."""
    if isinstance(y, int):
        if isinstance(x, int):
            return 0 <= x < y
        if x.bound and x.bound <= y:
            return True
    return compare("ult", x, y)


def equal(x: Index, y: Index) -> Flag:
    return x == y if isinstance(x, int) and isinstance(y, int) else compare("eq", x, y)


def all_of(*flags: Flag) -> Flag:
    result: Flag = True
    for flag in flags:
        if flag is False:
            return False
        if isinstance(flag, Value) and flag is not result:
            result = result._binary("andi", flag) if isinstance(result, Value) else flag
    return result


def select(flag: Flag, x: Index, y: Index) -> Index:
    if isinstance(flag, bool):
        return x if flag else y
    if isinstance(x, int) and isinstance(y, int) and {x, y} == {0, 1}:
        # IREE would make this a cast from i1, which it cannot lower to SPIR-V as an index.
        return flag.builder.value(select(flag, x + 2, y + 2))._binary("andi", 1, bound=2)
    dtype = next((v.type for v in (x, y) if isinstance(v, Value)), "i32")
    x, y = flag.builder.value(x, dtype), flag.builder.value(y, dtype)
    return flag.builder.pure(f"arith.select {flag}, {x}, {y} : {dtype}", dtype, flag, x, y)


def minimum(x: Index, y: Index) -> Index:
    return natural(select(less(x, y), x, y))


def join(items: Iterable[object]) -> str:
    return ", ".join(map(str, items))


@dataclass
class _Block:
    is_loop: bool = False
    lines: list[str] = field(default_factory=list)
    known: dict[str, list[Value]] = field(default_factory=dict)


class Builder:
    def __init__(self) -> None:
        self._blocks = [_Block()]
        self._ids = itertools.count()

    @property
    def text(self) -> str:
        return "\n".join(self._blocks[0].lines)

    def argument(self, dtype: str, name: str | None = None) -> Value:
        """A value that the text around this block defines."""
        return Value(self, name or f"%v{next(self._ids)}", dtype, len(self._blocks) - 1)

    def effect(self, text: str) -> None:
        self._blocks[-1].lines.append(text)

    def impure(self, text: str, dtype: str) -> Value:
        return self._define(text, (dtype,), len(self._blocks) - 1)[0]

    def pure(self, text: str, dtype: str, *operands: Value, hoist: bool = True) -> Value:
        return self.pure_results(text, (dtype,), *operands, hoist=hoist)[0]

    def pure_results(
        self, text: str, dtypes: Sequence[str], *operands: Value, hoist: bool = True
    ) -> list[Value]:
        for block in self._blocks:
            if text in block.known:
                return block.known[text]
        depth, needed = len(self._blocks) - 1, max((x.depth for x in operands), default=0)
        while hoist and depth > needed and (self._blocks[depth].is_loop or not operands):
            depth -= 1
        results = self._blocks[depth].known[text] = self._define(text, dtypes, depth)
        return results

    def constant(self, number: float, dtype: str = "i32") -> Value:
        """A whole number, or an infinity."""
        literal = f"{number}.0" if "f" in dtype else str(number)
        if math.isinf(number):
            literal = _INFINITIES[dtype.rstrip(">").split("x")[-1]][number < 0]
        literal = f"dense<{literal}>" if dtype.startswith("vector") else literal
        return self.pure(f"arith.constant {literal} : {dtype}", dtype)

    def value(self, x: Index, dtype: str = "i32") -> Value:
        return x if isinstance(x, Value) else self.constant(int(x), dtype)

    def flag(self, x: Flag) -> Value:
        return x if isinstance(x, Value) else self.pure(f"arith.constant {str(x).lower()}", "i1")

    def index(self, x: Index) -> Value:
        """A constant part is added last, where it can become an instruction's own offset."""
        varying, constant = split_constant(x)
        return self.value(self.cast("index_cast", varying, "index") + constant)

    def cast(self, op: str, x: Index, dtype: str) -> Value:
        if not isinstance(x, Value) or x.type == dtype:
            return self.value(x, dtype)
        return self.pure(f"arith.{op} {x} : {x.type} to {dtype}", dtype, x)

    @contextmanager
    def when(self, flag: Flag) -> Iterator[None]:
        """What the body emits runs only where `flag` holds."""
        if flag is True:
            yield
            return
        self._blocks.append(_Block())
        yield
        lines = self._blocks.pop().lines
        if flag is not False:
            self._close(f"scf.if {flag} {{", lines, "}")

    @contextmanager
    def loop(self, start: Index, stop: Index, step: Index, *state: list[Index]) -> Iterator[Index]:
        """Each list in `state` is carried: the body assigns to it, and so does the loop's end."""
        if all(isinstance(x, int) for x in (start, stop, step)) and start < stop <= start + step:  # type: ignore[operator]
            yield start
            return
        bounds = [self.value(x) for x in (start, stop, step)]
        initial = [self.value(x) for group in state for x in group]
        types = [x.type for x in initial]

        def rebind() -> list[Value]:
            values = [self.argument(dtype) for dtype in types]
            remaining = iter(values)
            for group in state:
                group[:] = [next(remaining) for _ in group]
            return values

        self._blocks.append(_Block(is_loop=True))
        counter, inner = natural(self.argument("i32"), stop), rebind()
        yield counter
        if initial:
            final = map(self.value, (x for group in state for x in group), types)
            self.effect(f"scf.yield {join(final)} : {join(types)}")
        lines = self._blocks.pop().lines
        head = f"scf.for {counter} = {bounds[0]} to {bounds[1]} step {bounds[2]}"
        if initial:
            pairs = join(f"{x} = {y}" for x, y in zip(inner, initial, strict=True))
            head = f"{join(rebind())} = {head} iter_args({pairs}) -> ({join(types)})"
        self._close(f"{head} : i32 {{", lines, "}")

    def _close(self, head: str, lines: list[str], tail: str) -> None:
        self._blocks[-1].lines += [head, *lines, tail]

    def _define(self, text: str, dtypes: Sequence[str], depth: int) -> list[Value]:
        results = [Value(self, f"%v{next(self._ids)}", dtype, depth) for dtype in dtypes]
        self._blocks[depth].lines.append(f"{join(results)} = {text}")
        return results
