"""ONNX's floating-point convolutions."""

import numpy as np
import pytest

from frontends.cases import arrays, bf16, f16, f32
from frontends.from_onnx import Graph
from frontends.reference import convolve, convolve_transposed

REFERENCES = {"Conv": convolve, "ConvTranspose": convolve_transposed}
GEOMETRY = ("strides", "dilations", "pads", "group")


def layer(kind, dtype, image, filter_, bias, dynamic=(), net_pads=None, **attributes):
    """`net_pads` are what the attributes amount to, where that is not their `pads`."""

    def case():
        x, w, b = arrays(dtype, image, filter_, (bias,))
        graph = Graph()
        node = graph.node(kind, graph.input(x, dynamic), graph.input(w), b, **attributes)
        geometry = {name: attributes[name] for name in GEOMETRY if name in attributes}
        geometry |= {"pads": net_pads} if net_pads else {}
        graph.output(node, REFERENCES[kind](x, w, b, **geometry), dynamic=dynamic)
        return graph.case()

    return case


def forward(*arguments, **attributes):
    return layer("Conv", *arguments, **attributes)


def transposed(*arguments, **attributes):
    return layer("ConvTranspose", *arguments, **attributes)


LAYERS = {
    "1d_groups": forward(f32, (2, 6, 19), (8, 3, 3), 8, pads=[2, 2], dilations=[2], group=2),
    "asymmetric": forward(f32, (2, 5, 9, 8), (6, 5, 3, 4), 6, pads=[0, 1, 2, 2]),
    "bf16": forward(bf16, (1, 16, 6, 6), (8, 16, 3, 3), 8, pads=[1, 1, 1, 1]),
    "same_upper": forward(
        f16,
        (1, 8, 10, 10),
        (16, 8, 3, 3),
        16,
        (),
        [0, 0, 1, 1],
        auto_pad="SAME_UPPER",
        strides=[2, 2],
    ),
    "dynamic": forward(f32, (2, 4, 9, 7), (6, 4, 3, 3), 6, (0, 2, 3), pads=[1, 1, 1, 1]),
    "transposed": transposed(
        f32,
        (1, 6, 5, 4),
        (6, 5, 3, 3),
        5,
        (),
        [0, 0, -1, -1],
        strides=[2, 2],
        output_padding=[1, 1],
    ),
}

REPAIRED_LAYERS = {
    "depthwise_3d": forward(
        f32,
        (1, 4, 5, 6, 6),
        (4, 1, 2, 3, 3),
        4,
        (0, 3),
        [1, 1, 1, 0, 0, 1],
        auto_pad="SAME_LOWER",
        strides=[2, 2, 1],
        group=4,
    ),
    "transposed_asymmetric": transposed(
        f16, (2, 8, 5, 6), (8, 4, 3, 3), 8, (0,), pads=[0, 3, 1, 0], strides=[2, 2], group=2
    ),
    "transposed_depthwise_1d": transposed(f32, (2, 5, 9), (5, 1, 4), 5, strides=[2], group=5),
    "transposed_same_dynamic": transposed(
        f32,
        (1, 4, 5, 6),
        (4, 3, 3, 3),
        3,
        (2, 3),
        [1, 1, 0, 0],
        auto_pad="SAME_LOWER",
        strides=[2, 2],
    ),
    "transposed_output_shape": transposed(
        f32,
        (1, 3, 3, 4, 4),
        (3, 2, 3, 3, 3),
        2,
        (),
        [1, 2, 0, 0, 1, 0],
        strides=[2, 2, 2],
        output_shape=[6, 6, 9],
    ),
}


@pytest.mark.parametrize("name", [*LAYERS, *REPAIRED_LAYERS])
def test_layer(name):
    (LAYERS | REPAIRED_LAYERS)[name]().check()


@pytest.mark.parametrize(
    ("mode", "pads", "is_constant"),
    [
        ("wrap", [0, 0, 1, 9, 0, 0, 2, 1], True),
        ("wrap", [0, 0, 1, 2, 0, 0, 2, 1], False),
        ("reflect", [1, 0, 1, 9, 0, 0, 2, 1], True),
        ("edge", [1, 0, 1, 2, 0, 0, 2, 1], True),
    ],
)
def test_padding_mode(mode, pads, is_constant):
    x, w = arrays(f32, (1, 3, 6, 7), (4, 3, 3, 3))
    graph = Graph()
    image, amounts = graph.input(x), np.array(pads)
    padded = graph.node("Pad", image, amounts if is_constant else graph.input(amounts), mode=mode)
    expected = convolve(np.pad(x, amounts.reshape(2, 4).T, mode), w)
    graph.output(graph.node("Conv", padded, w), expected, dynamic=() if is_constant else range(4))
    graph.case().check()


@pytest.mark.parametrize(
    ("kind", "opset", "bias"),
    [("ConvTranspose", 9, []), ("ConvTranspose", 22, [""]), ("Conv", 22, [""])],
)
def test_old_opset_or_unnamed_bias(kind, opset, bias):
    x, w = arrays(f32, (1, 4, 6, 7), (4, 4, 3, 3))
    graph = Graph(opset)
    graph.output(graph.node(kind, graph.input(x), w, *bias), REFERENCES[kind](x, w))
    graph.case().check()


def test_batch_norm_relu():
    x, w, parameters = arrays(f32, (2, 4, 8, 8), (6, 4, 3, 3), (4, 6))
    parameters[3] = parameters[3] ** 2 + 1
    graph = Graph()
    y = graph.node("Conv", graph.input(x), w, pads=[1] * 4)
    y = graph.node("Relu", graph.node("BatchNormalization", y, *parameters))
    scale, shift, mean, variance = parameters.astype(np.float64)[..., None, None]
    normal = (convolve(x, w, pads=[1] * 4) - mean) / np.sqrt(variance + 1e-5)
    graph.output(y, np.maximum(normal * scale + shift, 0))
    graph.case().check()


def test_channels_last_depthwise_clip():
    x, w, b = arrays(f32, (1, 8, 8, 12), (12, 1, 3, 3), (12,))
    graph = Graph()
    y = graph.node("Transpose", graph.input(x), perm=[0, 3, 1, 2])
    y = graph.node("Clip", graph.node("Conv", y, w, b, pads=[1] * 4, group=12), f32(0), f32(6))
    expected = convolve(x.transpose(0, 3, 1, 2), w, b, pads=[1] * 4, group=12).clip(0, 6)
    graph.output(graph.node("Transpose", y, perm=[0, 2, 3, 1]), expected.transpose(0, 2, 3, 1))
    graph.case().check()


def test_squeeze_and_excite():
    x, *weights = arrays(f32, (2, 16, 5, 5), (4, 16, 1, 1), (4,), (16, 4, 1, 1), (16,))
    graph = Graph()
    image = graph.input(x)
    y = graph.node("Relu", graph.node("Conv", graph.node("GlobalAveragePool", image), *weights[:2]))
    y = graph.node("Mul", image, graph.node("Sigmoid", graph.node("Conv", y, *weights[2:])))
    squeezed = convolve(x.mean((2, 3), np.float64, keepdims=True), *weights[:2]).clip(0)
    graph.output(y, x / (1 + np.exp(-convolve(squeezed, *weights[2:]))))
    graph.case().check()
