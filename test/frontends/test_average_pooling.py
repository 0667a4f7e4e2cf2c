"""Average poolings with any padding and way to count, against PyTorch and ONNX in float64."""

from random import Random

import numpy as np
import pytest
import torch.nn.functional as F
from onnx.reference import ReferenceEvaluator

import support
from frontends.cases import arrays, f16, f32
from frontends.from_onnx import Graph
from frontends.from_torch import export


def drawn(seed):
    """In f16, a window's sum would overflow."""
    r, rank = Random(seed), 1 + seed % 3
    taps, strides = ([r.randint(low, 4) for _ in range(rank)] for low in (2, 1))
    (x,) = arrays(f32, (2, r.choice((3, 8)), *(r.randint(7, 12) for _ in range(rank))))
    return r, (x * 2000 + 30000).astype(r.choice((f16, f16, f32))), taps, strides


@pytest.mark.parametrize("seed", support.seeds(12))
def test_pytorch(seed):
    r, x, taps, strides = drawn(seed)
    pads, ceil_mode, counts_padding = [r.randint(0, n // 2) for n in taps], seed % 2, seed // 2 % 2
    pool, dynamic = getattr(F, f"avg_pool{len(taps)}d"), r.choice(([], [], [0]))
    options = taps, strides, pads, bool(ceil_mode), bool(counts_padding)
    export(lambda x: pool(x, *options), x, dynamic={0: dynamic}).check(kernel=None)


@pytest.mark.parametrize("seed", support.seeds(12))
def test_onnx(seed):
    r, x, taps, strides = drawn(seed)
    options = {"kernel_shape": taps, "strides": strides, "count_include_pad": r.randint(0, 1)}
    if seed % 4 == 1:
        options["auto_pad"] = r.choice(("SAME_UPPER", "SAME_LOWER", "VALID"))
        options["strides"] = list(map(min, taps, strides))
    else:
        options["pads"] = [r.randrange(n) for n in taps * 2]
        options["dilations"] = [r.choice((1, 1, 2)) for _ in taps]

    def graph_of(x):
        graph = Graph()
        return graph, graph.node("AveragePool", graph.input(x), **options)

    wide, (graph, y) = graph_of(x.astype(np.float64))[0], graph_of(x)
    graph.output(y, *ReferenceEvaluator(wide.model()).run([y], {"input0": wide.inputs[0]}))
    graph.case().check(kernel=None)


def test_onnx_rounds_its_sides_up():
    (x,), graph = arrays(f16, (2, 8, 10, 7)), Graph()
    options = {"kernel_shape": [3, 2], "strides": [2, 2], "pads": [1, 0, 1, 0], "ceil_mode": 1}
    (expected,) = export(lambda x: F.avg_pool2d(x, (3, 2), 2, (1, 0), True), x).expected
    graph.output(
        graph.node("AveragePool", graph.input(x), count_include_pad=1, **options), expected
    )
    graph.case().check(kernel=None)


def test_sides_of_any_length():
    _, x, *_ = drawn(1)
    export(lambda x: F.avg_pool2d(x, 3, 2), x.astype(f16), dynamic={0: [2, 3]}).check(kernel=None)


def test_a_count_that_varies_joins_the_kernel():
    def shortcut(x, w):
        y = F.avg_pool2d(F.conv2d(x.permute(0, 3, 1, 2), w), 2, 2, 0, True, False)
        return y.permute(0, 2, 3, 1)

    case = export(shortcut, *arrays(f32, (2, 9, 8, 16), (16, 16, 1, 1)))
    assert support.compile_to("flow", case.source).count("= flow.dispatch ") == 1
    case.check()
