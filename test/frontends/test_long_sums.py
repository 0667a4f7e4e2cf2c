"""Sums that would stall or overflow in 16 bits, against PyTorch in float64."""

import re

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import support
from frontends.cases import arrays, bf16, f16
from frontends.from_onnx import Graph
from frontends.from_torch import export

PIXELS = (2, 3)
TORCH = {
    "norm": lambda x: x.norm(dim=PIXELS),
    "norm of all": lambda x: x.norm(3),
    "normalize": lambda x: F.normalize(x.flatten(2), dim=2),
    "cosine": lambda x: F.cosine_similarity(x[0].flatten(1), x[1].flatten(1)),
    "flat mean": lambda x: x.flatten(1).mean(1),
    "typed sum": lambda x: (x / 64).flatten(1).sum(1, dtype=x.dtype),
    "cumsum": lambda x: (x / 64).flatten(2).cumsum(2),
    "layer norm": lambda x: F.layer_norm(x, x.shape[1:]),
    "rms norm": lambda x: F.rms_norm(x, x.shape[1:], eps=1e-5),
    "log softmax": lambda x: (x / 64).flatten(1).log_softmax(1),
}
ONE, ZERO = np.ones(8, f16), np.zeros(8, f16)
ONNX = {
    "ReduceMean": ([np.array([1, 2, 3])], lambda x: x.mean((1, 2, 3), keepdim=True)),
    "ReduceL2": ([], lambda x: x.norm().reshape(1, 1, 1, 1)),
    "GlobalAveragePool": ([], lambda x: x.mean(PIXELS, keepdim=True)),
    "InstanceNormalization": ([ONE, ZERO], F.instance_norm),
}


def far_from_zero(dtype):
    return (arrays(np.float32, (2, 8, 60, 64))[0] * 3 + 20).astype(dtype)


def check(case):
    """On CUDA, IREE keeps reductions that it would not keep on the test device."""
    case.check(kernel=None)
    left = support.compile_to("preprocessing", case.source, "sm_90")
    assert not re.search(r'("reduction"|linalg_ext.scan).* outs\(.*f16>', left)


@pytest.mark.parametrize(("name", "dtype"), [*((x, f16) for x in TORCH), ("norm", bf16)])
def test_pytorch(name, dtype):
    check(export(TORCH[name], far_from_zero(dtype)))


@pytest.mark.parametrize("kind", ONNX)
def test_onnx(kind):
    (operands, reference), x, graph = ONNX[kind], far_from_zero(f16), Graph(opset=21)
    expected = reference(torch.from_numpy(x).double()).numpy()
    graph.output(graph.node(kind, graph.input(x), *operands), expected)
    check(graph.case())


@pytest.mark.parametrize(("name", "kernel"), [("norm", b"pool"), ("normalize", b"rows")])
def test_a_norm_is_one_kernel(name, kernel):
    vmfb = support.build(export(TORCH[name], far_from_zero(f16), dynamic={0: [0]}).source, "sm_90")
    assert {*re.findall(rb"\.entry (\w+?_[a-z]+)", vmfb)} == {b"convgemm_" + kernel}
