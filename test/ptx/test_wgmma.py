"""The kernels of TMA and wgmma, against PyTorch in float64.

The interpreter runs their PTX, unless the test device is an sm_90 GPU.
"""

from dataclasses import replace
from random import Random
from unittest import mock

import numpy as np
import pytest
import torch.nn.functional as F

import forcing
import support
from convgemm_passes.model import families, target
from convgemm_passes.model.families.wgmma import geometry
from convgemm_passes.model.schedule import Schedule
from frontends.cases import arrays, bf16, f16
from frontends.from_torch import export
from layer import Layer
from ptx.host import Interpreter


def run(source, *inputs):
    return (support if support.TARGET == "sm_90" else Interpreter("sm_90")).run(source, *inputs)


def unclustered(random):
    return lambda found: random.choice([x for x in found if not x.clustered])


@pytest.fixture(autouse=True)
def _two_units():
    """Each workgroup then takes several tiles. The new name keeps the model's caches apart."""
    small = replace(target.chip_of("sm_90a"), units=2)
    with (
        mock.patch.object(target, "chip_of", return_value=small),
        forcing.target(arch="sm_90_small"),
    ):
        yield


@pytest.mark.parametrize("seed", support.seeds(9))
def test_any_schedule_is_right(seed):
    r = Random(seed)
    taps, stride = r.choice(((1, 1), (3, 1), (3, 1), (3, 2)))
    axes = ((x, x) for x in (r.randint(8, 16), taps, stride, 1, (taps // 2,) * 2))
    layer = Layer(2, *r.choices((40, 64, 64, 75, 128), k=2), 1, *axes)
    direction, dtype = ("fwd", "dgrad", "wgrad")[seed % 3], r.choice(("f16", "f16", "bf16", "i8"))
    with forcing.schedule("wgmma", pick=unclustered(r)):
        support.check_layer(replace(layer, direction=direction, dtype=dtype), run=run)


@pytest.mark.parametrize(
    ("dtype", "rows", "channels", "filters", "tile", "sharing", "dynamic"),
    [
        (f16, 601, 72, 256, (64, 256), 1, False),
        (bf16, 700, 64, 200, (128, 112), 1, False),
        (f16, 1500, 40, 24, (256, 32), 2, True),
        (f16, 611, 400, 136, (192, 80), 3, False),
    ],
)
def test_a_residual_waits_in_shared_memory(dtype, rows, channels, filters, tile, sharing, dynamic):
    """Each team takes several tiles. A second residual comes straight from memory."""
    inputs = arrays(dtype, (rows, channels), (filters, channels), (2, rows, filters))
    x, w, (first, second) = inputs
    axes = {i: [0] for i in (0, 2, 3)} if dynamic else {}
    case = export(lambda x, w, y, z: F.linear(x, w) + y - z, x, w, first, second, dynamic=axes)
    boxes, teams = ((tile[0],), (tile[1],), (64,)), 1 + (sharing == 1)
    schedule = Schedule("wgmma", (*tile, 64), boxes, (sharing, 1), teams)
    with (
        mock.patch.object(families, "choose_tile", return_value=schedule),
        forcing.watching() as plans,
    ):
        (actual,) = run(case.source, *case.inputs)
    support.assert_close(actual, *case.expected)
    assert geometry.held_residual_bytes(*plans)


@pytest.mark.parametrize("seed", support.seeds(3))
def test_a_result_takes_its_residuals_place(seed):
    r = Random(seed)
    c, k, side, taps = (r.choice(x) for x in ((40, 64), (64, 72, 200), (9, 14, 16), (1, 3)))

    def block(x, u, v, w):
        y = F.conv2d(x.permute(0, 3, 1, 2), u.permute(0, 3, 1, 2))
        z = F.conv2d(y, v.permute(0, 3, 1, 2)).clamp(-2, 2)
        z = F.conv2d(z, w.permute(0, 3, 1, 2), padding=taps // 2)
        return (y + z).relu().permute(0, 2, 3, 1)

    shapes = (3, side, side, c), (k, 1, 1, c), (c, 1, 1, k), (k, taps, taps, c)
    numbers = np.random.default_rng(seed)
    case = export(block, *(numbers.integers(-1, 2, x).astype(f16) for x in shapes))
    with (
        forcing.schedule("wgmma", pick=unclustered(r)),
        forcing.fusion(False),
        forcing.watching() as plans,
    ):
        (actual,) = run(case.source, *case.inputs)
    np.testing.assert_array_equal(actual, *case.expected)
    assert any(x.problem.overwrites is not None or x.leaves_parts for x in plans)
