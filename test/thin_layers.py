"""Thin layers, by name and drawn at random, and the properties that every kernel for them has."""

import itertools
import math
from random import Random

import numpy as np

import forcing
import support
from layer import Layer

DIRECTIONS = ("fwd", "dgrad", "wgrad")


def square(n, c, k, groups, size, taps, stride=1, dilation=1, **others):
    """A layer with the same window along every axis, padded by half its reach."""
    window = (taps, stride, dilation, ((taps - 1) * dilation // 2,) * 2)
    return Layer(n, c, k, groups, size, *((x,) * len(size) for x in window), **others)


# Their pixel counts are primes, which no block divides.
NAMED = {
    "depthwise": square(3, 24, 24, 24, (13, 11), 3),
    "grouped": square(3, 24, 24, 6, (13, 21), 3, stride=2),
    "stem": square(3, 3, 24, 1, (21, 25), 3, stride=2),
    "head": square(3, 32, 3, 1, (13, 11), 3),
}

# Each gives the groups, and the channels and filters of one.
KINDS = {
    "depthwise": lambda r: (r.choice((3, 6, 8, 16, 20, 40)), 1, r.choice((1, 1, 2, 3))),
    "grouped": lambda r: (r.choice((2, 3, 4, 8)), *[r.choice((2, 3, 4, 8, 12, 16, 32))] * 2),
    "stem": lambda r: (1, r.choice((1, 2, 3, 3, 4, 5)), r.choice((5, 8, 16, 24, 32, 64))),
    "head": lambda r: (1, r.choice((16, 20, 32, 64)), r.choice((1, 2, 3, 4, 10))),
    "uneven": lambda r: (r.choice((2, 5, 32)), r.choice((2, 4, 8)), r.choice((1, 4, 16))),
}


def draw(random, channels, direction, dtype, most_operations=6e6):
    """A layer of one to three axes. A GPU gets larger ones."""
    scale = 3 if support.ON_GPU else 1
    while True:
        rank = random.choice((1, 2, 2, 2, 3))
        groups, c, k = channels(random)
        layer = Layer(
            random.randint(1, 4),
            groups * c,
            groups * k,
            groups,
            *zip(*(_axis(random, rank, scale) for _ in range(rank)), strict=True),
            direction=direction,
            dtype=dtype,
            layout=random.choice(("nhwc", "nhwc", "nchw")),
            filter_layout=random.choice(("fhwc", "hwcf", "fchw")),
            dynamic_batch=random.random() < 0.25,
        )
        if layer.operations * math.prod(layer.stride) <= most_operations * scale**3:
            return layer


def _axis(random, rank, scale):
    taps = random.choice((1, 2, 3, 3, 3, 4, 5, 7) if rank < 3 else (1, 2, 3))
    stride, dilation = random.choice((1, 1, 1, 2, 2, 3)), random.choice((1, 1, 1, 1, 2, 3))
    pad = random.randint(-1, 3), random.randint(-1, 3)
    least = max((taps - 1) * dilation + 1 - sum(pad), 1 - sum(min(p, 0) for p in pad))
    return least + random.randint(0, (90, 20, 6)[rank - 1] * scale), taps, stride, dilation, pad


def check_a_draw(seed, family, copies, dtypes, run=support.run):
    """Consecutive seeds take the kinds, the directions and the types in turn."""
    random = Random(f"{family} {copies} {seed}")
    direction, dtype = DIRECTIONS[seed % 3], dtypes[seed % len(dtypes)]
    for attempts in itertools.count():
        channels = [*KINDS.values()][(seed + attempts // 2) % len(KINDS)]
        layer = draw(random, channels, direction, dtype)
        print(layer)
        try:
            with forcing.schedule(family, copies, forcing.any_with_few_workgroups(random)):
                support.check_layer(layer, run=run)
            return
        except forcing.NoSuchSchedule:
            assert attempts < 20


def spoilt_inputs(layer):
    """Activations with a NaN in their first place, and infinities in the middle and the last."""
    first, second = layer.random_inputs()
    first.view(-1)[0], first.view(-1)[-1] = np.nan, np.inf
    first[-1, 0, *(n // 2 for n in first.shape[2:])] = -np.inf
    if layer.direction == "wgrad":
        second.view(-1)[-1] = np.inf
    return [first, second]


def check_non_finite(layer, run=support.run):
    """Each output is PyTorch's: a NaN, an infinity of the same sign, or a number."""
    finite = np.isfinite(support.check_layer(layer, inputs=spoilt_inputs(layer), run=run))
    assert finite.any()
    assert not finite.all()
