"""Writes one TOSA convolution as text, beside its reference."""

import numpy as np

from frontends import reference
from frontends.cases import Case, bf16, f16, f32, i8, i32

_NAMES = {f32: "f32", f16: "f16", bf16: "bf16", i8: "i8", i32: "i32"}


def tensor_type(array, dtype=None, dynamic=()):
    sizes = ["?" if axis in dynamic else str(size) for axis, size in enumerate(array.shape)]
    return f"tensor<{'x'.join(sizes)}x{_NAMES[dtype or array.dtype.type]}>"


def constant(name, array):
    type_ = tensor_type(array)
    return f"%{name} = tosa.const values(dense<{array.tolist()}> : {type_}) : () -> {type_}"


def convolution(op, x, w, bias, *, zero_points=(0, 0), dynamic=(), epilogue=None, **attributes):
    """`epilogue(type, expected)` gives lines that compute %z from %y, and their expected result."""
    is_integer = x.dtype == i8
    expected = _reference(op, x, w, bias, zero_points, attributes)
    expected = expected.astype(i32) if is_integer else expected
    points = [np.array([point]).astype(x.dtype) for point in zero_points]
    types = [tensor_type(x, dynamic=dynamic), *map(tensor_type, (w, bias, *points))]
    result = tensor_type(expected, bias.dtype.type, dynamic)
    listed = " ".join(f"{name}({values})" for name, values in attributes.items())
    lines = [
        constant("x0", points[0]),
        constant("w0", points[1]),
        f"%y = tosa.{op} %x, %w, %b, %x0, %w0 {listed} acc_type({'i32' if is_integer else 'f32'})"
        f" : ({', '.join(types)}) -> {result}",
    ]
    if epilogue:
        more, expected = epilogue(result, expected)
        lines += more
        result = tensor_type(expected, None if is_integer else bias.dtype.type, dynamic)
    header = f"func.func @main(%x: {types[0]}, %w: {types[1]}, %b: {types[2]}) -> {result} {{"
    footer = f"return {'%z' if epilogue else '%y'} : {result}\n}}"
    return Case("\n".join([header, *lines, footer]), [x, w, bias], [expected])


def _reference(op, x, w, bias, zero_points, attributes):
    x, w = (a.astype(np.float64) - point for a, point in zip((x, w), zero_points, strict=True))
    x, strides = np.moveaxis(x, -1, 1), attributes["stride"]
    if op == "transpose_conv2d":
        pads = [-amount for amount in attributes["out_pad"]]
        w = np.moveaxis(w, -1, 0)
        y = reference.convolve_transposed(x, w, bias, strides=strides, pads=pads[::2] + pads[1::2])
    else:
        pads, is_depthwise = attributes["pad"], op == "depthwise_conv2d"
        y = reference.convolve(
            x,
            np.moveaxis(w.reshape(1, *w.shape[:2], -1), -1, 0)
            if is_depthwise
            else np.moveaxis(w, -1, 1),
            bias,
            strides=strides,
            dilations=attributes["dilation"],
            pads=pads[::2] + pads[1::2],
            group=x.shape[1] if is_depthwise else 1,
        )
    return np.moveaxis(y, 1, -1)
