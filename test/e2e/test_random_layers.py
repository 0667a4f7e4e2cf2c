"""Layers of every direction, rank, type and layout, against PyTorch in float64."""

from unittest import mock

import pytest
from hypothesis import Phase, given, seed, settings
from hypothesis import strategies as st

import support
from convgemm_passes.model import families
from strategies import layers

SHARDS = 16
EXAMPLES = -(-support.DRAWS // SHARDS) + 1  # The first is trivial.
# A GPU also gets layers with several tiles for each workgroup.
LAYERS = layers(4e8, largest=72) if support.ON_GPU else layers(3e7)


@pytest.mark.parametrize("shard", range(SHARDS))
def test_any_layer_is_right_under_any_schedule(shard):
    @seed(shard)
    @settings(max_examples=EXAMPLES, phases=[Phase.generate])
    @given(LAYERS, st.one_of(st.just(0), st.integers(0, 200)))
    def check(layer, place):
        def choose(problem, target, best=families.choose_tile):
            if place == 0:
                return best(problem, target)
            schedules = families.ranked(problem, target)
            return families.undecided(schedules[place % len(schedules)])

        with mock.patch.object(families, "choose_tile", choose):
            support.check_layer(layer)

    check()
