"""Random networks of layers that can be fused. Their numbers are small and whole, and so exact."""

from random import Random

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import forcing
import support
from frontends.cases import f16, f32
from frontends.from_torch import export

WIDEST = 48


def conv(r, x, w, taps, filters=None, stride=1):
    filters = filters or r.choice((8, 8, 16, 24, 12, WIDEST)) * len(w) // WIDEST
    return F.conv2d(x, w[:filters, : x.shape[1], :taps, :taps], stride=stride, padding=taps // 2)


def stride(r, x):
    return r.choice((1, 2)) if x.shape[2] > 6 else 1


def depthwise(r, x, other, w):
    groups, dilation = x.shape[1], r.choice((1, 1, 2))
    y = F.conv2d(x, w[:groups, :1], None, stride(r, x), dilation, dilation, groups)
    return conv(r, y.clamp(-3, 3), w, 1)


def expanded(r, x, other, w):
    return depthwise(r, (conv(r, x, w, 1) + 1).clamp(-3, 3), other, w)


def pooled(r, x, other, w):
    y = r.choice((depthwise, grouped, _spatial, _spatial))(r, x, other, w).clamp(-3, 3)
    window = r.choice((2, 2, (1, 2), (2, 4), 3)) if min(y.shape[2:]) > 3 else 1
    step, pad = (2, r.choice((0, 1))) if window in (3, (2, 4)) and r.random() < 0.7 else (None, 0)
    z = F.max_pool2d(y, window, step, pad, ceil_mode=r.random() < 0.5)
    return z + y.amin((2, 3), keepdim=True) if r.random() < 0.5 else z


def _spatial(r, x, other, w):
    groups = r.choice((1, 4, x.shape[1]))
    return F.conv2d(x, w[: x.shape[1], : x.shape[1] // groups], padding=1, groups=groups)


def preactivated(r, x, other, w):
    return x + conv(r, (x - 1).relu(), w, r.choice((1, 3)), x.shape[1]) * x.abs().clamp(0, 1)


def grouped(r, x, other, w):
    y = F.conv2d(x, w[: r.choice((8, 16)), : x.shape[1] // 4], padding=1, groups=4)
    return conv(r, y.clamp(-3, 3), w, 1)


def shortcut(r, x, other, w):
    step = stride(r, x)
    y = conv(r, conv(r, x, w, 3, stride=step).clamp(-3, 3), w, r.choice((1, 3)))
    projected = conv(r, x, w, 1, y.shape[1], step)
    return r.choice((y + projected, projected - y, y * 2 + projected, y * projected.clamp(-1, 1)))


def scaled(r, x, other, w):
    scale = x.amax(r.choice([(2, 3), (2, 3), (1,), (0, 2, 3)]), keepdim=True).clamp(-1, 1)
    return conv(r, r.choice((x * scale, (x + scale).relu(), scale - x)), w, r.choice((1, 3)))


def squeezed(r, x, other, w):
    """Few pixels, of which a kernel may hold all."""
    y = x[:, :, : r.choice((1, 1, 2)), : r.choice((1, 1, 3))]
    y = r.choice((shortcut, depthwise, grouped, joined))(r, y, other, w).clamp(-3, 3)
    return x * conv(r, y, w, 1, x.shape[1]).amax((2, 3), keepdim=True)


def upsampled(r, x, other, w):
    factor = r.choice((2, (1, 3), 1.5)) if x.shape[3] < 20 else 1
    return conv(r, F.interpolate(x, scale_factor=factor), w, r.choice((1, 3)), stride=stride(r, x))


def joined(r, x, other, w):
    y = conv(r, conv(r, x, w, 3, 8).clamp(-3, 3), w, 1, 16)
    return torch.cat([y, depthwise(Random(0), x, other, w)[:, :8]], 1) if x.shape[2] < 7 else y


def halved(r, x, other, w):
    """One half of the channels passes by."""
    kept, half = conv(r, x, w, 1, r.choice((16, 24, 32))).clamp(-3, 3).chunk(2, 1)
    step = r.choice((depthwise, grouped, scaled, expanded, pooled, preactivated, _spatial))
    y = step(r, half, other, w)
    return torch.cat([kept, y[:, :16]], 1) if y.shape[2:] == kept.shape[2:] else y


STEPS = [
    *(depthwise, grouped, shortcut, scaled, squeezed, upsampled, joined),
    *(expanded, pooled, pooled, preactivated, halved),
    lambda r, x, other, w: conv(r, x, w, r.choice((1, 3))),
    lambda r, x, other, w: conv(r, x, w, 1, other.shape[1]) + other.amax((2, 3), keepdim=True),
]


def drawn(seed, large=False):
    """A function, its inputs, and their dynamic axes."""

    def network(x, w):
        random = Random(seed)
        values = [conv(random, x, w, 3).clamp(-3, 3)]
        for step in random.choices(STEPS, k=4):
            values.append(step(random, values[-1], random.choice(values), w).clamp(-3, 3))
        return values[-1].permute(0, 2, 3, 1), random.choice(values[:-1]).amax((2, 3))

    numbers, dtype = np.random.default_rng(seed), f32 if seed % 4 == 3 else f16
    shape, widest = (3 if seed % 3 else 1, 8, 12, 14), WIDEST
    if large:
        batch, channels = numbers.choice((2, 5, 32)), numbers.choice((3, 32, 64))
        shape = (batch if seed % 3 else 1, channels, *numbers.choice((2, 4, 7, 8, 16, 27), 2))
        widest *= numbers.choice((2, 4, 8))
    x = numbers.integers(-3, 4, shape).astype(dtype)
    w = numbers.choice([-1, 0, 0, 0, 1], (widest, widest, 3, 3)).astype(dtype)
    return network, (x, w), {0: [0]} if seed % 3 == 1 else None


@pytest.mark.parametrize("large", [False, True][: 1 + support.ON_GPU])
@pytest.mark.parametrize("seed", support.seeds(4))
def test_any_fusion_keeps_its_meaning(seed, large):
    network, inputs, dynamic = drawn(seed, large)
    case = export(network, *inputs, dynamic=dynamic)
    with forcing.fusion(True):
        for actual, expected in zip(support.run(case.source, *inputs), case.expected, strict=True):
            np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize("seed", support.seeds(3))
def test_any_fusion_has_a_kernel_for_hopper(seed):
    network, inputs, dynamic = drawn(seed, large=True)
    with forcing.fusion(True):
        vmfb = support.build(export(network, *inputs, dynamic=dynamic).source, "sm_90")
    assert b"convgemm_conv" in vmfb
