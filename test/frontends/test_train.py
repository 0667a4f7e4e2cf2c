"""The training sample."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np

SAMPLE = Path(__file__).parents[2] / "samples" / "train.py"


def test_loss_falls_as_in_jax():
    target = os.environ.get("CONVGEMM_TEST_TARGET", "llvmpipe")
    command = [sys.executable, SAMPLE, "--target", target]
    table = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    _, ours, theirs = np.loadtxt(table.splitlines(), skiprows=1, unpack=True)
    np.testing.assert_allclose(ours, theirs, rtol=1e-3)
    assert ours[-1] < ours[0] / 4
