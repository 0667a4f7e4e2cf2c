"""The portable family's other ways to its operands: straight from memory, and by an offset."""

from dataclasses import replace
from unittest import mock

import pytest

import forcing
import support
from convgemm_passes.model import families
from convgemm_passes.model.shared import Padding
from thin_layers import square

pytestmark = pytest.mark.skipif(support.DRIVER != "vulkan", reason="these are for Vulkan")

# The tile divides none of M, N and K.
POINTWISE = square(3, 44, 36, 1, (5, 7), 1, dtype="f32")
TILE = forcing.tiled((32, 32, 8), (8, 8))


@pytest.mark.parametrize(
    ("copies", "changes"),
    [
        (("direct", "direct"), {"dtype": "f16", "dynamic_batch": True}),
        (("direct", "direct"), {"dtype": "i8", "stride": (2, 2)}),
        (("direct", "gather"), {"direction": "dgrad"}),
        (("gather", "direct"), {}),
    ],
    ids=str,
)
def test_threads_read_their_own_operands(copies, changes):
    with (
        forcing.target(matrices=()),
        forcing.schedule("fma", pick=TILE),
        forcing.promotion(copies=copies),
    ):
        support.check_layer(replace(POINTWISE, **changes))


@pytest.mark.parametrize("direction", ["fwd", "wgrad"])
def test_tiles_padded_by_an_offset(direction):
    """One offset ends with a line, and the other inside one."""

    def pad(plan):
        return replace(plan.schedule, padding=(Padding(offset=8), Padding(offset=3)))

    with (
        forcing.target(matrices=()),
        forcing.schedule("fma", pick=TILE),
        forcing.promotion(copies=("gather", "gather")),
        mock.patch.object(families, "pad", pad),
    ):
        support.check_layer(replace(POINTWISE, direction=direction))
