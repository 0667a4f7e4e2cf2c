"""PyTorch's convolutions, exported through iree-turbine."""

from functools import partial

import pytest
import torch
import torch.nn.functional as F

from frontends.cases import arrays, bf16, f16, f32, i32
from frontends.from_torch import export

pytestmark = pytest.mark.filterwarnings("ignore:Using padding='same'")


def forward(x, w, *bias, **arguments):
    return getattr(F, f"conv{w.ndim - 2}d")(x, w, *bias, **arguments)


def transposed(x, w, *bias, **arguments):
    return getattr(F, f"conv_transpose{w.ndim - 2}d")(x, w, *bias, **arguments)


def layer(function, dtype, image, filter_, bias=None, dynamic=(), **arguments):
    inputs = arrays(dtype, image, filter_, *([(bias,)] if bias else []))
    return lambda: export(partial(function, **arguments), *inputs, dynamic={0: dynamic})


LAYERS = {
    "bias_pad": layer(forward, f32, (2, 5, 9, 8), (6, 5, 3, 3), 6, padding=1),
    "1x1_strided": layer(forward, f16, (2, 32, 10, 10), (40, 32, 1, 1), stride=2),
    "same_odd": layer(forward, f16, (1, 16, 9, 9), (16, 16, 3, 3), padding="same"),
    "patches": layer(forward, bf16, (2, 3, 16, 16), (24, 3, 4, 4), 24, stride=4),
    "groups": layer(forward, f16, (2, 16, 8, 8), (24, 4, 3, 3), 24, padding=1, groups=4),
    "multiplier": layer(forward, f32, (2, 5, 8, 8), (10, 1, 3, 3), 10, padding=1, groups=5),
    "3d": layer(forward, f32, (1, 3, 5, 7, 7), (6, 3, 3, 3, 3), 6, stride=(1, 2, 2), padding=1),
    "3d_groups": layer(forward, f16, (1, 8, 4, 6, 6), (6, 4, 3, 3, 3), padding=1, groups=2),
    "transposed_1d": layer(transposed, f32, (1, 8, 13), (8, 5, 8), 5, stride=4, padding=2),
    "transposed_output_padding": layer(
        transposed, f16, (2, 16, 5, 5), (16, 8, 3, 3), 8, stride=2, padding=1, output_padding=1
    ),
    "transposed_groups_dilated": layer(
        transposed, f32, (2, 6, 5, 6), (6, 2, 3, 3), 4, stride=2, dilation=2, groups=2
    ),
}

REPAIRED_LAYERS = {
    "same_even": layer(forward, f16, (2, 8, 7, 9), (8, 8, 2, 4), 8, padding="same"),
    "same_even_1d_dynamic": layer(
        forward, f32, (2, 6, 17), (4, 3, 4), 4, (0, 2), padding="same", dilation=3, groups=2
    ),
    "depthwise_3d": layer(forward, f32, (2, 6, 5, 6, 7), (6, 1, 3, 3, 3), 6, padding=1, groups=6),
    "unbatched": layer(forward, f32, (4, 9, 8), (6, 2, 3, 3), 6, stride=2, padding=1, groups=2),
    "unbatched_transposed": layer(transposed, f32, (4, 9), (4, 3, 3), 3, stride=2),
    "one_stride_for_two_axes": layer(forward, f32, (1, 4, 9, 9), (5, 4, 3, 3), stride=(2,)),
    "transposed_depthwise": layer(
        transposed, bf16, (2, 8, 5, 5), (8, 1, 4, 4), 8, stride=2, padding=1, groups=8
    ),
    "transposed_cropped": layer(
        transposed, f32, (1, 4, 6, 7), (4, 3, 2, 3), 3, stride=3, padding=(2, 3), output_padding=2
    ),
    "integer": layer(forward, i32, (1, 4, 4, 5, 6), (6, 2, 2, 2, 2), 6, groups=2),
}


@pytest.mark.parametrize("name", [*LAYERS, *REPAIRED_LAYERS])
def test_layer(name):
    (LAYERS | REPAIRED_LAYERS)[name]().check()


def test_time_batch_channel():
    export(partial(torch.conv_tbc, pad=1), *arrays(f32, (9, 2, 4), (3, 4, 5), (5,))).check()


def test_unbatched_decomposed():
    export(F.conv2d, *arrays(f32, (4, 7, 8), (5, 4, 3, 3)), decompose=True).check()


def test_channels_last():
    def function(x, w, b):
        y = F.conv2d(x.permute(0, 3, 1, 2), w.permute(0, 3, 1, 2), b, padding=1)
        return y.permute(0, 2, 3, 1).relu()

    export(function, *arrays(f16, (2, 8, 8, 16), (24, 3, 3, 16), (24,))).check()


def test_causal_dilated():
    def function(x, w, b):
        return F.conv1d(F.pad(x, (8, 0)), w, b, dilation=4)

    export(function, *arrays(f32, (2, 6, 30), (10, 6, 3), (10,))).check()


