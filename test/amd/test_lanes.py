"""The tiling and the lane layouts of MFMA and WMMA, run on the test device."""

import functools
import itertools
from dataclasses import replace
from unittest import mock

import pytest
from iree.compiler import compile_str, ir

import forcing
import support
from amd import spelled_out
from convgemm_passes.backends import EMITTERS
from convgemm_passes.graph.targets import read_target
from convgemm_passes.model.families.matrix.geometry import unit
from convgemm_passes.model.types import BYTES
from thin_layers import square

ARCHITECTURES = ("gfx908", "gfx90a", "gfx942", "gfx950", "gfx1100", "gfx1201")
# One of each layout.
INSTRUCTIONS = [
    ("gfx908", "bf16"),
    ("gfx90a", "f16"),
    ("gfx90a", "i8"),
    ("gfx942", "f32"),
    ("gfx942", "i8"),
    ("gfx950", "f16"),
    ("gfx950", "i8"),
    ("gfx1100", "f16"),
    ("gfx1100", "i8"),
    ("gfx1201", "f16"),
    ("gfx1201", "i8"),
]
LAYER = square(4, 16, 40, 1, (5, 6), 3)


@functools.cache
def described(arch):
    flags = ["--compile-to=preprocessing", *support.target_flags(arch)]
    with ir.Context():
        module = ir.Module.parse(compile_str("module {}", extra_args=flags))
        return read_target(module.operation)


def test_every_layout_in_use_is_listed():
    def layouts(pairs):
        matrices = (described(arch).matrix_for([dtype]) for arch, dtype in pairs)
        return {(x.shape, x.layouts, BYTES[x.dtype]) for x in matrices if x}

    in_use = layouts(itertools.product(ARCHITECTURES, ("f32", "f16", "bf16", "i8")))
    assert layouts(INSTRUCTIONS) == in_use
    assert len(INSTRUCTIONS) == len(in_use)


@pytest.mark.skipif(support.DRIVER != "vulkan", reason="it is written for Vulkan")
@pytest.mark.parametrize(
    ("arch", "dtype", "direction"),
    [
        *((*x, "fwd") for x in INSTRUCTIONS),
        *((*x, "wgrad") for x in (("gfx90a", "f16"), ("gfx942", "f32"), ("gfx1100", "i8"))),
    ],
)
def test_lanes_hold_what_the_instruction_expects(arch, dtype, direction):
    """Each of four waves has two fragments of one factor. Backward-weight transposes both."""
    sides = (32, 64) if direction == "fwd" else (64, 32)
    matrix = described(arch).matrix_for([dtype])
    with (
        forcing.target(arch=arch, matrices=(matrix,), subgroup=described(arch).subgroup),
        forcing.schedule("matrix", pick=forcing.tiled((*sides, unit(matrix)[2]), (2, 2))),
        mock.patch.dict(EMITTERS, matrix=spelled_out.emit),
    ):
        support.check_layer(replace(LAYER, direction=direction, dtype=dtype))
