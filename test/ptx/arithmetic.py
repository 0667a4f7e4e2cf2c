"""The instructions that stay within a thread's registers."""

import operator

import numpy as np

from ptx.syntax import members
from ptx.values import FLOATS, decode, encode, low, width

_PLAIN = {
    "abs": np.abs,
    "add": operator.add,
    "and": operator.and_,
    "cvta": lambda x: x,
    "div": lambda x, y: (x - np.fmod(x, y)) // y,
    "ex2": np.exp2,
    "fma": lambda x, y, z: x * y + z,
    "max": np.maximum,
    "min": np.minimum,
    "neg": operator.neg,
    "not": operator.invert,
    "or": operator.or_,
    "rcp": np.reciprocal,
    "rem": np.fmod,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "sub": operator.sub,
    "xor": operator.xor,
}
_COMPARISONS = {name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}


def _plain(machine, op):
    kind, function = op.modifiers[-1], _PLAIN[op.name]
    half = kind.removesuffix("x2")
    if half in FLOATS and "NaN" not in op.modifiers:
        function = {"div": np.divide, "max": np.fmax, "min": np.fmin}.get(op.name, function)
    if half != kind:
        words = [machine.bits(x) for x in op.operands[1:]]
        low_half, high_half = (
            encode(function(*(decode(low(x >> shift, 16), half) for x in words)), half)
            for shift in (0, 16)
        )
        machine.set(op.operands[0], high_half << 16 | low_half, "b32")
        return
    machine.set(op.operands[0], function(*(machine.get(x, kind) for x in op.operands[1:])), kind)


def _multiply(machine, op):
    """mul and mad. Python's own integers hold a product of 128 bits."""
    result, *factors = op.operands[:3]
    kind = op.modifiers[-1]
    x, y = (machine.get(x, kind) for x in factors)
    if "hi" in op.modifiers:
        high = x.astype(object) * y.astype(object) >> width(kind)
        product = (high % (1 << 64)).astype(np.uint64).view(x.dtype)
    else:
        product = x * y
    if "wide" in op.modifiers:
        kind = f"{kind[0]}{2 * width(kind)}"
    machine.set(result, sum((machine.get(x, kind) for x in op.operands[3:]), product), kind)


def _dot(machine, op):
    """dp4a, and dp2a, which takes two of the four bytes."""
    result, *factors, total = op.operands
    sizes = (1 if op.name == "dp4a" else 2, 1)
    x, y = (
        machine.gather(x, "u4").view(f"{'i' if kind == 's32' else 'u'}{size}").astype(np.int64)
        for x, kind, size in zip(factors, op.modifiers[-2:], sizes, strict=True)
    )
    y = y[:, 2:] if "hi" in op.modifiers else y[:, : x.shape[1]]
    machine.set(result, (x * y).sum(1) + machine.get(total, "s32"), "s32")


def _shift(machine, op):
    result, source, count = op.operands
    x = machine.get(source, op.modifiers[-1])
    count = np.minimum(machine.get(count, "u32"), 64).astype(x.dtype)
    machine.set(result, x << count if op.name == "shl" else x >> count, op.modifiers[-1])


def _funnel_shift(machine, op):
    x, y, count = (machine.get(x, "u32") for x in op.operands[1:])
    pair, count = y << 32 | x, count % 32 if "wrap" in op.modifiers else np.minimum(count, 32)
    machine.set(
        op.operands[0], pair << count >> 32 if "l" in op.modifiers else pair >> count, "b32"
    )


def _extract_field(machine, op):
    result, source, start, length = op.operands
    kind = op.modifiers[-1]
    x = machine.get(source, kind)
    start, length = (machine.get(n, "u8").astype(x.dtype) for n in (start, length))
    machine.set(result, x >> start << (64 - length) >> (64 - length), kind)


def _insert_field(machine, op):
    kind = op.modifiers[-1]
    field, x, start, length = (machine.get(x, kind) for x in op.operands[1:])
    mask = (1 << low(length, 8)) - 1 << low(start, 8)
    machine.set(op.operands[0], x & ~mask | field << low(start, 8) & mask, kind)


def _permute(machine, op):
    """Each nibble picks one of eight bytes, or with its high bit that byte's sign."""
    x, y, nibbles = (machine.get(x, "u32") for x in op.operands[1:])
    if "f4e" in op.modifiers:  # Four bytes in a row.
        nibbles = 0x3210 + 0x1111 * low(nibbles, 2)
    word = np.zeros_like(x)
    for i in range(4):
        nibble = nibbles >> 4 * i
        byte = low((y << 32 | x) >> 8 * low(nibble, 3), 8)
        word |= np.where(nibble & 8, (byte >> 7) * 0xFF, byte) << 8 * i
    machine.set(op.operands[0], word, "b32")


def _compare(machine, op):
    result, *sources = op.operands
    test, *joined, kind = op.modifiers
    x, y = (machine.get(x, kind) for x in sources[:2])
    unordered = np.isnan(x) | np.isnan(y)
    machine.has_compared_nan |= bool(unordered.any())
    if test in ("nan", "num"):
        holds = unordered == (test == "nan")
    else:
        holds = np.where(unordered, test.endswith("u"), _COMPARISONS[test.removesuffix("u")](x, y))
    if joined:
        holds = _PLAIN[joined[0]](holds, machine.get(sources[2], "pred") == 1)
    machine.set(result, holds, "pred")


def _select(machine, op):
    x, y, flag = map(machine.bits, op.operands[1:])
    machine.set(op.operands[0], np.where(low(flag, 1), x, y), f"b{width(op.modifiers[-1])}")


def _move(machine, op):
    """It also packs a list of registers into one, and unpacks it."""
    results, sources = map(members, op.operands)
    size = width(op.modifiers[-1])
    each = size // len(sources)
    bits = sum(low(machine.bits(x), each) << each * i for i, x in enumerate(sources))
    each = size // len(results)
    for i, result in enumerate(results):
        machine.set(result, bits >> each * i, f"b{each}")


def _convert(machine, op):
    result, *sources = op.operands
    *rounding, to, kind = op.modifiers
    if (rounding, to) == (["rna"], "tf32"):
        bits, finite = machine.bits(sources[0]), np.isfinite(machine.get(sources[0], kind))
        machine.set(result, np.where(finite, bits + 0x1000 >> 13 << 13, bits), "b32")
        return
    if rounding not in ([], ["rn"], ["rmi"]):
        raise NotImplementedError(op.text)
    numbers = [machine.get(x, kind) for x in sources]
    numbers = list(map(np.floor, numbers)) if rounding == ["rmi"] else numbers
    if to.endswith("x2"):
        upper, lower = (encode(x, to.removesuffix("x2")) for x in numbers)
        machine.set(result, upper << 16 | lower, "b32")
    elif to.startswith("s"):  # A wider register gets the sign in its other bits.
        machine.set(result, decode(encode(numbers[0], to), to), "s64")
    else:
        machine.set(result, numbers[0], to)


INSTRUCTIONS = dict.fromkeys(_PLAIN, _plain) | {
    "bfe": _extract_field,
    "bfi": _insert_field,
    "cvt": _convert,
    "dp2a": _dot,
    "dp4a": _dot,
    "mad": _multiply,
    "mov": _move,
    "mul": _multiply,
    "prmt": _permute,
    "selp": _select,
    "setp": _compare,
    "shf": _funnel_shift,
    "shl": _shift,
    "shr": _shift,
}
