"""A layer with a bias, a residual and a ReLU after it."""

import re

import torch

import support
from layer import TORCH_TYPES, Layer
from linalg_module import linalg_module

_EPILOGUE = """
  %empty = tensor.empty() : {result}
  %finished = linalg.generic {{
      indexing_maps = [{whole}, affine_map<(d0, d1, d2, d3) -> (d{channel})>, {whole}, {whole}],
      iterator_types = ["parallel", "parallel", "parallel", "parallel"]}}
      ins({sums}, %bias, %residual : {wide}, {bias}, {result}) outs(%empty : {result}) {{
  ^bb0(%sum: f32, %b: f32, %r: {dtype}, %out: {dtype}):
    %wide = arith.extf %r : {dtype} to f32
    %biased = arith.addf %sum, %b : f32
    %joined = arith.addf %biased, %wide : f32
    %positive = arith.maximumf %joined, %start : f32
    %narrow = arith.truncf %positive : f32 to {dtype}
    linalg.yield %narrow : {dtype}
  }} -> {result}
  return %finished : {result}
}}"""


class _Unrounded(Layer):
    result_type = "f32"


def source_of(layer):
    """For a static 2-D layer of 16-bit floats. `@main` also takes the bias and the residual."""
    role, text = layer.roles[2], linalg_module(_Unrounded(**vars(layer)))
    pattern = r"(.*?)\) -> (\S+) (.*)return (\S+).*"
    head, wide, body, sums = re.fullmatch(pattern, text, re.S).groups()
    result, bias = wide.replace("f32", layer.dtype), f"tensor<{layer.torch_shape(role)[1]}xf32>"
    epilogue = _EPILOGUE.format(
        whole="affine_map<(d0, d1, d2, d3) -> (d0, d1, d2, d3)>",
        channel=layer.order(role).index(1),
        dtype=layer.dtype,
        sums=sums,
        wide=wide,
        bias=bias,
        result=result,
    )
    return f"{head}, %bias: {bias}, %residual: {result}) -> {result} {body}{epilogue}"


def check(layer, inputs=None, run=support.run):
    """Compares with PyTorch in float64."""
    inputs, role = inputs or layer.random_inputs(), layer.roles[2]
    shape, generator = layer.torch_shape(role), torch.Generator().manual_seed(1)
    bias = torch.randn(shape[1], generator=generator)
    residual = torch.randn(shape, generator=generator).to(TORCH_TYPES[layer.dtype])
    first, second, last = (
        support.stored(layer, *x) for x in zip(layer.roles, (*inputs, residual), strict=True)
    )
    (actual,) = run(source_of(layer), first, second, bias.numpy(), last)
    expected = layer.evaluate(*(x.double() for x in inputs)) + bias[:, None, None] + residual
    support.assert_close(actual, support.stored(layer, role, expected.relu()))
    return actual
