"""Thin layers in multiply-adds, which every back end has, against PyTorch in float64."""

from dataclasses import replace
from random import Random

import pytest

import epilogues
import forcing
import support
import thin_layers
from thin_layers import DIRECTIONS, NAMED, square

COPIES = ("direct", "shared")


def window(copies, seed):
    return forcing.schedule("window", copies, forcing.any_with_few_workgroups(Random(seed)))


@pytest.mark.parametrize("seed", support.seeds(8))
@pytest.mark.parametrize("copies", COPIES)
def test_a_window_kernel_is_right(copies, seed):
    """The two ways to copy meet different kinds of layer in each direction."""
    seed = 2 * seed + COPIES.index(copies)
    thin_layers.check_a_draw(
        seed, "window", copies, ("f32", "f16", "i8", "bf16", "f32", "f16", "i8")
    )


@pytest.mark.parametrize(
    "layer",
    [
        square(1, 4, 4, 4, (33, 35), 31, dtype="f32", name="31x31"),
        square(1, 8, 16, 8, (5, 7, 9), 3, dilation=2, layout="nchw", name="3-D, dilated, doubled"),
    ],
    ids=lambda layer: layer.name,
)
def test_a_depthwise_layer_is_right_as_the_cost_model_schedules_it(layer):
    support.check_layer(layer)


@pytest.mark.parametrize("direction", DIRECTIONS)
@pytest.mark.parametrize(("copies", "name"), [("direct", "depthwise"), ("shared", "grouped")])
def test_an_infinity_reaches_only_the_outputs_that_depend_on_it(copies, name, direction):
    with window(copies, direction):
        thin_layers.check_non_finite(replace(NAMED[name], direction=direction, dtype="f32"))


@pytest.mark.parametrize(
    ("copies", "name", "layout"), [("direct", "depthwise", "nhwc"), ("shared", "stem", "nchw")]
)
def test_a_residual_is_added_in_the_kernel(copies, name, layout):
    with window(copies, name):
        epilogues.check(replace(NAMED[name], layout=layout))


@pytest.mark.parametrize(
    ("direction", "layout"),
    [("fwd", "nchw"), ("dgrad", "nhwc"), ("dgrad", "nchw"), ("wgrad", "nhwc")],
)
def test_a_patch_embedding_is_right(direction, layout):
    """Its backward-data is a transposed convolution whose filter is its stride."""
    patches = square(2, 3, 40, 1, (12, 20), 4, stride=4, direction=direction, layout=layout)
    support.check_layer(replace(patches, pad=((0, 0), (0, 0))))
