"""Element types, under their MLIR names. `u8` is an `i8` that is read as unsigned."""

BYTES = {"f32": 4, "f16": 2, "bf16": 2, "i64": 8, "i32": 4, "i16": 2, "i8": 1, "u8": 1}


def is_float(dtype: str) -> bool:
    return "f" in dtype


def accumulator(dtype: str) -> str:
    return "f32" if is_float(dtype) else "i32"


def widening(dtype: str) -> str:
    """The `arith` operation that converts it to its accumulator's type."""
    return "extf" if is_float(dtype) else "extui" if dtype == "u8" else "extsi"


def stored(dtype: str) -> str:
    """The type of a tensor that holds such elements."""
    return "i8" if dtype == "u8" else dtype
