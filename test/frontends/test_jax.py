"""JAX's convolutions and their gradients, exported as StableHLO."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import pytest
from jax import lax

from frontends.cases import arrays, bf16, f16, f32, i8, i32, u8
from frontends.from_jax import export


def convolution(stride=1, padding="SAME", groups=1, layout=None, **arguments):
    def function(x, w):
        spatial = "DHW"[5 - x.ndim :]
        numbers = layout or (f"N{spatial}C", f"{spatial}IO", f"N{spatial}C")
        return lax.conv_general_dilated(
            x,
            w,
            [stride] * len(spatial),
            padding,
            dimension_numbers=numbers,
            feature_group_count=groups,
            **arguments,
        )

    return function


def layer(dtype, image, filter_, symbolic=None, **arguments):
    inputs = arrays(dtype, image, filter_)
    return lambda: export(convolution(**arguments), *inputs, shapes=(symbolic, None))


NCHW = ("NCHW", "OIHW", "NCHW")
WIDEN = {"preferred_element_type": i32}

LAYERS = {
    "1x1": layer(f16, (2, 7, 7, 24), (1, 1, 24, 32)),
    "nchw_cropped": layer(
        f32, (2, 4, 9, 11), (6, 4, 3, 3), padding=[(-1, 2), (1, -2)], layout=NCHW
    ),
    "3d": layer(bf16, (1, 4, 6, 6, 8), (3, 3, 3, 8, 8)),
    "groups": layer(f32, (2, 8, 8, 8), (3, 3, 2, 12), groups=4),
    "multiplier": layer(f32, (2, 8, 8, 5), (3, 3, 1, 10), groups=5),
    "int8": layer(i8, (2, 7, 7, 16), (3, 3, 16, 8), **WIDEN),
    "dynamic_batch": layer(f32, (3, 7, 7, 4), (3, 3, 4, 6), "b, ..."),
}

REPAIRED_LAYERS = {
    "dynamic_image": layer(f16, (2, 9, 7, 8), (3, 3, 8, 16), "b, h, w, _"),
    "dynamic_padding": layer(f32, (2, 8, 7, 4), (3, 3, 4, 6), "b, h, w, _", stride=2),
    "dynamic_transposed": layer(
        f32, (2, 6, 4), (3, 4, 6), "b, w, _", padding=[(2, 2)], lhs_dilation=[2]
    ),
    "dynamic_groups": layer(f32, (3, 6, 6, 8), (3, 3, 2, 8), "b, ...", groups=4),
    "dynamic_cropped": layer(f32, (3, 9, 4), (3, 4, 6), "b, ...", padding=[(-2, 1)]),
    "dilated_groups": layer(f32, (2, 8, 8, 6), (3, 3, 3, 4), groups=2, rhs_dilation=(2, 2)),
    "uint8": layer(u8, (1, 6, 6, 8), (3, 3, 8, 8), **WIDEN),
    "int8_depthwise": layer(i8, (1, 6, 6, 8), (3, 3, 1, 8), groups=8, **WIDEN),
}


@pytest.mark.parametrize("name", [*LAYERS, *REPAIRED_LAYERS])
def test_layer(name):
    (LAYERS | REPAIRED_LAYERS)[name]().check()


def test_float32_accumulator_gelu():
    def function(x, w, accumulator=f32):
        return jax.nn.gelu(convolution(preferred_element_type=accumulator)(x, w))

    inputs = arrays(bf16, (2, 7, 7, 16), (3, 3, 16, 16))
    export(function, *inputs, reference=lambda x, w: function(x, w, None)).check()


def test_depthwise_bias():
    def function(x, w, b):
        return convolution(groups=12)(x, w) + b

    export(function, *arrays(f32, (2, 9, 9, 12), (7, 7, 1, 12), (12,))).check()


def test_constant_filter_after_wrapping():
    (w,) = arrays(f32, (3, 3, 4, 6))

    def function(x):
        wrapped = jnp.pad(x, [(0, 0), (1, 1), (1, 1), (0, 0)], "wrap")
        return convolution(padding="VALID")(wrapped, w.astype(x.dtype))

    export(function, *arrays(f32, (1, 7, 8, 4))).check()


def test_reversed_depthwise_window():
    function = convolution(groups=4)
    inputs = arrays(f32, (2, 9, 4), (3, 1, 4))
    case = export(function, *inputs, reference=lambda x, w: function(x, w[::-1]))
    source = case.source.replace("window = {", "window = {reverse = [true], ")
    replace(case, source=source.replace(", reverse = [false]", "")).check()


@pytest.mark.parametrize(
    ("dtype", "image", "filter_", "stride", "groups", "batch"),
    [
        pytest.param(f16, (2, 10, 10, 8), (3, 3, 8, 16), 2, 1, None, id="strided"),
        pytest.param(f32, (2, 7, 7, 8), (3, 3, 1, 8), 1, 8, None, id="depthwise"),
        pytest.param(f32, (2, 7, 7, 6), (3, 3, 3, 8), 1, 2, None, id="groups"),
        pytest.param(f32, (3, 8, 8, 6), (3, 3, 3, 8), 2, 2, "b, ...", id="dynamic_strided_groups"),
    ],
)
def test_gradients(dtype, image, filter_, stride, groups, batch):
    function = convolution(stride, groups=groups)
    inputs = arrays(dtype, image, filter_)
    inputs += arrays(dtype, jax.eval_shape(function, *inputs).shape)

    def gradients(x, w, dy):
        return jax.vjp(function, x, w)[1](dy)

    export(gradients, *inputs, shapes=(batch, None, batch)).check()


def test_pooling_and_a_linear_layer():
    def network(x, w):
        y = lax.reduce_window(
            convolution()(x, w), -jnp.inf, lax.max, (1, 3, 3, 1), (1, 2, 2, 1), "SAME"
        )
        y = jnp.concatenate([y, convolution()(y, w)], -1)
        return jax.nn.softmax(y.mean((1, 2)) @ w.reshape(-1, 8)[:16])

    x, w = arrays(f32, (3, 9, 8, 8), (3, 3, 8, 8))
    export(network, x, w / 8).check()
