"""Resizes, against PyTorch in float64. Each must be one kernel, with nothing left to IREE."""

from random import Random

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from iree.turbine import aot

import support
from frontends.cases import Case, arrays, bf16, f16, f32
from frontends.from_onnx import Graph
from frontends.from_torch import export
from ptx.host import Interpreter

LINEAR = {1: "linear", 2: "bilinear", 3: "trilinear"}


def drawn(r):
    """The shape of an input, and the options of a resize."""
    rank = r.choice((1, 2, 2, 2, 3))
    sides = [r.randint(1, (40, 12, 5)[rank - 1]) for _ in range(rank)]
    size = [r.choice((2 * x, 3 * x, 2 * x + 1, x, r.randint(1, 2 * x))) for x in sides]
    size[-1] += size == sides
    options = {"mode": LINEAR[rank], "align_corners": r.random() < 0.5}
    shape = r.choice((1, 2, 3)), r.choice((3, 8, 12, 16)), *sides
    return shape, {"size": size} | (options if r.random() < 0.65 else {})


@pytest.mark.parametrize("seed", support.seeds(12))
def test_any_resize_from_pytorch(seed):
    r = Random(seed)
    shape, options = drawn(r)
    (x,) = arrays(r.choice((f16, f16, bf16, f32)), shape)
    dynamic = {0: [0]} if shape[0] == 3 else None
    case = export(lambda x: F.interpolate(x, **options), x, dynamic=dynamic)
    case.check(kernel="map")
    assert support.dispatches(case.source) == ["map"]


@pytest.mark.parametrize("seed", support.seeds(6))
def test_any_resize_from_onnx(seed):
    r, graph = Random(100 + seed), Graph()
    shape, options = drawn(r)
    (x,) = arrays(r.choice((f16, f32)), shape)
    expected = F.interpolate(torch.from_numpy(x).double(), **options).numpy()
    how = {
        "mode": "nearest",
        "nearest_mode": "floor",
        "coordinate_transformation_mode": "asymmetric",
    }
    if "mode" in options:
        corners = "align_corners" if options["align_corners"] else "half_pixel"
        how = {"mode": "linear", "coordinate_transformation_mode": corners}
    sizes = np.array(expected.shape)
    graph.output(graph.node("Resize", graph.input(x), "", "", sizes, **how), expected)
    graph.case().check(kernel="map")
    assert support.dispatches(graph.case().source) == ["map"]


@pytest.mark.parametrize("dynamic", [None, {0: [0]}])
@pytest.mark.parametrize("options", [{}, {"mode": "bilinear", "align_corners": True}], ids=str)
def test_a_resize_stays_channels_last_and_writes_into_a_concatenation(options, dynamic):
    def block(x, u, v, w):
        skip = F.conv2d(x.permute(0, 3, 1, 2), u.permute(0, 3, 1, 2))
        coarse = F.conv2d(F.max_pool2d(skip, 2), v.permute(0, 3, 1, 2))
        both = torch.cat([skip, F.interpolate(coarse, scale_factor=2, **options)], 1)
        return F.conv2d(both, w.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)

    inputs = arrays(f32, (2, 6, 10, 8), (16, 1, 1, 8), (8, 1, 1, 16), (8, 3, 3, 24))
    case = export(block, *inputs, dynamic=dynamic)
    case.check()
    assert set(support.dispatches(case.source)) <= {"conv", "pool", "map", "sum"}
    assert support.dispatches(case.source).count("map") == 1


@pytest.mark.parametrize("batch", [2, torch.export.Dim.DYNAMIC])
def test_turbines_own_decomposition_is_one_kernel(batch):
    """It has four gathers, which take even the batch's and the channels' indices from tensors."""
    model, (x,) = torch.nn.UpsamplingBilinear2d((9, 8)), arrays(f16, (2, 8, 5, 6))
    shapes = [{} if batch == 2 else {0: batch}]
    source = str(aot.export(model, args=(torch.from_numpy(x),), dynamic_shapes=shapes).mlir_module)
    case = Case(source, [x], [model(torch.from_numpy(x).double()).numpy()])
    case.check(kernel="map")
    assert "upsample" not in source
    assert support.dispatches(case.source) == ["map"]


def test_too_many_results_for_32_bits_are_left_to_iree():
    model, x = torch.nn.UpsamplingNearest2d(40_001), torch.zeros(1, 3, 5, 5)
    source = str(aot.export(model, args=(x,)).mlir_module)
    assert "convgemm_" not in support.compile_to("preprocessing", source)


OTHERS = {
    "edges": lambda x, y: F.pad(x, (2, 1, 0, 3), mode="replicate"),
    "flip": lambda x, y: x.flip(3),
    "sum": lambda x, y: (F.interpolate(x, y.shape[2:], mode="bilinear") + y).relu(),
    "twice": lambda x, y: F.interpolate(F.interpolate(x, (3, 4)), (7, 9), mode="bilinear"),
    "two readers": lambda x, y: ((z := F.interpolate(x, scale_factor=2)), z * 2, z.amax(1)),
    "mirror": lambda x, y: F.pad(x, (2, 1, 0, 3), mode="reflect"),
    "no line": lambda x, y: x[:, :, torch.arange(5) * 3 % 5],
}


@pytest.mark.parametrize("name", OTHERS)
def test_other_gathers_keep_their_meaning(name):
    export(OTHERS[name], *arrays(f32, (2, 8, 5, 6), (2, 8, 9, 13))).check(kernel=None)