def test_depthwise_1d_silu():
    def function(x, w, b):
        return F.silu(F.conv1d(x, w, b, padding=3, groups=12)[..., :21])

    export(function, *arrays(f32, (2, 12, 21), (12, 1, 4), (12,))).check()


def test_dynamic_batch_silu():
    def function(x, w, b):
        return F.silu(F.conv2d(x, w, b, padding=1))

    export(function, *arrays(f16, (3, 8, 7, 7), (16, 8, 3, 3), (16,)), dynamic={0: [0]}).check()


def test_stem():
    def function(x, w, mean, variance, scale, shift):
        y = F.batch_norm(F.conv2d(x, w, stride=2, padding=3), mean, variance, scale, shift)
        return F.max_pool2d(y.relu(), 3, 2, 1)

    x, w, (mean, root, scale, shift) = arrays(f32, (1, 3, 24, 24), (8, 3, 7, 7), (4, 8))
    export(function, x, w, mean, root**2 + 1, scale, shift).check()


def test_inverted_residual():
    def function(x, expand, depthwise, b, project):
        y = F.hardswish(F.conv2d(x, expand, b))
        y = F.hardswish(F.conv2d(y, depthwise, b, padding=1, groups=24))
        return x + F.conv2d(y, project)

    shapes = (1, 8, 7, 7), (24, 8, 1, 1), (24, 1, 3, 3), (24,), (8, 24, 1, 1)
    export(function, *arrays(f32, *shapes)).check()


def test_constant_filter_after_concatenation():
    w, b = map(torch.from_numpy, arrays(f32, (5, 4, 3, 3), (5,)))

    def function(x):
        return F.conv2d(torch.cat([x[..., -1:], x, x[..., :1]], -1), w.to(x.dtype), b.to(x.dtype))

    export(function, *arrays(f32, (2, 4, 7, 8))).check()


@pytest.mark.parametrize(
    ("mode", "amounts", "dynamic"),
    [
        ("reflect", (2, 2, 2, 2), ()),
        ("reflect", (2, -1, -1, 1), ()),
        ("reflect", (1, 2, 1, 2), (0,)),
        ("replicate", (2, -1, -1, 1), ()),
        ("constant", (2, -1, -2, 1), ()),
        ("constant", (-1, -1, 0, 0), (0, 2, 3)),
        ("circular", (1, 2, 3, 0), ()),
        ("circular", (2, -1, 1, 1), (0, 2, 3)),
    ],
)
def test_padding_mode(mode, amounts, dynamic):
    def function(x, w):
        return F.conv2d(F.pad(x, amounts, mode), w)

    export(function, *arrays(f32, (2, 3, 7, 8), (4, 3, 3, 3)), dynamic={0: dynamic}).check()


@pytest.mark.parametrize(
    ("dtype", "image", "filter_", "stride", "padding", "groups", "is_transposed"),
    [
        pytest.param(f16, (2, 8, 7, 7), (16, 8, 3, 3), 1, 1, 1, False, id="plain"),
        pytest.param(f32, (2, 5, 10, 10), (6, 5, 3, 3), 2, 1, 1, False, id="strided"),
        pytest.param(f32, (2, 8, 9, 9), (12, 2, 3, 3), 2, 1, 4, False, id="groups"),
        pytest.param(f32, (3, 4, 8, 7), (6, 2, 1, 2), 2, 2, 2, False, id="wide_padding"),
        pytest.param(f16, (2, 8, 5, 6), (8, 4, 3, 3), 2, 1, 2, True, id="transposed"),
    ],
)
def test_gradients(dtype, image, filter_, stride, padding, groups, is_transposed):
    extra = [int(is_transposed)] * 2
    geometry = ([stride] * 2, [padding] * 2, [1, 1], is_transposed, extra, groups)
    result = torch.convolution(torch.zeros(image), torch.zeros(filter_), None, *geometry).shape

    def function(*tensors):
        return torch.ops.aten.convolution_backward(*tensors, result[1:2], *geometry, [True] * 3)

    export(function, *arrays(dtype, tuple(result), image, filter_)).check()


@pytest.mark.parametrize("decompose", [False, True])
def test_a_crop_beside_padding_with_a_value(decompose):
    def function(x, w):
        return F.conv2d(F.pad(x, (-2, 1, 1, 0), value=1.5), w)

    export(function, *arrays(f32, (2, 3, 7, 8), (4, 3, 3, 3)), decompose=decompose).check()


@pytest.mark.parametrize(("width", "slopes"), [(8, 8), (5, 8), (5, 1)])
def test_prelu_has_a_slope_for_each_channel(width, slopes):
    def function(x, w, a):
        return F.prelu(F.conv2d(x, w), a)

    export(function, *arrays(f16, (2, 4, 6, width), (8, 4, 1, 1), (slopes,))).check()


@pytest.mark.parametrize("dtype", [f16, f32])
def test_log_sigmoid_far_from_zero(dtype):
    x, w = arrays(dtype, (2, 4, 6, 5), (8, 4, 1, 1))
    export(lambda x, w: F.logsigmoid(F.conv2d(x, w)), x * dtype(100), w).check()
