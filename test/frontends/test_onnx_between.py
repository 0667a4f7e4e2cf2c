"""ONNX's operations between two convolutions, against PyTorch in float64."""

import numpy as np
import onnx
import pytest
import torch
import torch.nn.functional as F

from frontends.cases import arrays, f16, f32
from frontends.from_onnx import Graph


def wide(array):
    return torch.from_numpy(array).double()


@pytest.mark.parametrize("form", ["by_channel", "by_group", "reshaped"])
def test_group_norm(form):
    x, scale, shift = arrays(f16, (2, 6, 150, 160), *[(6 if form == "by_channel" else 2,)] * 2)
    x, graph = x + f16(9), Graph(opset=18 if form == "by_group" else 21)
    if form == "reshaped":
        flat = graph.node("Reshape", graph.input(x), np.array([0, 2, -1]))
        y = graph.node("InstanceNormalization", flat, scale, shift, epsilon=0.25)
        y = graph.node("Reshape", y, np.array(x.shape))
    else:
        y = graph.node(
            "GroupNormalization", graph.input(x), scale, shift, num_groups=2, epsilon=0.25
        )
    affine = (wide(each.repeat(6 // len(each))) for each in (scale, shift))
    graph.output(y, F.group_norm(wide(x), 2, *affine, eps=0.25).numpy())
    graph.case().check(kernel=None)


def test_bilinear_resize_in_f16():
    (x,), graph = arrays(f16, (1, 3, 5, 4)), Graph(opset=19)
    y = graph.node("Resize", graph.input(x), "", np.array([1, 1, 2, 2], f32), mode="linear")
    graph.output(y, F.interpolate(wide(x), scale_factor=2, mode="bilinear").numpy())
    graph.case().check(kernel=None)


@pytest.mark.parametrize("dynamic", [(), (0, 2, 3)])
@pytest.mark.parametrize("side", [2, 3])
def test_pixel_shuffle(side, dynamic):
    (x,), graph = arrays(f32, (2, 4 * side**2, 3, 5)), Graph()
    y = graph.node("DepthToSpace", graph.input(x, dynamic), blocksize=side, mode="CRD")
    graph.output(y, F.pixel_shuffle(wide(x), side).numpy(), dynamic=dynamic)
    graph.case().check(kernel=None)


def test_pixel_unshuffle():
    (x,), graph = (
        arrays(f32, (2, 5, 6, 9)),
        Graph(onnx.defs.get_schema("SpaceToDepth").since_version),
    )
    y = graph.node("SpaceToDepth", graph.input(x), blocksize=3, mode="CRD")
    graph.output(y, F.pixel_unshuffle(wide(x), 3).numpy())
    graph.case().check(kernel=None)


@pytest.mark.parametrize("value", [[], [np.array(1.5, f32)]])
def test_padding_that_crops(value):
    (x,), graph = arrays(f32, (2, 3, 6, 5)), Graph()
    y = graph.node("Pad", graph.input(x), np.array([0, 0, -1, 2, 0, 0, 1, -2]), *value)
    graph.output(y, F.pad(wide(x), (2, -2, -1, 1), value=float(sum(value))).numpy())
    graph.case().check(kernel=None)