def test_a_resize_of_another_tensor_stays_out_of_a_convolutions_kernel():
    """The convolution's own result is resized to the size that it has, as in a feature pyramid."""

    def block(x, w, other):
        coarse, y = F.conv2d(other, w, stride=2), F.conv2d(x, w)
        z = F.interpolate(y, (5, 6), mode="bilinear") - F.interpolate(coarse, (5, 6))
        return F.conv2d(z, w), F.conv2d(y, w)

    export(block, *arrays(f32, (2, 8, 5, 6), (8, 8, 1, 1), (2, 8, 5, 6))).check()


FIRST_CHANNELS = """
#image = affine_map<(k, h, w, c, r, s) -> (c, h + r, w + s)>
#filter = affine_map<(k, h, w, c, r, s) -> (k, c, r, s)>
#result = affine_map<(k, h, w, c, r, s) -> (k, h, w)>
func.func @main(%x: tensor<8x4x4xf32>, %w: tensor<?x8x1x1xf32>, %like: tensor<?xf32>)
    -> tensor<?x8x4xf32> {
  %c0 = arith.constant 0 : index
  %c2 = arith.constant 2 : index
  %zero = arith.constant 0.0 : f32
  %k = tensor.dim %w, %c0 : tensor<?x8x1x1xf32>
  %n = tensor.dim %like, %c0 : tensor<?xf32>
  %e = tensor.empty(%k) : tensor<?x4x4xf32>
  %z = linalg.fill ins(%zero : f32) outs(%e : tensor<?x4x4xf32>) -> tensor<?x4x4xf32>
  %y = linalg.generic {indexing_maps = [#image, #filter, #result],
      iterator_types = ["parallel", "parallel", "parallel", "reduction", "reduction", "reduction"]}
      ins(%x, %w : tensor<8x4x4xf32>, tensor<?x8x1x1xf32>) outs(%z : tensor<?x4x4xf32>) {
    ^bb0(%a: f32, %b: f32, %sum: f32):
      %p = arith.mulf %a, %b : f32
      %s = arith.addf %sum, %p : f32
      linalg.yield %s : f32
  } -> tensor<?x4x4xf32>
  %f = tensor.empty(%n) : tensor<?x8x4xf32>
  %r = linalg.generic {indexing_maps = [affine_map<(k, h, w) -> (k, h, w)>],
      iterator_types = ["parallel", "parallel", "parallel"]} outs(%f : tensor<?x8x4xf32>) {
    ^bb0(%unused: f32):
      %i = linalg.index 0 : index
      %h = linalg.index 1 : index
      %v = linalg.index 2 : index
      %half = arith.floordivsi %h, %c2 : index
      %a = tensor.extract %y[%i, %half, %v] : tensor<?x4x4xf32>
      linalg.yield %a : f32
  } -> tensor<?x8x4xf32>
  return %r : tensor<?x8x4xf32>
}"""


def test_a_resize_of_the_first_few_channels_keeps_their_strides():
    x, w, like = arrays(f32, (8, 4, 4), (16, 8, 1, 1), (5,))
    expected = np.einsum("chw,kc->khw", x.astype(float), w[:5, :, 0, 0]).repeat(2, 1)
    Case(FIRST_CHANNELS, [x, w, like], [expected]).check(kernel="map")


def test_a_nearest_resize_keeps_every_bit():
    (x,) = arrays(f16, (2, 8, 3, 4))
    x.flat[:4] = -0.0, np.inf, -np.inf, 6e-8
    case = export(lambda x: F.interpolate(x, (7, 9)), x)
    (actual,) = Interpreter("sm_90").run(case.source, x)
    assert actual.tobytes() == case.expected[0].astype(f16).tobytes()


def conv(x, w, taps=1, stride=1, groups=1):
    return F.conv2d(x[:, :8], w[:, : 8 // groups, :taps, :taps], None, stride, taps // 2, 1, groups)


def resized(r, x, size):
    """Its first eight channels. `size` is a tensor's, or the size itself."""
    linear = {"mode": "bilinear", "align_corners": r.random() < 0.5}
    sides = size.shape[2:] if torch.is_tensor(size) else size
    return F.interpolate(x, sides, **r.choice(({}, linear, linear)))[:, :8]


STEPS = [
    lambda r, x, other, w, size: conv(x, w, r.choice((1, 3)), r.choice((1, 2))),
    lambda r, x, other, w, size: conv(resized(r, x, size), w, 3, 1, r.choice((1, 8))),
    lambda r, x, other, w, size: (conv(x, w) + resized(r, other, x)).relu(),
    lambda r, x, other, w, size: torch.cat([resized(r, other, x), x[:, :8]], 1),
    lambda r, x, other, w, size: resized(r, x, size) * resized(r, other, size),
    lambda r, x, other, w, size: resized(r, x, x) - resized(r, other, x),
    lambda r, x, other, w, size: F.max_pool2d(resized(r, x, size), 2, ceil_mode=True),
]


@pytest.mark.parametrize("seed", support.seeds(2))
def test_any_network_of_resizes_keeps_its_meaning(seed):
    def network(x, w):
        r, values = Random(seed), [conv(x, w, 3)]
        for step in r.choices(STEPS, k=4):
            size = [r.choice((2 * n, 2 * n + 1, 1)) if n < 12 else 5 for n in values[-1].shape[2:]]
            values.append(step(r, values[-1], r.choice(values), w, size))
        return conv(values[-1], w), r.choice(values)

    x, w = arrays(f32, (2, 8, 5, 6), (8, 8, 3, 3))
    export(network, x, w / 4, dynamic={0: [0]} if seed % 2 else None).check()
