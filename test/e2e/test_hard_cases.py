"""Shapes on which other libraries have gone wrong, and the promises about results."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

import support
from layer import Layer, read_table
from linalg_module import linalg_module

CASES = {
    layer.name: layer
    for layer, row in read_table(Path(__file__).parents[1] / "hard-cases.tsv")
    if not row["fault"].startswith("huge:")
}
SAME = Layer(2, 16, 24, 1, (9, 10), (3, 3), (1, 1), (1, 1), ((1, 1), (1, 1)))


@pytest.mark.parametrize("name", CASES)
def test_hard_case(name):
    support.check_layer(CASES[name])


@pytest.mark.parametrize("channels", [3, 17, 255])
@pytest.mark.parametrize("layout", ["nhwc", "nchw"])
def test_odd_channel_counts(channels, layout):
    support.check_layer(replace(SAME, c=channels, k=channels, layout=layout, stride=(2, 1)))


@pytest.mark.parametrize(
    ("size", "taps", "stride", "pad", "groups"),
    [(1, 3, 3, (1, 2), 1), (2, 1, 2, (1, 1), 8), (2, 2, 2, (0, 2), 1), (1, 1, 2, (1, 1), 1)],
)
def test_a_gradient_no_longer_than_its_stride(size, taps, stride, pad, groups):
    axes = ((x, x) for x in (size, taps, stride, 1, pad))
    support.check_layer(Layer(4, 8, 8, groups, *axes, direction="dgrad", layout="nchw"))


@pytest.mark.parametrize("groups", [1, 3])
def test_a_filter_of_two_elements(groups):
    """Its offset is a single bit."""
    axis = ((x,) for x in (9, 2, 2, 1, (0, 1)))
    support.check_layer(Layer(1, groups, groups, groups, *axis, direction="dgrad", dtype="f32"))


def test_split_sums_give_the_same_bits_each_time():
    layer = CASES["case08"]
    vmfb = support.build(linalg_module(layer))
    assert b"convgemm_sum" in vmfb
    inputs = [
        support.stored(layer, *x) for x in zip(layer.roles, layer.random_inputs(), strict=False)
    ]
    first, *others = (support.call(vmfb, *inputs)[0] for _ in range(4))
    assert all(first.tobytes() == other.tobytes() for other in others)


@pytest.mark.parametrize("direction", ["fwd", "dgrad", "wgrad"])
@pytest.mark.parametrize(
    "changes", [{}, {"c": 3}, {"c": 24, "groups": 2}, {"k": 16, "groups": 16}], ids=str
)
def test_a_nan_reaches_only_the_outputs_that_depend_on_it(direction, changes):
    """The reference is where the gradient of each output is not zero."""
    layer = replace(
        SAME, direction=direction, stride=(2, 2), size=(10, 11), pad=((0, 0), (1, 0)), **changes
    )
    first, second = layer.random_inputs()
    poisoned = torch.zeros(first.shape, dtype=torch.float64)
    poisoned[0, 0, 0, 0] = poisoned[-1, -1, -1, -1] = poisoned[1, 1, -2, -2] = 1
    reached = layer.evaluate(poisoned, torch.ones(second.shape, dtype=torch.float64)) > 0
    expected = layer.evaluate(first.double(), second.double()).masked_fill(reached, np.nan)
    inputs = first.masked_fill(poisoned > 0, np.nan), second
    arrays = [support.stored(layer, *x) for x in zip(layer.roles, inputs, strict=False)]
    (actual,) = support.run(linalg_module(layer), *arrays)
    assert reached.any()
    assert not reached.all()
    support.assert_close(actual, support.stored(layer, layer.roles[2], expected))


@pytest.mark.parametrize("dtype", ["f16", "f32"])
def test_an_infinite_weight_over_padding_gives_nan(dtype):
    layer = replace(SAME, dtype=dtype, layout="nchw")
    x, w = layer.random_inputs()
    w[0, 0, 0, 0] = np.inf
    (actual,) = support.run(linalg_module(layer), x.numpy(), w.numpy())
    assert np.isnan(actual[:, 0, 0]).all()
    assert np.isnan(actual[:, 0, :, 0]).all()
    assert np.isinf(actual[:, 0, 1:, 1:]).all()
    assert np.isfinite(actual[:, 1:]).all()


@pytest.mark.parametrize("direction", ["fwd", "dgrad", "wgrad"])
def test_one_module_serves_every_batch(direction):
    layer = replace(SAME, direction=direction, stride=(2, 2), dynamic_batch=True)
    if support.DRIVER == "cuda":  # Large enough for a kernel with several schedules.
        layer = replace(layer, c=128, k=256, size=(28, 28))
    vmfb = support.build(linalg_module(layer))
    for batch in (1, 3, 7, 20, 150):
        sized = replace(layer, n=batch)
        inputs = sized.random_inputs()
        (actual,) = support.call(
            vmfb, *(support.stored(layer, *x) for x in zip(layer.roles, inputs, strict=False))
        )
        expected = sized.evaluate(*(x.double() for x in inputs))
        support.assert_close(actual, support.stored(layer, layer.roles[2], expected))
