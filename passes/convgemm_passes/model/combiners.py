"""The ways to make one value of many: by their sum, their maximum or their minimum."""

import math

from .types import BYTES, is_float

ADD, MAX, MIN = "add", "max", "min"

# MLIR's operation for floats, and for signed integers.
OPERATIONS = {
    ADD: ("arith.addf", "arith.addi"),
    MAX: ("arith.maximumf", "arith.maxsi"),
    MIN: ("arith.minimumf", "arith.minsi"),
}
# The step of a pooling's program that stands for the pooling. Input 0 is then one element.
POOLED = "convgemm.pooled"
# The steps of a program that combine a value with all the others in its row.
ACROSS_ROW = {f"convgemm.row_{name}": name for name in OPERATIONS}


def operation(combiner: str, dtype: str) -> str:
    return OPERATIONS[combiner][not is_float(dtype)]


def identity(combiner: str, dtype: str) -> float:
    """The value that changes no result."""
    limit = math.inf if is_float(dtype) else 1 << (8 * BYTES[dtype] - 1)
    return {ADD: 0, MAX: -limit, MIN: limit - 1}[combiner]
