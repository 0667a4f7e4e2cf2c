"""TOSA's convolutions."""

from dataclasses import replace

import numpy as np
import pytest

from frontends.cases import arrays, f16, f32, i8, i32
from frontends.from_tosa import constant, convolution, tensor_type


def layer(op, dtype, image, filter_, **arguments):
    rank = len(image) - 2
    channels = filter_[2] * filter_[3] if op == "depthwise_conv2d" else filter_[0]
    inputs = arrays(dtype, image, filter_) + arrays(i32 if dtype == i8 else dtype, (channels,))
    defaults = {"pad": [1] * 2 * rank, "stride": [1] * rank, "dilation": [1] * rank}
    if op == "transpose_conv2d":
        defaults = {"out_pad": [0] * 4, "stride": [2, 2]}
    return lambda: convolution(op, *inputs, **defaults | arguments)


def clamp(type_, sums):
    line = f"%z = tosa.clamp %y min_val(0.0 : f32) max_val(6.0 : f32) : ({type_}) -> {type_}"
    return [line], sums.clip(0, 6)


def rescale(type_, sums):
    multipliers = np.linspace(2**30, 2**31 - 1, sums.shape[-1]).astype(i32)
    shifts = np.full(len(multipliers), 41, i8)
    parameters = {"m": multipliers, "s": shifts, "in": np.zeros(1, i32), "out": np.array([5], i8)}
    levels = ((sums.astype(np.int64) * multipliers + 2**40 >> 41) + 5).clip(-128, 127).astype(i8)
    line = (
        "%z = tosa.rescale %y, %m, %s, %in, %out scale32(true) rounding_mode<SINGLE_ROUND> "
        "per_channel(true) input_unsigned(false) output_unsigned(false) : "
        f"({type_}, {', '.join(map(tensor_type, parameters.values()))}) -> {tensor_type(levels)}"
    )
    return [*map(constant, parameters, parameters.values()), line], levels


LAYERS = {
    "dilated": layer("conv2d", f16, (1, 9, 9, 8), (16, 3, 3, 8), dilation=[2, 2]),
    "dynamic_batch": layer("conv2d", f32, (3, 7, 7, 4), (6, 3, 3, 4), dynamic=[0]),
    "strided_clamp": layer(
        "conv2d", f32, (2, 9, 9, 4), (6, 3, 3, 4), stride=[2, 2], epilogue=clamp
    ),
    "rescale": layer(
        "conv2d", i8, (1, 7, 7, 8), (8, 3, 3, 8), zero_points=(9, 0), epilogue=rescale
    ),
    "3d": layer("conv3d", f32, (1, 4, 7, 7, 3), (5, 3, 3, 3, 3), stride=[1, 2, 2]),
    "depthwise": layer("depthwise_conv2d", i8, (1, 7, 7, 8), (3, 3, 8, 1), zero_points=(-128, 0)),
    "transposed": layer("transpose_conv2d", f32, (1, 5, 5, 4), (6, 3, 3, 4)),
}

REPAIRED_LAYERS = {
    "transposed_dynamic": layer(
        "transpose_conv2d", f32, (2, 5, 6, 4), (6, 3, 3, 4), out_pad=[-1, 2, 0, -1], dynamic=[0, 1]
    ),
    "transposed_dynamic_int8": layer(
        "transpose_conv2d", i8, (2, 5, 6, 8), (8, 3, 3, 8), zero_points=(5, -7), dynamic=[0]
    ),
}


@pytest.mark.parametrize("name", [*LAYERS, *REPAIRED_LAYERS])
def test_layer(name):
    (LAYERS | REPAIRED_LAYERS)[name]().check()


def test_run_time_zero_point():
    case = layer("depthwise_conv2d", i8, (1, 6, 6, 4), (3, 3, 4, 2), zero_points=(9, 0))()
    point = np.array([9], i8)
    source = case.source.replace(constant("x0", point), "")
    source = source.replace("@main(", f"@main(%x0: {tensor_type(point)}, ")
    replace(case, source=source, inputs=[point, *case.inputs]).check()
