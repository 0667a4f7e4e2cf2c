"""Kernels that read a slice of channels where it lies, and write into a concatenation."""

from dataclasses import replace
from random import Random
from unittest import mock

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import forcing
import support
from convgemm.bench import stock
from convgemm.tuning.build import build
from convgemm.tuning.measure import measure
from convgemm.tuning.tasks import find_tasks, list_candidates
from convgemm_passes.model import families
from frontends.cases import arrays, bf16, f16, f32
from frontends.from_torch import export
from ptx.host import Interpreter


def drawn(seed):
    """A layer reads one slice and adds another. A third is copied, and the last is NaN."""
    r = Random(seed)
    c, groups = r.choice(
        [(64, 1), (40, 1), (26, 1), (75, 1), (3, 1), (24, 24), (12, 12), (5, 5), (6, 2), (64, 2)]
    )
    taps, n, side = r.choice((1, 3, 3)), r.choice((1, 2, 3)), r.choice((1, 6, 9))
    image, residual, copied, unread = (slice(i * c, i * c + c) for i in r.sample(range(4), 4))
    pools, order = r.random() < 0.15, r.choice((1, -1))

    def block(x, w):
        y = x[..., image].permute(0, 3, 1, 2)
        y = F.max_pool2d(y, 3, 1, 1) if pools else F.conv2d(y, w, None, 1, taps // 2, 1, groups)
        return torch.cat([y.permute(0, 2, 3, 1) + x[..., residual], x[..., copied]][::order], 3)

    dtype, numbers = r.choice((f16, f16, bf16, f32)), np.random.default_rng(seed)
    shapes = (n, side, 8, 4 * c), (c, c // groups, taps, taps)
    x, w = (numbers.integers(-1, 2, shape).astype(dtype) for shape in shapes)
    x[..., unread] = np.nan
    return export(block, x, w, dynamic={0: [0]} if n == 3 else None)


def check_a_draw(seed, run):
    def choose(problem, target):
        found = [replace(x, clustered=False) for x in families.ranked(problem, target)]
        family = r.choice(sorted({x.family for x in found}))
        return families.undecided(r.choice([x for x in found if x.family == family]))

    case, r = drawn(seed), Random(seed)
    with mock.patch.object(families, "choose_tile", choose), forcing.watching() as plans:
        (actual,) = run(case.source, *case.inputs)
    np.testing.assert_array_equal(actual.astype(np.float64), *case.expected)
    # A pooling takes its slice as a window.
    pools = any(x.problem.combiner for x in plans)
    assert sum(bool(x.part) for plan in plans for x in plan.problem.accesses) >= 5 - pools


@pytest.mark.parametrize("seed", support.seeds(12))
def test_any_slice_is_read_in_place(seed):
    check_a_draw(seed, lambda source, *inputs: support.call(support.build(source), *inputs))


@pytest.mark.parametrize("target", ["sm_80", "sm_90"])
@pytest.mark.parametrize("seed", support.seeds(8))
def test_any_slice_is_read_in_place_as_ptx(seed, target):
    check_a_draw(1000 + seed, Interpreter(target).run)


@pytest.mark.parametrize("channels", [slice(4, 20), slice(0, 1), slice(0, 32, 2)], ids=str)
def test_a_slice_that_would_break_vectors_is_copied(channels):
    def block(x, w):
        y = x[..., channels].permute(0, 3, 1, 2)
        return F.conv2d(y, w[:, : y.shape[1]]).permute(0, 2, 3, 1)

    with forcing.watching() as plans:
        export(block, *arrays(f16, (2, 6, 7, 32), (8, 16, 3, 3))).check()
    assert not any(x.part for plan in plans for x in plan.problem.accesses)


def test_the_tuner_and_the_bench_take_slices(tmp_path):
    def block(x, w):
        return F.linear(x[..., 12:24], w) + x[..., :12]

    (tmp_path / "model.mlir").write_text(export(block, *arrays(f32, (50, 36), (12, 12))).source)
    (task,) = find_tasks(tmp_path / "model.mlir", support.target_flags())
    assert task.problem.image.part
    vmfb = build(task, list_candidates(task, 1).default, 2, preload=False)
    assert measure(task, vmfb, 2, check=True) > 0
    assert not any(x.part for _, x, _ in stock.alone(task).problem.inputs)


def test_a_slice_of_a_result_with_a_dynamic_batch_is_read_in_place():
    def block(x, u, v):
        y = F.conv2d(x, u)
        return F.conv2d(y[:, 8:], v) + F.conv2d(y[:, :8], v)

    case = export(block, *arrays(f32, (3, 8, 5, 6), (16, 8, 1, 1), (8, 8, 3, 3)), dynamic={0: [0]})
    with forcing.watching() as plans:
        case.check()
    assert sum(bool(x.problem.a.part or x.problem.b.part) for x in plans if x.problem.b) == 2


FRAMES = {
    "crop": lambda y: y[:, :, 2:6, 1:-1],
    "strides": lambda y: y[:, :, 1::2, 2:],
    "pad": lambda y: F.pad(F.max_pool2d(y, (3, 2)), (1, 1, 0, 1)),
    "both": lambda y: F.pad(y, (1, 0, 0, 1))[:, :, 6:, :5],
    "pad of a crop": lambda y: F.pad(y, (1, -3, -6, 1)),
}


@pytest.mark.parametrize("dynamic", [None, {0: [0]}])
@pytest.mark.parametrize("name", FRAMES)
def test_a_copy_into_a_concatenation_crops_and_pads(name, dynamic):
    """Zeros around a crop are not zeros in its tensor, so IREE makes that crop."""

    def block(x, u, v):
        skip = F.conv2d(x.permute(0, 3, 1, 2), u.permute(0, 3, 1, 2))
        small = F.conv2d(skip, v.permute(0, 3, 1, 2))
        return torch.cat([FRAMES[name](skip), small], 1).permute(0, 2, 3, 1)

    case = export(block, *arrays(f32, (2, 9, 7, 8), (16, 1, 1, 8), (8, 6, 3, 16)), dynamic=dynamic)
    case.check()
    assert support.dispatches(case.source).count("main") == (name == "pad of a crop")


def test_the_start_of_a_transposed_batch_keeps_its_strides():
    def block(x, like, w):
        return F.conv2d(x.transpose(0, 1)[: like.shape[0]], w)

    inputs = arrays(f32, (8, 5, 4, 6), (3,), (8, 8, 3, 3))
    export(block, *inputs, dynamic={0: [1], 1: [0]}).check()


def test_the_start_of_a_transposed_batch_is_right_in_a_concatenation():
    def block(x, like, other, w):
        crop = x.transpose(0, 1)[: like.shape[0], 1:4]
        return torch.cat([crop, F.linear(other[: like.shape[0]], w)], 3)

    inputs = arrays(f32, (6, 5, 4, 8), (3,), (5, 3, 4, 8), (8, 8))
    export(block, *inputs, dynamic={0: [1], 1: [0], 2: [0]}).check()
