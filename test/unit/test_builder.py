"""Index arithmetic folds as it is emitted. These tests interpret the text that comes out."""

import operator
import re

from hypothesis import given, settings
from hypothesis import strategies as st

from convgemm_passes.kernels.builder import Builder, Value, natural

WORD = 1 << 32
OPERATIONS = {
    "addi": operator.add,
    "subi": operator.sub,
    "muli": operator.mul,
    "divui": operator.floordiv,
    "remui": operator.mod,
    "maxui": max,
    "cmpi": operator.lt,
    "select": lambda flag, x, y: x if flag else y,
    "mului_extended": lambda x, y: x * y >> 32,
}


def interpret(builder, result, **values):
    values = {f"%{name}": value for name, value in values.items()}
    for line in builder.text.splitlines():
        name, op, rest = re.fullmatch(r".*?(%\w+) = arith\.(\w+) (.*) : .*", line).groups()
        operands = [values[x] for x in re.findall(r"%\w+", rest)]
        values[name] = (int(rest) if op == "constant" else OPERATIONS[op](*operands)) % WORD
    return values[result.name] if isinstance(result, Value) else result


STEPS = st.tuples(
    st.sampled_from([operator.add, operator.mul, operator.floordiv, operator.mod, None]),
    st.sampled_from([1, 2, 3, 4, 6, 8, 16, 24]),
)


@settings(max_examples=2000)
@given(st.lists(STEPS, max_size=6), st.integers(1, 40), st.integers(0, 39), st.integers(0, 5))
def test_folding_keeps_the_value(steps, bound, x, y):
    builder, x = Builder(), x % bound
    value, other = (
        natural(builder.argument("i32", "%x"), bound),
        natural(builder.argument("i32", "%y"), 6),
    )
    expected = x
    for function, number in steps:
        value = function(value, number) if function else value + other * number
        expected = function(expected, number) if function else expected + y * number
    assert interpret(builder, value, x=x, y=y) == expected


@settings(max_examples=500)
@given(st.integers(0, WORD - 1), st.integers(1, 1 << 31))
def test_division_by_a_run_time_extent_is_exact(x, y):
    builder = Builder()
    results = divmod(builder.argument("i32", "%x"), builder.argument("i32", "%y"))
    assert tuple(interpret(builder, result, x=x, y=y) for result in results) == divmod(x, y)


def test_invariant_arithmetic_leaves_the_loop():
    builder = Builder()
    x = builder.argument("i32", "%x")
    with builder.loop(0, 10, 1) as i:
        builder.effect(f"use {x // 7 + i}")
    before, inside = builder.text.split("scf.for")
    assert "divui" in before
    assert "divui" not in inside
