"""What only a GPU can run. Set CONVGEMM_TEST_TARGET=sm_90 or sm_80; PyTorch needs CUDA too."""

from dataclasses import replace
from pathlib import Path
from unittest import mock

import pytest

import forcing
import support
from convgemm_passes.model import families
from convgemm_passes.model.schedule import Schedule
from cuda_timing import Compiled
from layer import Layer, error_ratio, read_table
from linalg_module import linalg_module

pytestmark = pytest.mark.skipif(support.DRIVER != "cuda", reason="needs a CUDA GPU")

HUGE = {
    layer.name: layer
    for layer, row in read_table(Path(__file__).parents[1] / "hard-cases.tsv")
    if row["fault"].startswith("huge:")
}


@pytest.mark.parametrize("name", HUGE)
def test_huge_case(name):
    """The reference is computed in pieces, each far from any limit."""
    layer = HUGE[name]
    x, w = layer.random_inputs(device="cuda")
    actual = Compiled(layer, support.build(linalg_module(layer)), [x, w]).result()
    (low, _), stride, reach = layer.pad[0], layer.stride[0], layer.filter[0]
    rows = layer.outputs[0] if layer.n > 1 else -(-layer.outputs[0] // 32)
    for n in range(0, layer.n, 4096):
        for top in range(0, layer.outputs[0], rows):
            piece = actual[n : n + 4096, :, top : top + rows]
            start = top * stride - low
            end = start + (piece.shape[2] - 1) * stride + reach
            pad = (max(-start, 0), max(end - layer.size[0], 0))
            band = x[n : n + 4096, :, max(start, 0) : end].double()
            expected = replace(layer, pad=(pad, *layer.pad[1:])).evaluate(band, w.double())
            assert error_ratio(piece, expected, layer.dtype) <= 1


@pytest.mark.skipif(support.TARGET != "sm_90", reason="needs wgmma")
@pytest.mark.parametrize(
    ("tile", "sharing"), [((256, 16, 64), 2), ((128, 32, 64), 1), ((256, 48, 64), 2)]
)
def test_a_warp_stays_together_where_columns_end_inside_its_strip(tile, sharing):
    layer = Layer(16, 144, 56, 1, (56, 56), (1, 1), (1, 1), (1, 1), ((0, 0), (0, 0)))
    schedule = Schedule("wgmma", tile, ((tile[0],), (tile[1],), (64,)), (sharing, 1), 3 - sharing)
    with mock.patch.object(families, "choose_tile", return_value=schedule):
        support.check_layer(layer)


@pytest.mark.skipif(support.TARGET != "sm_90", reason="needs wgmma")
@pytest.mark.parametrize("direction", ["fwd", "dgrad", "wgrad"])
@pytest.mark.parametrize(
    "layer",
    [
        Layer(4, 64, 64, 1, (24, 40), (3, 3), (1, 1), (1, 1), ((1, 1), (1, 1))),
        Layer(32, 32, 32, 1, (32, 64), (2, 4), (1, 1), (1, 2), ((1, 0), (2, 4)), dtype="bf16"),
        Layer(8, 128, 128, 2, (2048,), (6,), (1,), (1,), ((2, 3),), dynamic_batch=True),
    ],
)
def test_a_halo_serves_a_row_of_taps(layer, direction):
    def pick(found):
        return next(x for x in found if "halo" in x.copies)

    with forcing.schedule("wgmma", pick=pick):
        support.check_layer(replace(layer, direction=direction))


def among(wanted, place):
    """Picks a wanted schedule: the first at a `place` of 0, the last at 1."""

    def pick(found):
        chosen = [x for x in found if wanted(x)]
        return chosen[round(place * (len(chosen) - 1))]

    return pick


def square(n, c, k, size, taps, **others):
    pad = ((taps // 2,) * 2,) * 2
    return Layer(n, c, k, 1, (size,) * 2, (taps,) * 2, (1, 1), (1, 1), pad, **others)


@pytest.mark.skipif(support.TARGET != "sm_90", reason="needs wgmma")
@pytest.mark.parametrize("place", [0, 1 / 3, 2 / 3, 1])
@pytest.mark.parametrize(
    "layer",
    [
        square(1, 128, 136, 13, 3),
        square(2, 640, 75, 9, 1, dtype="bf16"),
        square(3, 256, 320, 20, 3, direction="dgrad"),
        square(4, 64, 64, 20, 1, direction="wgrad", dynamic_batch=True),
        square(1, 256, 96, 7, 3, dtype="i8", requantised=True),
    ],
)
def test_a_cluster_adds_its_splits(layer, place):
    with forcing.schedule("wgmma", pick=among(lambda x: x.clustered, place)):
        support.check_layer(layer)


@pytest.mark.skipif(support.TARGET != "sm_90", reason="needs wgmma")
@pytest.mark.parametrize("direction", ["fwd", "dgrad", "wgrad"])
@pytest.mark.parametrize(
    "layer",
    [
        square(8, 256, 255, 13, 1),
        square(8, 75, 130, 10, 3, dtype="bf16"),
        square(4, 85, 85, 14, 1, dynamic_batch=True),
        square(16, 101, 77, 9, 1, dtype="i8"),
        square(8, 64, 64, 11, 1, layout="nchw"),
    ],
)
def test_lines_that_start_anywhere(layer, direction):
    with forcing.schedule("wgmma"):
        support.check_layer(replace(layer, direction=direction))


@pytest.mark.skipif(support.TARGET != "sm_90", reason="needs wgmma")
@pytest.mark.parametrize("place", [0, 1 / 3, 2 / 3, 1])
@pytest.mark.parametrize(
    "layer",
    [
        square(32, 128, 136, 29, 3),
        square(2, 640, 75, 13, 1, dtype="bf16"),
        square(8, 64, 64, 40, 3, direction="dgrad"),
        square(8, 96, 192, 20, 3, direction="wgrad"),
        square(16, 256, 96, 14, 3, dtype="i8", requantised=True),
    ],
)
def test_three_warpgroups_share_a_tile(layer, place):
    with forcing.schedule("wgmma", pick=among(lambda x: x.workers[0] == 3, place)):
        support.check_layer(layer)
