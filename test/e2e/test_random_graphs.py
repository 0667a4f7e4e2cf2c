"""Random networks of the operations that convgemm takes or looks through, against PyTorch."""

from random import Random

import pytest
import torch
import torch.nn.functional as F

import support
from frontends.cases import arrays, f32
from frontends.from_torch import export

WIDEST = 48


def conv(r, x, other, w):
    taps, filters = r.choice((1, 3)), r.choice((3, 8, 8, 12, 16))
    return F.conv2d(x, w[:filters, : x.shape[1], :taps, :taps], padding=taps // 2)


def linear(r, x, other, w):
    weights = w[: r.choice((8, 12)), : x.shape[1], 0, 0]
    return F.linear(x.permute(0, 2, 3, 1), weights).permute(0, 3, 1, 2)


def layer_norm(r, x, other, w):
    y = x.permute(0, 2, 3, 1)
    return F.layer_norm(y, y.shape[3:], w[0, : x.shape[1], 0, 0] + 1, eps=0.1).permute(0, 3, 1, 2)


def concatenate(r, x, other, w):
    parts = r.sample([x, other, conv(r, other, x, w), F.max_pool2d(x, 3, 1, 1)], r.randint(2, 3))
    return torch.cat(parts, 1)[:, :WIDEST]


def gate(r, x, other, w):
    axes = r.choice([(2, 3), (2, 3), (1,), (3,), (0, 2, 3), (1, 2, 3)])
    pooled = r.choice((torch.mean, torch.amax, torch.amin))(r.choice((x, x * x)), axes, True)
    return x * pooled.sigmoid()


def down_and_up(r, x, other, w):
    y = r.choice((F.max_pool2d, F.avg_pool2d))(x, 2)
    y = F.conv_transpose2d(y, w[: x.shape[1], :8, :2, :2], stride=2)
    return torch.cat([x, y][:: r.choice((1, -1))], 1)[:, :WIDEST]


STEPS = [
    *(conv, conv, linear, layer_norm, concatenate, gate, down_and_up),
    lambda r, x, other, w: F.conv2d(x, w[: x.shape[1], :1], padding=1, groups=x.shape[1]),
    lambda r, x, other, w: r.choice((F.relu, F.silu, torch.tanh))(x),
    lambda r, x, other, w: x + (other if other.shape[1] == x.shape[1] else other[:, :1]),
    lambda r, x, other, w: x.softmax(r.choice((1, 1, 3))),
    lambda r, x, other, w: x - x.mean(1, keepdim=True),
    lambda r, x, other, w: F.max_pool2d(F.pad(x, (1, 1, 1, 1), value=r.choice((0, -9))), 3, 1),
    lambda r, x, other, w: F.avg_pool2d(x, 3, 1, 1, count_include_pad=r.random() < 0.5),
    lambda r, x, other, w: F.group_norm(x, 1 if x.shape[1] % 4 else 4, eps=0.1),
    lambda r, x, other, w: x.transpose(2, 3),
    lambda r, x, other, w: x[:, r.choice((0, 1)) : max(x.shape[1] // 2, 3)],
    lambda r, x, other, w: (x @ x.transpose(2, 3) / 8).tanh(),
]


# IREE's own reductions give wrong values on SPIR-V for the last two.
@pytest.mark.parametrize("seed", sorted({*support.seeds(4), 28, 72}))
def test_any_graph_keeps_its_meaning(seed):
    def network(x, w):
        random = Random(seed)
        values = [conv(random, x, x, w)]
        for step in random.choices(STEPS, k=6):
            values.append(step(random, values[-1], random.choice(values), w))
        return values[-1], random.choice(values[:-1]).sum((2, 3))

    # Equal sides, so that a kernel that mixes two axes up still compiles.
    x, w = arrays(f32, (2 if seed % 3 else 1, 8, 8, 8), (WIDEST, WIDEST, 3, 3))
    export(network, x, w / 8, dynamic={0: [0]} if seed % 3 == 1 else None).check()
