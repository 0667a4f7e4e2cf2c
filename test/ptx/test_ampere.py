"""The kernels of cp.async, ldmatrix and mma.sync, against PyTorch in float64.

The interpreter runs their PTX for sm_80, unless the test device is a CUDA GPU.
"""

from dataclasses import replace
from random import Random

import numpy as np
import pytest

import epilogues
import forcing
import support
import thin_layers
from ptx.host import Interpreter
from thin_layers import DIRECTIONS, NAMED

needs_mma_sync = pytest.mark.skipif(
    support.TARGET.startswith("sm_90"), reason="dense layers use wgmma here: test with sm_80"
)


def run(source, *arrays):
    if support.DRIVER == "cuda":
        return support.run(source, *arrays)
    interpreter = Interpreter()
    results = interpreter.run(source, *arrays)
    # A packed kernel that meets a NaN of its own making is still right, but only by its slow path.
    if all(np.isfinite(x).all() for x in arrays):
        assert not any(machine.has_compared_nan for machine in interpreter.machines)
    return results


@pytest.mark.parametrize("seed", support.seeds(12))
def test_a_packed_kernel_is_right(seed):
    thin_layers.check_a_draw(seed, "packed", "shared", ("f16", "bf16"), run)


@pytest.mark.parametrize("seed", support.seeds(4))
@pytest.mark.parametrize("copies", ["shared", "direct"])
def test_a_window_kernel_is_right(copies, seed):
    thin_layers.check_a_draw(seed, "window", copies, ("f32", "f16", "i8", "bf16"), run)


@pytest.mark.parametrize(
    ("name", "direction"),
    [
        *(("depthwise", direction) for direction in DIRECTIONS),
        ("grouped", "dgrad"),
        ("stem", "fwd"),
        ("head", "wgrad"),
    ],
)
def test_packed_zeros_do_not_spread_an_infinity(name, direction):
    with forcing.schedule("packed", pick=forcing.any_with_few_workgroups(Random(name))):
        thin_layers.check_non_finite(replace(NAMED[name], direction=direction), run)


@pytest.mark.parametrize("spoilt", [False, True])
def test_a_packed_kernel_runs_its_epilogue_on_either_path(spoilt):
    layer = NAMED["depthwise"]
    with forcing.schedule("packed"):
        epilogues.check(layer, thin_layers.spoilt_inputs(layer) if spoilt else None, run)


@needs_mma_sync
@pytest.mark.parametrize("seed", support.seeds(8))
def test_a_dense_kernel_is_right(seed):
    """Three workgroups share all the tiles."""

    def channels(random):
        groups = random.choice((1, 1, 1, 2))
        sizes = (40, 48, 64, 72) if groups > 1 else (16, 24, 32, 33, 40, 64, 70)
        return groups, random.choice(sizes), random.choice(sizes)

    random, dtype = Random(seed), ("f16", "i8", "bf16", "f32")[seed % 4]
    layer = thin_layers.draw(random, channels, DIRECTIONS[seed % 3], dtype, 2e7)
    with forcing.target(workgroups=3), forcing.schedule("matrix", pick=random.choice):
        support.check_layer(layer, run=run)


@needs_mma_sync
def test_a_dense_kernel_with_a_deep_ring_runs_its_epilogue():
    layer = thin_layers.square(2, 32, 40, 1, (9, 11), 3)
    with (
        forcing.target(workgroups=3),
        forcing.schedule("matrix", pick=forcing.tiled((64, 32, 32), (2, 2))),
        forcing.promotion(stages=4),
    ):
        epilogues.check(layer, thin_layers.spoilt_inputs(layer), run)


@pytest.mark.skipif(support.DRIVER == "cuda", reason="only the interpreter takes any target")
def test_a_fused_maximum_keeps_a_nan_on_hopper():
    layer = NAMED["depthwise"]
    with forcing.schedule("window"):
        actual = epilogues.check(layer, thin_layers.spoilt_inputs(layer), Interpreter("sm_90").run)
    assert np.isnan(actual).any()
