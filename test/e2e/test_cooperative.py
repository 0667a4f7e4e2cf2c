"""Cooperative matrices. Tiles are small, because software Vulkan compiles large ones slowly."""

import struct
from dataclasses import replace

import pytest

import epilogues
import forcing
import support
from thin_layers import DIRECTIONS, square

pytestmark = pytest.mark.skipif(
    support.TARGET == "llvmpipe" or support.DRIVER != "vulkan",
    reason="needs a Vulkan driver with cooperative matrices: run `make test-cooperative`",
)

LAYER = square(2, 24, 40, 1, (9, 11), 3, stride=2)
MULTIPLY_ADD = struct.pack("<HH", 4459, 6)  # OpCooperativeMatrixMulAddKHR, and its length
TILE = forcing.tiled((32, 32, 16), (2, 2))


def run(source, *arrays):
    vmfb = support.build(source)
    assert MULTIPLY_ADD in vmfb
    return support.call(vmfb, *arrays)


@pytest.mark.parametrize("direction", DIRECTIONS)
def test_every_direction_is_right(direction):
    """Between them, they load each factor both as it lies and transposed."""
    with forcing.target(workgroups=3), forcing.schedule("matrix", pick=TILE):
        support.check_layer(replace(LAYER, direction=direction), run=run)


def test_an_epilogue_after_odd_channel_counts():
    with forcing.schedule("matrix", pick=TILE):
        epilogues.check(replace(LAYER, c=17, k=35, layout="nchw"), run=run)
