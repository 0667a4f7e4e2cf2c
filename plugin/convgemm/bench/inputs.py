"""The arguments with which a whole model is run."""

import re
from collections.abc import Sequence
from pathlib import Path

import ml_dtypes
import numpy as np

from ..errors import Error
from .runs import Arrays

_TENSOR = re.compile(r"tensor<((?:(?:\d+|\?)x)*)(bf16|f16|f32|f64|[us]?i(?:8|16|32|64)|i1)>")


def inputs(function: str, types: Sequence[str], files: Sequence[Path]) -> Arrays:
    """From `files`, cast to the function's types, or else random."""
    if files and len(files) != len(types):
        raise Error(f"{function} takes {len(types)} inputs, but --input gives {len(files)}")
    random, arrays = np.random.default_rng(0), []
    for i, kind in enumerate(types):
        if not (found := _TENSOR.fullmatch(kind)):
            raise Error(f"cannot make an input of type {kind} for {function}")
        sizes, dtype = found[1].split("x")[:-1], _dtype(found[2])
        if files:
            array = _read(files[i])
            fits = (size in ("?", str(n)) for size, n in zip(sizes, array.shape, strict=False))
            if array.ndim != len(sizes) or not all(fits):
                raise Error(
                    f"{files[i]} has the shape {list(array.shape)}, but {function} takes {kind}"
                )
        elif "?" in sizes:
            raise Error(f"{function} takes {kind}: give each input as --input=FILE.npy")
        elif dtype.kind in "iub":  # Wide integers may be indices.
            array = random.integers(0, 100 if found[2].endswith("8") else 2, list(map(int, sizes)))
        else:
            array = random.standard_normal(list(map(int, sizes)), np.float32)
        arrays.append(np.asarray(array).astype(dtype))
    return arrays


def _dtype(element: str) -> np.dtype[np.generic]:
    special = {"bf16": ml_dtypes.bfloat16, "i1": np.bool_}
    kind = element.removeprefix("s")[0]
    return np.dtype(special.get(element) or f"{kind}{int(element.lstrip('sufi')) // 8}")


def _read(path: Path) -> np.typing.NDArray[np.generic]:
    try:
        with path.open("rb") as file:
            array: np.typing.NDArray[np.generic] = np.lib.format.read_array(file)
    except (OSError, ValueError, EOFError) as error:
        raise Error(f"cannot read {path} as a .npy file: {error}") from None
    if array.dtype.kind not in "fiub":
        raise Error(f"{path} holds {array.dtype}, not real numbers")
    return array
