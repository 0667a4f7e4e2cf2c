"""The sample behind `make demo`: ResNet-50 with its real weights."""

import os
import subprocess
import sys
from pathlib import Path

SAMPLE = Path(__file__).parents[2] / "samples" / "resnet50.py"


def test_classifies_like_pytorch_with_every_convolution_in_our_kernels():
    # On a slow connection the hub's client fails if its timeout is longer than epoll's can be.
    env = os.environ | {"HF_HUB_ETAG_TIMEOUT": "600"}
    result = subprocess.run([sys.executable, SAMPLE], capture_output=True, text=True, env=env)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "53 of 53 convolutions run in convgemm's kernels" in result.stdout
    assert result.stdout.count("military uniform") == 2  # In our top five and in PyTorch's.
