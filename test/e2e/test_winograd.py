"""Winograd's method, which only `--convgemm-allow-winograd` admits."""

from dataclasses import replace
from unittest import mock

import numpy as np
import pytest

import support
from convgemm_passes.model import families, winograd
from layer import Layer, error_ratio
from linalg_module import linalg_module

FLAGS = ["--convgemm-allow-winograd"]
LAYER = Layer(2, 16, 24, 1, (9, 12), (3, 3), (1, 1), (1, 1), ((1, 1), (0, 2)), dtype="f32")


@pytest.mark.parametrize("side", [2, 4])
def test_the_matrices_give_a_correlation(side):
    to_image, to_filter, to_outputs = winograd.matrices(side)
    random = np.random.default_rng(side)
    x, w = random.standard_normal(side + 2), random.standard_normal(3)
    actual = to_outputs @ ((to_image @ x) * (to_filter @ w))
    np.testing.assert_allclose(actual, np.correlate(x, w), atol=1e-12)


@pytest.mark.parametrize(
    ("layer", "side", "allowed"),
    [
        (LAYER, 4, 1),
        (replace(LAYER, direction="dgrad", layout="nchw", dynamic_batch=True), 2, 1),
        # The transformed factors are rounded to f16 too.
        (replace(LAYER, dtype="f16", c=32, groups=2), 2, 3),
    ],
)
def test_a_layer_is_right_within_the_stated_error(layer, side, allowed):
    def choose(problem, target, best=families.choose_tile):
        found = families.FAMILIES["winograd"].candidates(problem, target)
        return next((x for x in found if x.tile[0] == side), None) or best(problem, target)

    with mock.patch.object(families, "choose_tile", choose):
        vmfb = support.build(linalg_module(layer), flags=FLAGS)
    assert b"convgemm_conv_3" in vmfb
    inputs = layer.random_inputs()
    arrays = (support.stored(layer, role, x) for role, x in zip(layer.roles, inputs, strict=False))
    expected = layer.evaluate(*(x.double() for x in inputs)).permute(layer.order(layer.roles[2]))
    actual = expected.new_tensor(support.call(vmfb, *arrays)[0])
    assert error_ratio(actual, expected, layer.dtype) <= allowed
