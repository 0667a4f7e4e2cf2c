"""Poolings of every kind under any schedule, against NumPy."""

import math
from random import Random
from unittest import mock

import numpy as np
import pytest

import support
from convgemm_passes.model import families
from frontends.cases import arrays, bf16, f16, f32, i8
from ptx.host import Interpreter

TYPES = {"f32": f32, "f16": f16, "bf16": bf16, "i8": i8}
COMBINERS = {"sum": np.sum, "max": np.max, "min": np.min}
OPS = {"sum": "addf", "max": "maximumf", "min": "minimumf", "maxi8": "maxsi", "mini8": "minsi"}


def draw_axis(random, pooled):
    """Its size, taps, stride, dilation and padding."""
    if not pooled:
        return random.choice((1, 2, 3, 8, 24)), 1, 1, 1, (0, 0)
    size = random.randint(1, 40)
    if random.random() < 0.3:
        return (size := random.choice((size, 64)), size, 1, 1, (0, 0))
    taps, stride, dilation = random.randint(1, 4), random.randint(1, 3), random.choice((1, 1, 2))
    pad = random.randint(0, 2), random.randint(0, 2)
    return max(size, (taps - 1) * dilation + 1), taps, stride, dilation, pad


def module(axes, dtype, combiner, padding, start):
    def tensor(sizes):
        return f"tensor<{''.join(f'{n}x' for n in sizes)}{dtype}>"

    def literal(number):
        bits = np.array(number, TYPES[dtype]).view(f"u{np.dtype(TYPES[dtype]).itemsize}")
        return f"{number if dtype == 'i8' else hex(bits)} : {dtype}"

    sizes, taps, _, _, pads = zip(*axes, strict=True)
    padded = [size + sum(pad) for size, pad in zip(sizes, pads, strict=True)]
    outputs = [
        (n - (t - 1) * d - 1) // s + 1 for n, (_, t, s, d, _) in zip(padded, axes, strict=True)
    ]
    o, t = ([f"{letter}{i}" for i in range(len(axes))] for letter in "ot")
    windows = [f"{o[i]} * {axis[2]} + {t[i]} * {axis[3]}" for i, axis in enumerate(axes)]
    maps = [f"affine_map<({', '.join(o + t)}) -> ({', '.join(x)})>" for x in (windows, t, o)]
    kinds = ", ".join(['"parallel"'] * len(axes) + ['"reduction"'] * len(axes))
    return f"""
    func.func @main(%x: {tensor(sizes)}) -> {tensor(outputs)} {{
      %padding = arith.constant {literal(padding)}
      %padded = tensor.pad %x low{[p[0] for p in pads]} high{[p[1] for p in pads]} {{
      ^bb0({", ".join(f"%{name}: index" for name in o)}):
        tensor.yield %padding : {dtype}
      }} : {tensor(sizes)} to {tensor(padded)}
      %window = tensor.empty() : {tensor(taps)}
      %start = arith.constant dense<{literal(start).split()[0]}> : {tensor(outputs)}
      %y = linalg.generic {{indexing_maps = [{", ".join(maps)}], iterator_types = [{kinds}]}}
          ins(%padded, %window : {tensor(padded)}, {tensor(taps)})
          outs(%start : {tensor(outputs)}) {{
      ^bb0(%a: {dtype}, %unused: {dtype}, %total: {dtype}):
        %new = arith.{OPS.get(combiner + dtype, OPS[combiner])} %total, %a : {dtype}
        linalg.yield %new : {dtype}
      }} -> {tensor(outputs)}
      return %y : {tensor(outputs)}
    }}"""


def reference(x, axes, combiner, padding, start):
    _, taps, strides, dilations, pads = zip(*axes, strict=True)
    x = np.pad(x.astype(np.float64), pads, constant_values=padding)
    spans = [(t - 1) * d + 1 for t, d in zip(taps, dilations, strict=True)]
    windows = np.lib.stride_tricks.sliding_window_view(x, spans)
    windows = windows[tuple(slice(None, None, step) for step in strides + dilations)]
    return COMBINERS[combiner](windows, tuple(range(x.ndim, 2 * x.ndim)), initial=start)


def check_a_draw(seed, run, plain):
    """With `plain`, the padding is the one that a kernel absorbs."""
    random = Random(seed)
    dtype = list(TYPES)[seed % 4]
    combiner = random.choice(["max", "min"] if dtype == "i8" else ["sum", "sum", "max", "min"])
    pooled = random.sample([True, False, random.random() < 0.5, False], random.randint(3, 4))
    axes = [draw_axis(random, x) for x in [*pooled[:-1], pooled[-1] or not any(pooled)]]
    limit = 128 if dtype == "i8" else math.inf
    identity = {"sum": 0, "max": -limit, "min": limit - 1}[combiner]
    padding, start = (random.choice((identity, identity, 1)) for _ in range(2))
    padding = identity if plain else padding
    (x,) = arrays(TYPES[dtype], [axis[0] for axis in axes])
    if dtype != "i8" and x.size > 100:
        x.flat[random.randrange(x.size)] = np.nan
        x.flat[random.randrange(x.size)] = -np.inf

    def choose(problem, target):
        assert problem.combiner
        return random.choice(families.ranked(problem, target))

    with mock.patch.object(families, "choose_tile", mock.Mock(side_effect=choose)) as chooser:
        (actual,) = run(module(axes, dtype, combiner, padding, start), x)
    assert chooser.called
    support.assert_close(actual, reference(x, axes, combiner, padding, start))


@pytest.mark.parametrize("seed", support.seeds(24))
def test_any_pooling_is_right(seed):
    check_a_draw(seed, lambda source, x: support.call(support.build(source), x), plain=False)


@pytest.mark.parametrize("seed", range(100, 108))
def test_any_pooling_is_right_as_ptx(seed):
    check_a_draw(seed, Interpreter("sm_90").run, plain=True)
