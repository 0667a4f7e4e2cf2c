"""A register is 64 bits for each thread. These read and write them as PTX's types."""

import ml_dtypes
import numpy as np

FLOATS = {"f16": np.float16, "bf16": ml_dtypes.bfloat16, "f32": np.float32}


def width(kind):
    """In bits."""
    return 1 if kind == "pred" else int(kind.lstrip("bfsu"))


def low(bits, count):
    return bits & np.uint64((1 << count) - 1)


def decode(bits, kind):
    """As float64, int64 or uint64."""
    count = width(kind)
    if kind in FLOATS:
        return bits.astype(f"u{count // 8}").view(FLOATS[kind]).astype(np.float64)
    if kind.startswith("s"):
        return (bits << np.uint64(64 - count)).view(np.int64) >> (64 - count)
    return low(bits, count)


def encode(numbers, kind):
    """Floats are rounded to the nearest, and integers wrap."""
    if kind in FLOATS:
        numbers = numbers.astype(FLOATS[kind]).view(f"u{width(kind) // 8}")
    return low(numbers.astype(np.uint64), width(kind))
