"""Counts the bank conflicts of the addresses that a thin kernel really uses."""

from collections import defaultdict
from unittest import mock

import pytest

import support
from convgemm_passes.kernels.thin import factors
from convgemm_passes.model import families
from convgemm_passes.model.families.thin.dealing import Deal
from convgemm_passes.model.schedule import Schedule
from ptx.host import Interpreter
from ptx.memory import SharedMemory
from thin_layers import square


def share_of_conflicts(layer, schedule):
    """A phase takes a turn for each word in its busiest bank."""
    turns = []

    def places(memory, threads, starts, size, places=SharedMemory._places):
        phases = defaultdict(lambda: defaultdict(set))
        for thread, start in zip(threads.tolist(), starts.tolist(), strict=True):
            for word in range(start // 4, -(-(start + size) // 4)):
                phases[thread * max(size, 4) // 128][word % 32].add(word)
        turns.extend(max(map(len, banks.values())) for banks in phases.values())
        return places(memory, threads, starts, size)

    with (
        mock.patch.object(families, "choose_tile", return_value=schedule),
        mock.patch.object(SharedMemory, "_places", places),
    ):
        support.check_layer(layer, run=Interpreter("sm_90").run)
    return 1 - len(turns) / sum(turns)


@pytest.mark.parametrize(
    ("layer", "tile", "workers"),
    [
        (square(2, 16, 32, 1, (12, 30), 3), (1, 12, 2, 8, 3, 3, 16), (1, 1, 15, 4, 1, 1, 1)),
        (
            square(2, 32, 16, 1, (32, 32), 3, stride=2),
            (1, 8, 1, 8, 3, 3, 8),
            (1, 1, 16, 2, 1, 1, 4),
        ),
    ],
    ids=["a copy into padded pairs of pixels", "a drain of sums in f32"],
)
def test_lanes_are_dealt_places_in_different_banks(layer, tile, workers):
    schedule = Schedule("packed", tile, (), workers, copies=("shared", "shared"), stages=1)
    assert share_of_conflicts(layer, schedule) < 0.02
    with mock.patch.object(factors, "best_deal", return_value=Deal()):
        assert share_of_conflicts(layer, schedule) > 0.1
