"""The cheaper forms of activations on CUDA, for every 16-bit input, against PyTorch in float64."""

from functools import partial

import ml_dtypes
import numpy as np
import pytest
import torch
import torch.nn.functional as F

import support
from frontends.cases import bf16, f16
from frontends.from_torch import export
from ptx.host import Interpreter

# With the absolute error that each may have beyond one rounding.
ACTIVATIONS = {
    "gelu": (F.gelu, 1e-6),
    "gelu_tanh": (lambda x: F.gelu(x, approximate="tanh"), 1e-6),
    "silu": (F.silu, 1e-30),
    "sigmoid": (torch.sigmoid, 1e-30),
    "hardswish": (F.hardswish, 0),
    "relu": (lambda x: (x / 4 - 1).relu(), 0),
    "minimum": (lambda x: torch.where(x / 3 > 2, 2, x / 3), 0),
    "floor_of_a_quotient": (lambda x: (x / 41).floor(), 0),
}


@pytest.mark.parametrize("dtype", [f16, bf16], ids=["f16", "bf16"])
@pytest.mark.parametrize("name", ACTIVATIONS)
def test_it_is_within_one_rounding(name, dtype):
    function, slack = ACTIVATIONS[name]
    x = np.arange(1 << 16, dtype=np.uint16).view(dtype).reshape(1, 1, 256, 256)
    x = np.where(abs(x.astype(np.float64)) > 1e12, dtype(np.nan), x)  # Their cubes leave f32.
    case = export(lambda x: function(F.max_pool2d(x, (1, 2))), x.repeat(2, 3))
    run = (
        partial(support.run, kernel="pool")
        if support.DRIVER == "cuda"
        else Interpreter("sm_90").run
    )
    (actual,), (expected,) = run(case.source, *case.inputs), case.expected
    limits = ml_dtypes.finfo(dtype)
    least = max(slack, float(limits.smallest_subnormal))
    np.testing.assert_allclose(actual.astype(np.float64), expected, 0.52 * float(limits.eps), least)
