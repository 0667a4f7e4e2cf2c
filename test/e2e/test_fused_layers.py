"""Two layers in one kernel, against the two apart and against PyTorch in float64."""

from dataclasses import replace
from random import Random
from unittest import mock

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import forcing
import support
from convgemm.tuning.build import build
from convgemm.tuning.measure import measure
from convgemm.tuning.tasks import find_tasks, list_candidates
from frontends.cases import arrays, bf16, f16, f32
from frontends.from_torch import export
from ptx.host import Interpreter


def few_bits(shape, most, dtype, seed):
    """Small whole numbers. A layer's results are then exact, so their rounding hides nothing."""
    return np.random.default_rng([seed, *shape]).integers(-most, most + 1, shape).astype(dtype)


def conv(x, w, **arguments):
    return F.conv2d(x, w, padding=w.shape[-1] // 2, **arguments)


def channels_last(function):
    def wrapped(x, *others):
        return function(x.permute(0, 3, 1, 2), *others).permute(0, 2, 3, 1)

    return wrapped


def inverted_residual(dtype, n=2, side=9, c=24, k=40, stride=1, taps=3):
    def block(x, depthwise, pointwise, bias):
        y = conv(conv(x, depthwise, groups=c, stride=stride).clamp(0, 6), pointwise, bias=bias)
        return y + x[:, :1] if stride == 1 else y

    exact = few_bits((n, side, side + 3, c), 3, dtype, 0), few_bits((c, 1, taps, taps), 1, dtype, 1)
    return block, [*exact, *arrays(dtype, (k, c, 1, 1), (k,))]


def expanded(dtype, n=2, side=9, c=8, wide=24, stride=1, taps=3, k=0):
    """The bias would show if it reached the padding."""

    def block(x, first, bias, depthwise, *last):
        y = conv(conv(x, first, bias=bias).clamp(0, 6), depthwise, groups=wide, stride=stride)
        return conv(y.clamp(-9, 9), *last) if last else y

    shapes = (n, side, side + 3, c), (wide, c, 1, 1), (wide,), (wide, 1, taps, taps)
    exact = [few_bits(x, 2, dtype, 0) for x in shapes]
    return block, exact + arrays(dtype, *[(k, wide, 1, 1)] * bool(k))


def bottleneck(dtype, n=2, side=9, c=8, k=32, stride=1):
    def block(x, first, bias, second):
        return conv(conv(x, first, bias=bias, stride=stride).relu(), second).relu()

    shapes = (n, side, side + 3, c), (c, c, 3, 3), (c,)
    return block, [*(few_bits(x, 1, dtype, 0) for x in shapes), *arrays(dtype, (k, c, 1, 1))]


def shortcut(dtype, n=2, side=9, c=24, k=32, stride=2, taps=1):
    def block(x, first, second, third):
        y = conv(x, first, stride=stride).relu()
        return (conv(y, second) + conv(x, third, stride=stride)).relu()

    shapes = (n, side, side + 3, c), (16, c, 1, 1), (k, 16, taps, taps), (k, c, 1, 1)
    return block, [few_bits(x, 1, dtype, i) for i, x in enumerate(shapes)]


def scaled(dtype, n=3, side=9, c=24, k=32, taps=1):
    def block(x, scale, w):
        return conv(x * scale + 1, w)

    exact = few_bits((n, side, side + 3, c), 7, dtype, 0), few_bits((n, c, 1, 1), 7, dtype, 1)
    return block, [*exact, *arrays(dtype, (k, c, taps, taps))]


def upsampled(dtype, n=2, side=5, c=16, k=24, factor=(2, 3), stride=1):
    def block(x, first, second):
        return conv(F.interpolate(conv(x, first), scale_factor=factor), second, stride=stride)

    exact = few_bits((n, side, side + 3, c), 3, dtype, 0), few_bits((c, c, 1, 1), 1, dtype, 1)
    return block, [*exact, *arrays(dtype, (k, c, 3, 3))]


# Each with what must be fused, and how it differs from the default.
CASES = [
    (inverted_residual, "tail", f32, {}),
    (inverted_residual, "tail", f16, {"stride": 2, "c": 72, "k": 24, "taps": 5}),
    (expanded, "head", f32, {}),
    (expanded, "head", f16, {"stride": 2, "taps": 5, "wide": 40, "k": 16}),
    (bottleneck, "tail", f16, {"stride": 2, "side": 21}),
    (shortcut, "addend", f32, {}),
    (shortcut, "addend", bf16, {"stride": 1, "taps": 3}),
    (scaled, "feed", f16, {}),
    (scaled, "feed", f32, {"taps": 3, "c": 17}),
    (upsampled, "divisor", f32, {}),
    (upsampled, "divisor", f16, {"factor": 2, "stride": 2}),
]
if support.TARGET == "sm_90":  # With several tiles for each workgroup.
    CASES += [
        (inverted_residual, "tail", f16, {"n": 16, "side": 56, "c": 144, "k": 24}),
        (inverted_residual, "tail", bf16, {"n": 8, "side": 28, "c": 384, "k": 64, "stride": 2}),
        (expanded, "head", f16, {"n": 16, "side": 61, "c": 16, "wide": 96, "stride": 2}),
        (expanded, "head", bf16, {"n": 16, "side": 56, "c": 24, "wide": 144, "k": 24}),
        (expanded, "head", f16, {"n": 32, "side": 14, "c": 112, "wide": 672, "taps": 5}),
        (bottleneck, "tail", f16, {"n": 16, "side": 56, "c": 64, "k": 256}),
        (bottleneck, "tail", f16, {"n": 9, "side": 30, "c": 104, "k": 72, "stride": 2}),
        (shortcut, "addend", f16, {"n": 32, "side": 56, "c": 256, "k": 128}),
        (shortcut, "addend", f16, {"n": 16, "side": 56, "c": 64, "k": 256, "stride": 1}),
        (shortcut, "addend", f16, {"n": 8, "side": 30, "c": 72, "k": 520, "taps": 3}),
        (scaled, "feed", f16, {"n": 32, "side": 40, "c": 144, "k": 24}),
        (scaled, "feed", bf16, {"n": 4, "side": 7, "c": 1152, "k": 192}),
        (upsampled, "divisor", f16, {"n": 8, "side": 30, "c": 64, "k": 128, "factor": 2}),
    ]


def identify(value):
    return getattr(value, "__name__", None) or "-".join(map(str, getattr(value, "values", list)()))


@pytest.mark.skipif(support.TARGET not in ("llvmpipe", "sm_90"), reason="it fuses less")
@pytest.mark.parametrize(("block", "kind", "dtype", "sizes"), CASES, ids=identify)
def test_fused_layers_are_right(block, kind, dtype, sizes):
    function, inputs = block(dtype, **sizes)
    case = export(channels_last(function), *inputs)
    with forcing.fusion(False):
        case.check()
    for random in (None, *map(Random, support.seeds(1)[:6])):
        with forcing.fused(kind, random):
            case.check()


@pytest.mark.skipif(support.TARGET not in ("llvmpipe", "sm_90"), reason="it fuses less")
@pytest.mark.parametrize(
    ("block", "kind"),
    [
        (expanded, "head"),
        (bottleneck, "tail"),
        (shortcut, "addend"),
        (scaled, "feed"),
        (upsampled, "divisor"),
    ],
    ids=identify,
)
def test_fused_layers_take_any_batch(block, kind):
    function, inputs = block(f16, n=3)
    dynamic = {0: [0], 1: [0]} if block is scaled else {0: [0]}
    with forcing.fused(kind):
        export(channels_last(function), *inputs, dynamic=dynamic).check()


@pytest.mark.parametrize(("n", "c", "k"), [(1, 32, 8), (2, 8, 16), (3, 8, 64), (1, 8, 8)])
def test_a_tail_after_fewer_pixels_than_filters(n, c, k):
    """A thin kernel would hold the image, and stream the filter past it."""
    shapes = (n, 1, 1, c), (k, c, 1, 1), (32, k, 1, 1)
    inputs = [few_bits(shape, 2, f16, i) for i, shape in enumerate(shapes)]
    with forcing.fusion(True):
        export(channels_last(lambda x, v, w: conv(conv(x, v).relu(), w)), *inputs).check()


def test_a_tail_whose_batch_is_every_pixel():
    def block(x, depthwise, w):
        y = conv(x.permute(0, 3, 1, 2), depthwise, groups=8).permute(0, 2, 3, 1)
        return F.linear(y.reshape(-1, 8).relu(), w)

    shapes = (3, 9, 10, 8), (8, 1, 3, 3), (16, 8)
    with forcing.fusion(True):
        export(block, *(few_bits(x, 2, f16, 0) for x in shapes), dynamic={0: [0]}).check()


@pytest.mark.parametrize(
    ("dtype", "sizes"), [(f16, {"c": 88}), (bf16, {"c": 16, "k": 64, "stride": 2})]
)
def test_a_tail_in_matrix_instructions(dtype, sizes):
    function, inputs = inverted_residual(dtype, n=1, side=5, **{"stride": 2, **sizes})
    case = export(channels_last(function), *inputs)
    with forcing.fused("tail"):
        support.assert_close(*Interpreter().run(case.source, *inputs), *case.expected)


@pytest.mark.parametrize(
    ("block", "kind", "dtype", "sizes"),
    [
        (expanded, "head", f16, {"c": 24, "wide": 72}),
        (expanded, "head", bf16, {"c": 16, "wide": 40, "stride": 2, "k": 8}),
        (shortcut, "addend", f16, {"taps": 3}),
        (shortcut, "addend", f32, {"c": 6}),
        (scaled, "feed", bf16, {"taps": 3}),
        (scaled, "feed", f32, {"c": 17}),
    ],
    ids=identify,
)
def test_fused_layers_in_matrix_instructions(block, kind, dtype, sizes):
    function, inputs = block(dtype, n=2, side=5, **sizes)
    case = export(channels_last(function), *inputs)
    with forcing.fused(kind):
        support.assert_close(*Interpreter().run(case.source, *inputs), *case.expected)


@pytest.mark.skipif(support.TARGET not in ("llvmpipe", "sm_90"), reason="it fuses less")
@pytest.mark.parametrize("taps", [1, 3])
def test_a_shortcut_keeps_its_batch_norms(taps):
    """Some scales are zero or negative, as after training."""
    dtype, random = f16 if support.ON_GPU else f32, np.random.default_rng(taps)
    x, first, second = (
        few_bits(shape, 1, dtype, 0)
        for shape in ((2, 9, 9, 16), (16, 16, taps, taps), (16, 16, 1, 1))
    )
    scales = random.choice([0, 1, -1, 2, -0.5, 0.25], (2, 16, 1, 1))
    constants = [torch.from_numpy(np.array(y, dtype)) for y in (first, second, *scales)]

    def block(x):
        first, second, a, b = (each.to(x.dtype) for each in constants)
        return ((conv(x, first) * a + b) + (conv(x, second) * b - a)).relu()

    with forcing.fused("addend"):
        export(channels_last(block), x).check()


@pytest.mark.skipif(support.TARGET not in ("llvmpipe", "sm_90"), reason="it fuses less")
@pytest.mark.parametrize("block", [inverted_residual, shortcut, scaled, upsampled], ids=identify)
def test_the_tuner_checks_fused_layers(block, tmp_path):
    function, inputs = block(f16)
    (tmp_path / "model.mlir").write_text(export(channels_last(function), *inputs).source)
    tasks = find_tasks(tmp_path / "model.mlir", support.target_flags())
    (task,) = (x for x in tasks if not x.contraction.is_plain)
    vmfb = build(task, list_candidates(task, 1).default, 2, preload=False)
    assert measure(task, vmfb, 2, check=True) > 0


def test_the_tuner_checks_a_head(tmp_path):
    function, inputs = expanded(f16)
    (tmp_path / "model.mlir").write_text(export(channels_last(function), *inputs).source)
    flags = [*support.target_flags(), "--convgemm-separate-layers"]
    head, depthwise = find_tasks(tmp_path / "model.mlir", flags)
    task = depthwise.of_layer(replace(depthwise.problem, head=head.problem))
    vmfb = build(task, list_candidates(task, 1).default, 2, preload=False)
    assert measure(task, vmfb, 2, check=True) > 0


def test_tiles_in_either_order_give_the_same_result():
    def network(x, dense, depthwise):
        y = F.max_pool2d(conv(conv(conv(x, dense), depthwise, groups=16), dense), 2)
        return conv(conv(conv(y, depthwise, groups=16).softmax(1), dense), dense)

    case = export(network, *arrays(f32, (2, 16, 24, 20), (16, 16, 3, 3), (16, 1, 3, 3)))
    with forcing.fusion(False):
        forwards = support.run(case.source, *case.inputs)
        with (
            mock.patch("convgemm_passes.graph.ordering.fills_cache", return_value=True),
            forcing.watching() as plans,
        ):
            alternating = support.run(case.source, *case.inputs)
    assert sum(x.reversible for x in plans) >= 7
    np.testing.assert_array_equal(alternating, forwards)
