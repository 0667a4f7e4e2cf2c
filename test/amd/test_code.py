"""AMD's machine code for the schedules that the cost model picks. Nothing is run."""

from unittest import mock

import pytest

import amd_code
from thin_layers import square

DENSE = square(32, 128, 256, 1, (28, 28), 3)
DEPTHWISE = square(32, 96, 96, 96, (56, 56), 3)
FAMILIES = ("gfx90a", "gfx942", "gfx1100", "gfx1201")


@pytest.mark.parametrize("target", FAMILIES)
def test_a_dense_layer_has_a_clean_main_loop(target):
    code = amd_code.assembly(DENSE, target)
    loop = amd_code.main_loop(code)
    assert amd_code.MATRIX.search(loop)
    assert "buffer_load" in loop
    assert "buffer_store" not in loop
    assert "global_store" not in loop
    with mock.patch.object(amd_code, "assembly", return_value=code):
        assert amd_code.faults(DENSE, target, is_dense=True) == []


@pytest.mark.parametrize("target", FAMILIES)
def test_a_thin_layer_neither_spills_nor_exceeds_the_shared_memory(target):
    assert amd_code.faults(DEPTHWISE, target, is_dense=False) == []
