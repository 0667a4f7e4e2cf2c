"""What every front end's exporter returns, and the seeded data that it is made from."""

from dataclasses import dataclass

import ml_dtypes
import numpy as np

import support

f32, f16, bf16 = np.float32, np.float16, ml_dtypes.bfloat16
i8, u8, i32 = np.int8, np.uint8, np.int32


@dataclass(frozen=True)
class Case:
    source: str
    inputs: list[np.ndarray]
    expected: list[np.ndarray]

    def check(self, steps=0, kernel="conv"):
        """The module must have the `kernel`, if any. Requantised results may be `steps` away."""
        results = support.run(self.source, *self.inputs, kernel=kernel)
        for actual, expected in zip(results, self.expected, strict=True):
            assert actual.shape == expected.shape
            if expected.dtype.kind == "f":
                support.assert_close(actual, expected)
            else:  # The runtime's integers have no sign.
                difference = actual.view(expected.dtype).astype(np.int64) - expected
                assert np.abs(difference).max() <= steps


def arrays(dtype, *shapes, seed=0):
    """Floats from a normal distribution, or integers from all over an 8-bit type's range."""
    random = np.random.default_rng([seed, *(size for shape in shapes for size in shape)])
    if np.issubdtype(dtype, np.integer):
        low = 0 if np.issubdtype(dtype, np.unsignedinteger) else -128
        return [random.integers(low, low + 256, shape).astype(dtype) for shape in shapes]
    return [random.standard_normal(shape).astype(dtype) for shape in shapes]


def widened(array):
    return array if np.issubdtype(array.dtype, np.integer) else array.astype(np.float64)


def as_list(results):
    return list(results) if isinstance(results, tuple | list) else [results]
