"""Poolings and further results in a convolution's kernel, against PyTorch in float64."""

from random import Random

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

READERS = {
    "max": lambda y: [F.max_pool2d(y, 2)],
    "max and skip": lambda y: [F.max_pool2d(y, 2, ceil_mode=True), y],
    "joined skip": lambda y: [F.max_pool2d(y, 2), torch.cat([y, y * y], 1)],
    "mean": lambda y: [F.avg_pool2d(y, 2).relu()],
    "rows": lambda y: [F.max_pool2d(y, (1, 4))],
    "stem": lambda y: [F.max_pool2d(y.relu() - 9, 3, 2, 1)],
    "overlap": lambda y: [F.max_pool2d(y, (3, 2), 2, ceil_mode=True)],
    "blur": lambda y: [F.avg_pool2d(y, (4, 3), (3, 2), (2, 1))],
    "squeeze": lambda y: [y.mean((2, 3), keepdim=True), y],
    "global max": lambda y: [y.amax((2, 3), keepdim=True)],
    "maps": lambda y: [y, y.relu(), y * 2 + 1],
    "map and max": lambda y: [(y - 1).abs(), F.max_pool2d(y, 2)],
}


def case_of(reader, dtype, n=3, side=9, c=16, k=24, groups=1, taps=3, dynamic=None, spoil=None):
    def block(x, w, bias):
        y = F.conv2d(x.permute(0, 3, 1, 2), w, bias, padding=taps // 2, groups=groups)
        return tuple(each.permute(0, 2, 3, 1) for each in READERS[reader](y))

    shapes = (n, side, side + 3, c), (k, c // groups, taps, taps), (k,)
    # Small whole numbers make the convolution's results exact.
    x, w, bias = (np.random.default_rng(0).integers(-1, 2, x).astype(dtype) for x in shapes)
    if spoil:
        x[-1, 4, 4, 0], w[w == 0] = spoil, 1
    return export(block, x, w, bias, dynamic=dynamic)


def kind_of(reader):
    return "outlets" if reader == "maps" else "pooling"


def identify(value):
    return getattr(value, "__name__", None) or (str(value) if isinstance(value, dict) else None)


DEPTHWISE = {"groups": 24, "c": 24}
CASES = [
    *((x, f16, {}) for x in ("max", "max and skip", "joined skip", "maps", "map and max")),
    ("mean", f32, {"k": 18, "taps": 1}),
    ("rows", bf16, {}),
    ("max and skip", f16, {"c": 3}),
    ("stem", f16, {"c": 3, "side": 30, "taps": 5}),
    ("stem", f32, {"c": 3, "dynamic": {0: [0]}}),
    ("overlap", bf16, DEPTHWISE),
    ("blur", f16, {"groups": 4}),
    ("mean", f32, DEPTHWISE),
    ("squeeze", f16, DEPTHWISE),
    ("squeeze", f32, {"side": 40, **DEPTHWISE}),
    ("global max", f16, {"groups": 2}),
    ("maps", f32, {"n": 1, "side": 2, "c": 512}),
    ("max", f16, {"dynamic": {0: [0]}}),
    ("squeeze", f16, {"dynamic": {0: [0]}, "side": 20, **DEPTHWISE}),
]
if support.ON_GPU:  # With several tiles for each workgroup.
    CASES += [
        ("max and skip", f16, {"n": 8, "side": 61, "c": 64, "k": 64}),
        ("joined skip", f16, {"n": 8, "side": 30, "c": 128, "k": 256}),
        ("mean", f16, {"n": 16, "side": 28, "c": 256, "k": 136, "taps": 1}),
        ("max", f16, {"n": 16, "side": 99, "c": 3, "k": 32}),
        ("stem", f16, {"n": 16, "side": 112, "c": 3, "k": 64, "taps": 7}),
        ("maps", f16, {"n": 16, "side": 28, "c": 128, "k": 512, "taps": 1}),
        ("squeeze", f16, {"n": 32, "side": 56, "c": 144, "k": 144, "groups": 144}),
        ("squeeze", f16, {"n": 64, "side": 7, "c": 1152, "k": 1152, "groups": 1152, "taps": 5}),
        ("squeeze", bf16, {"n": 32, "side": 28, "c": 128, "k": 128, "groups": 16}),
    ]


@pytest.mark.parametrize(("reader", "dtype", "sizes"), CASES, ids=identify)
def test_fused_readers_are_right(reader, dtype, sizes):
    case = case_of(reader, dtype, **sizes)
    with forcing.fusion(False):
        case.check()
    for random in (None, *map(Random, support.seeds(1)[:6])):
        with forcing.fused(kind_of(reader), random):
            case.check()


@pytest.mark.parametrize(
    ("reader", "family", "sizes"),
    [
        ("max and skip", "matrix", {"k": 72}),
        ("rows", "matrix", {"k": 70}),
        ("map and max", "packed", {"groups": 2}),
        ("squeeze", "packed", {"groups": 4}),
        ("squeeze", "packed", {"groups": 4, "spoil": np.inf}),
        ("max", "packed", {"groups": 4, "spoil": np.nan}),
        ("stem", "packed", {"c": 3, "k": 8}),
        ("stem", "packed", {"groups": 4, "spoil": np.inf}),
        ("overlap", "packed", {"groups": 4, "spoil": np.nan}),
        ("squeeze", "window", DEPTHWISE),
    ],
    ids=identify,
)
def test_fused_readers_in_matrix_instructions(reader, family, sizes):
    case = case_of(reader, f16, n=2, side=6, **sizes)
    with forcing.fused("pooling", family=family):
        results = Interpreter().run(case.source, *case.inputs)
    for actual, expected in zip(results, case.expected, strict=True):
        support.assert_close(actual, expected)


@pytest.mark.parametrize("seed", support.seeds(3))
def test_any_overlapping_windows(seed):
    """After a thin layer of any stride and padding, with a residual."""
    r, rank = Random(seed), 1 + (seed % 3 > 0)
    groups, c, k = r.choice(((1, 1, 8), (1, 3, 20), (12, 1, 12), (4, 4, 16)))
    taps, stride, window = r.choice((1, 2, 3, 5)), r.choice((1, 2)), r.choice((3, 3, 4))
    pooling = window, r.randrange(2, window), r.randint(0, window // 2)
    pool = getattr(F, f"{r.choice(('max', 'max', 'avg'))}_pool{rank}d")
    ceil_mode, sides = r.random() < 0.5, [r.randint(12, 40) * 9 ** (2 - rank) for _ in range(rank)]

    def block(x, w, residual):
        y = getattr(F, f"conv{rank}d")(x, w, None, stride, taps // 2, 1, groups)
        y = y + residual[(slice(None), *map(slice, y.shape[2:]))].movedim(-1, 1)
        return pool(y - 20, *pooling, ceil_mode=ceil_mode).movedim(1, -1)

    n, numbers = r.choice((1, 2)), np.random.default_rng(seed)
    shapes = (n, groups * c, *sides), (k, c, *[taps] * rank), (n, *(x + 1 for x in sides), k)
    case = export(block, *(numbers.integers(-2, 3, x).astype(f16) for x in shapes))
    with forcing.fused("pooling", r):
        case.check()


@pytest.mark.parametrize(("reader", "taps"), [("squeeze", 3), ("global max", 1), ("stem", 3)])
@pytest.mark.parametrize("target", ["sm_90", "sm_80"])
def test_a_pooling_that_no_kernel_can_take_stays_apart(reader, taps, target):
    """Of a dense layer, whose tiles could hold its windows."""
    case = case_of(reader, f16, n=32, side=1 + 3 * (reader == "stem"), c=64, k=128, taps=taps)
    with forcing.fusion(True):
        vmfb = support.build(case.source, target)
    assert b"_with_pooling" not in vmfb


def test_a_chain_that_needs_a_later_layer_keeps_its_own_kernel():
    def block(x, w):
        y = F.conv2d(x.permute(0, 3, 1, 2), w).permute(0, 2, 3, 1)
        return y * y.amax((1, 2), keepdim=True), y

    case = export(block, *arrays(f32, (2, 5, 6, 8), (8, 8, 1, 1)))
    assert b"convgemm_map" in support.build(case.source)
    case.check()


@pytest.mark.parametrize(
    ("reader", "sizes"),
    [
        ("max and skip", {}),
        ("map and max", {}),
        ("stem", {"c": 1, "taps": 1}),
        ("squeeze", {"side": 40, **DEPTHWISE}),
    ],
    ids=identify,
)
def test_the_tuner_checks_every_result(reader, sizes, tmp_path):
    (tmp_path / "model.mlir").write_text(case_of(reader, f16, **sizes).source)
    (task,) = find_tasks(tmp_path / "model.mlir", support.target_flags())
    assert task.contraction.pooling
    vmfb = build(task, list_candidates(task, 1).default, 2, preload=False)
    assert measure(task, vmfb, 2, check=True) > 0
