"""The resizes that IREE cannot convert."""

from random import Random

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import support
from frontends.cases import arrays, f16, f32
from frontends.from_onnx import Graph
from frontends.from_torch import export

MODES = [
    *(("linear", 1), ("bilinear", 2), ("trilinear", 3), ("bicubic", 2), ("nearest", 3)),
    *(("nearest-exact", rank) for rank in (1, 2, 3)),
]


@pytest.mark.parametrize("seed", support.seeds(16))
def test_pytorch(seed):
    """Odd sides and even sizes keep a pixel from lying halfway, where f32 and f64 would differ."""
    r, (mode, rank) = Random(seed), MODES[seed % len(MODES)]
    (x,) = arrays(r.choice((f16, f32)), (2, 3, *r.choices((3, 5, 7), k=rank)))
    options = r.choice(({"size": r.choices((2, 4, 8, 16), k=rank)}, {"scale_factor": 1.75}))
    options |= {} if "nearest" in mode else {"align_corners": r.random() < 0.4}
    dynamic = r.choice((None, {0: [0]}, {0: [2]}))
    export(lambda x: F.interpolate(x, mode=mode, **options), x, dynamic=dynamic).check(kernel=None)


def test_a_size_that_is_another_tensors():
    inputs, dynamic = arrays(f32, (2, 3, 4, 5), (2, 3, 9, 7)), {0: [2], 1: [2, 3]}
    function = lambda x, y: F.interpolate(x, y.shape[2:], mode="bilinear")  # noqa: E731
    export(function, *inputs, dynamic=dynamic).check(kernel=None)


@pytest.mark.parametrize(
    ("mode", "sides", "corners", "factor"),
    [("linear", (9,), True, 2), ("trilinear", (3, 5, 4), False, 1.5)],
)
def test_onnx_by_scales(mode, sides, corners, factor):
    (x,), graph = arrays(f16, (2, 3, *sides)), Graph()
    scales = np.array([1, 1, *[factor] * len(sides)], f32)
    how = {"coordinate_transformation_mode": "align_corners" if corners else "half_pixel"}
    expected = F.interpolate(torch.from_numpy(x).double(), None, factor, mode, corners)
    y = graph.node("Resize", graph.input(x), "", scales, mode="linear", **how)
    graph.output(y, expected.numpy())
    graph.case().check(kernel="map")
