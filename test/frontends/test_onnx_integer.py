"""ONNX's quantized convolutions."""

import numpy as np
import pytest

from frontends.cases import arrays, f32, i8, i32, u8
from frontends.from_onnx import Graph
from frontends.reference import convolve, dequantize, quantize

X_SCALE, Y_SCALE = f32(0.02), f32(0.25)


@pytest.mark.parametrize(
    ("image", "filter_", "points", "attributes"),
    [
        pytest.param((1, 8, 7, 7), (6, 8, 3, 3), (), {"pads": [1] * 4}, id="plain"),
        pytest.param((1, 8, 7, 7), (6, 8, 3, 3), (), {"pads": [0, 1, 2, 0]}, id="asymmetric"),
        pytest.param((2, 4, 11), (6, 4, 3), (6,), {"pads": [1, 1]}, id="1d_per_channel"),
        pytest.param((1, 4, 4, 5, 5), (6, 2, 2, 3, 3), (), {"group": 2}, id="3d_groups"),
    ],
)
def test_conv_integer(image, filter_, points, attributes):
    x, w, x_point, w_point = arrays(u8, image, filter_, (), points)
    graph = Graph()
    y = graph.node("ConvInteger", graph.input(x), graph.input(w), x_point, w_point, **attributes)
    expected = convolve(dequantize(x, 1, x_point), dequantize(w, 1, w_point), **attributes)
    graph.output(y, expected.astype(i32))
    graph.case().check()


@pytest.mark.parametrize(
    ("dtype", "filter_", "per_channel", "has_bias", "attributes"),
    [
        pytest.param(u8, (8, 8, 3, 3), False, True, {"pads": [1] * 4}, id="bias"),
        pytest.param(i8, (8, 1, 3, 3), True, False, {"group": 8}, id="per_channel_depthwise"),
        pytest.param(u8, (8, 8, 3, 3), True, True, {"pads": [1] * 4}, id="per_channel_bias"),
        pytest.param(i8, (8, 8, 3, 3), False, True, {"pads": [0, 0, 1, 1]}, id="asymmetric"),
    ],
)
def test_qlinear_conv(dtype, filter_, per_channel, has_bias, attributes):
    (x,), (w,), (b,) = arrays(dtype, (1, 8, 7, 7)), arrays(i8, filter_), arrays(i32, (8,))
    b = b * 100 * has_bias
    w_scale = np.linspace(0.005, 0.01, 8, dtype=f32) if per_channel else f32(0.01)
    x_point, w_point, y_point = dtype(37), np.zeros_like(w_scale, i8), dtype(90)
    graph = Graph()
    operands = (graph.input(x), X_SCALE, x_point, w, w_scale, w_point, Y_SCALE, y_point)
    y = graph.node("QLinearConv", *operands, *[b] * has_bias, **attributes)
    reals = dequantize(x, X_SCALE, x_point), dequantize(w, w_scale, w_point), b * w_scale * X_SCALE
    graph.output(y, quantize(convolve(*reals, **attributes), Y_SCALE, y_point))
    graph.case().check(steps=1)


def test_quantize_dequantize_relu():
    (x, w), (b,) = arrays(i8, (1, 8, 7, 7), (8, 8, 3, 3)), arrays(f32, (8,))
    x_parameters, w_parameters = (X_SCALE, i8(-5)), (f32(0.01), i8(0))
    graph = Graph()
    image = graph.node("DequantizeLinear", graph.input(x), *x_parameters)
    filter_ = graph.node("DequantizeLinear", graph.input(w), *w_parameters)
    y = graph.node("Relu", graph.node("Conv", image, filter_, b, pads=[1] * 4))
    real = convolve(dequantize(x, *x_parameters), dequantize(w, *w_parameters), b, pads=[1] * 4)
    y_parameters = (Y_SCALE, i8(-100))
    graph.output(
        graph.node("QuantizeLinear", y, *y_parameters), quantize(real.clip(0), *y_parameters)
    )
    graph.case().check(steps=1)
