"""Compiles one convolution from MLIR for this machine's GPU, and checks it against NumPy."""

from pathlib import Path

import numpy as np

import convgemm

MODEL = Path(__file__).with_name("convolution.mlir")


def check(module: convgemm.Module) -> None:
    random = np.random.default_rng()
    image = random.standard_normal((2, 18, 18, 16), np.float32)
    filter_ = random.standard_normal((3, 3, 16, 32), np.float32)
    windows = np.lib.stride_tricks.sliding_window_view(image, (3, 3), axis=(1, 2))
    expected = np.einsum("nhwcyx,yxck->nhwk", windows, filter_, dtype=np.float64).clip(0)
    np.testing.assert_allclose(module(image, filter_), expected, rtol=1e-4, atol=1e-4)
    print(f"The result on {module.device.name} agrees with NumPy.")


if __name__ == "__main__":
    check(convgemm.load(convgemm.compile(MODEL)))
