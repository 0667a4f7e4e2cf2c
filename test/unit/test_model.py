"""The model's arithmetic, against definitions written out directly."""

import itertools
import math
from collections import Counter

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from convgemm_passes.model import families, layouts
from convgemm_passes.model.activations import cheapened
from convgemm_passes.model.contraction import volume
from convgemm_passes.model.conv import FORWARD, Conv, Operand, Window
from convgemm_passes.model.implicit_gemm import Problem, choose_gemm, contract
from convgemm_passes.model.matrix import AMPERE, COOPERATIVE, Matrix
from convgemm_passes.model.places import Place
from convgemm_passes.model.program import Program, Step
from convgemm_passes.model.schedule import Plan
from convgemm_passes.model.shared import (
    OFFSETS,
    PADDINGS,
    Padding,
    SharedTile,
    Traffic,
    best_padding,
    wavefronts,
)
from convgemm_passes.model.size import evaluate
from convgemm_passes.model.target import Target

TARGETS = [
    Target(),
    Target("llvmpipe", shared_bytes=32768, threads=1024, subgroup=8),
    Target("gfx942", "rocm", shared_bytes=65536, threads=1024, subgroup=64),
    Target("sm_90a", "cuda", shared_bytes=232448, threads=1024),
    Target("sm_86", "cuda", shared_bytes=101376, threads=1024, matrices=AMPERE),
    Target(
        "sm_86",
        shared_bytes=49152,
        threads=1024,
        matrices=(Matrix(COOPERATIVE, (16, 16, 16), "f16"),),
    ),
    Target("valhall4", shared_bytes=32768, threads=512, subgroup=16),
]
PATCHES = Window(12, 4, 3, stride=4)
TRANSPOSED_PATCHES = Window(3, 4, 12, pad=3, spacing=4, flipped=True)


def problem(conv, dtype="f16", image="n{}gc", filter_="gk{}c", result="n{}gk"):
    windows = "".join(map(str, range(len(conv.windows))))
    total = "i32" if dtype == "i8" else "f32"
    image, filter_, result = (tuple(x.format(windows)) for x in (image, filter_, result))
    operands = Operand(dtype, image), Operand(dtype, filter_), Operand(total, result)
    return Problem(conv, *operands, (), Program((total,)))


def windows(largest):
    small, sizes = st.integers(1, 4), st.integers(1, largest)
    return st.builds(
        Window, sizes, small, sizes, small, small, st.integers(-2, 5), small, st.booleans()
    )


def terms_of(contraction):
    """Every (output, image element, weight) whose product the contraction adds."""

    def points(dims, at):
        extents = (evaluate(dim.extent, lambda x: x.table[at[x.dim]]) for dim in dims)
        for values in itertools.product(*map(range, extents)):
            yield at | {dim.name: value for dim, value in zip(dims, values, strict=True)}

    def offset(access, at):
        place = [
            evaluate(axis.offset, lambda x: x.table[at[x.dim]])
            + sum(at[d] * s for d, s in axis.terms)
            for axis in access.axes
        ]
        outside = [
            axis for axis, x in zip(access.axes, place, strict=True) if not 0 <= x < axis.extent
        ]
        assert all(axis.checked for axis in outside)
        return None if outside else int(np.dot(place, access.strides))

    outputs = list(points(contraction.batch + contraction.m + contraction.n, {}))
    written = [x for at in outputs if (x := offset(contraction.out, at)) is not None]
    assert sorted(written) == list(range(contraction.out.elements))
    accesses = (contraction.out, contraction.a, contraction.b)
    found = (
        tuple(offset(x, at) for x in accesses) for p in outputs for at in points(contraction.k, p)
    )
    return Counter(term for term in found if None not in term)


@settings(max_examples=300)
@given(windows(9), st.integers(1, 2))
@example(PATCHES, 2)
@example(TRANSPOSED_PATCHES, 2)
def test_stride_phases_add_each_product_once_and_write_each_output_once(window, channels):
    conv = Conv(FORWARD, 1, 1, channels, 2, (window,))
    expected = Counter()
    for o, t, c, k in itertools.product(*map(range, (window.outputs, window.taps, channels, 2))):
        i, between = divmod(o * window.stride + t * window.dilation - window.pad, window.spacing)
        if not between and 0 <= i < window.size:
            tap = window.taps - 1 - t if window.flipped else t
            expected[o * 2 + k, i * channels + c, (k * window.taps + tap) * channels + c] += 1
    assert terms_of(contract(problem(conv), choose_gemm(problem(conv), True))) == expected


@pytest.mark.parametrize(
    "window",
    [PATCHES, TRANSPOSED_PATCHES, Window(12, 3, 4, dilation=4)],
    ids=["fwd", "dgrad", "wgrad"],
)
def test_a_patch_embedding_is_one_plain_gemm(window):
    whole = problem(Conv(FORWARD, 2, 1, 3, 8, (window, window)))
    contraction = contract(whole, choose_gemm(whole, True))
    axes = [axis for access in contraction.accesses for axis in access.axes]
    assert volume(contraction.batch) == 1
    assert all(len(axis.terms) == 1 and not axis.checked for axis in axes)


@settings(max_examples=150)
@given(
    st.builds(
        Conv,
        st.just(FORWARD),
        st.integers(1, 200),
        st.sampled_from((1, 1, 2, 32)),
        st.integers(1, 300) | st.sampled_from((8, 64, 1024)),
        st.integers(1, 300) | st.sampled_from((8, 64, 1024)),
        st.lists(windows(70), min_size=1, max_size=3).map(tuple),
    ),
    st.sampled_from(("f16", "f32", "i8")),
    st.sampled_from(("n{}gc", "ngc{}", "c{}gn")),
    st.sampled_from(("gk{}c", "{}cgk", "gkc{}")),
    st.sampled_from(("n{}gk", "ngk{}")),
    st.sampled_from(TARGETS),
)
def test_every_convolution_has_a_legal_schedule(conv, dtype, image, filter_, result, target):
    whole = problem(conv, dtype, image, filter_, result)
    contraction = contract(whole, choose_gemm(whole, True))
    ranked = families.ranked(contraction, target)
    for schedule in (ranked[0], ranked[len(ranked) // 2], ranked[-1]):
        plan = Plan(contraction, schedule, target)
        padding = families.FAMILIES[schedule.family].pad(plan)
        families.check(
            Plan(contraction, type(schedule)(**{**vars(schedule), "padding": padding}), target)
        )


def test_the_bank_model_counts_a_column_walk():
    column = Traffic([(lane, 0) for lane in range(32)], 16)
    assert wavefronts(SharedTile(32, 128), column, 32) == 32
    assert wavefronts(SharedTile(32, 128, Padding(16)), column, 32) == 4
    assert wavefronts(SharedTile(32, 128, Padding(swizzle=128)), column, 32) == 4
    assert wavefronts(SharedTile(32, 128), Traffic([(0, 0)] * 32, 4), 32) == 1


def test_a_transposing_write_gets_padding_after_every_fourth_line():
    writes = Traffic([(4 * lane, 0) for lane in range(32)], 16)
    padding = best_padding(SharedTile(128, 64), PADDINGS, [writes], 32)
    assert padding == Padding(16, 4)
    assert wavefronts(SharedTile(128, 64, padding), writes, 32) == 4


def test_an_offset_moves_each_chunk_by_its_quotient():
    tile = SharedTile(32, 64, Padding(offset=8))
    assert [tile.offset(*divmod(16 * x, 64)) // 16 for x in range(128)] == [
        x + x // 8 for x in range(128)
    ]
    column = Traffic([(lane, 0) for lane in range(32)], 16)
    assert wavefronts(SharedTile(32, 64), column, 32) == 16
    assert wavefronts(tile, column, 32) == 4


@pytest.mark.parametrize(
    "padding", [*PADDINGS, *OFFSETS, *(Padding(swizzle=n) for n in (16, 32, 64, 128))]
)
def test_no_two_bytes_of_a_tile_share_a_place(padding):
    tile = SharedTile(24, 256, padding)
    places = {tile.offset(line, byte) for line in range(24) for byte in range(256)}
    assert len(places) == 24 * 256
    assert max(places) < tile.bytes


def test_a_reshape_shares_out_letters_or_is_refused():
    def extent(letters):
        return math.prod({"g": 4, "c": 6, "n": 1}[x] for x in letters)

    assert layouts.divided(("gc",), [[0, 1]], [4, 6], extent) == ("g", "c")
    assert layouts.divided(("gc",), [[0, 1, 2]], [None, 1, 6], extent) == ("g", "", "c")
    assert layouts.divided(("gc",), [[0, 1]], [6, 4], extent) is None


@pytest.mark.parametrize("predicate", [2, 3, 4, 5, 9, 10, 11, 12])
@pytest.mark.parametrize("tested", [(0, 1), (1, 0)])
@pytest.mark.parametrize("chosen", [(0, 1), (1, 0)])
def test_a_clamp_keeps_its_meaning_after_the_rounding(predicate, tested, chosen):
    steps = (
        Step("arith.constant", (), "f32", "value = 6.000000e+00 : f32"),
        Step("arith.cmpf", tested, "i1", f"predicate = {predicate} : i64"),
        Step("arith.select", (2, *chosen), "f32"),
        Step("arith.truncf", (3,), "f16"),
    )
    clamp = cheapened(Program(("f32",), steps, 4), True).steps[-1].op
    functions = {"maximum": np.maximum, "minimum": np.minimum, "maxnum": np.fmax, "minnum": np.fmin}
    values = np.array([[5, 6, 7, np.nan], [6] * 4])
    x, y = values[list(tested)]
    holds = [x > y, x >= y, x < y, x <= y][(predicate - 2) % 7] | (
        np.isnan(x + y) & (predicate > 8)
    )
    expected = np.where(holds, *values[list(chosen)])
    np.testing.assert_array_equal(functions[clamp[6:-1]](*values), expected)


@given(st.integers(1, 300), st.integers(2, 600), st.data())
def test_a_line_is_found_through_any_resizes_positions(size, outputs, data):
    step, divisor = data.draw(st.integers(-size, size)), data.draw(st.integers(1, outputs))
    offset = data.draw(st.integers(-divisor, size * divisor))
    positions = np.array(
        [min(max((i * step + offset) // divisor, 0), size - 1) for i in range(outputs)]
    )
    assert (Place.fitted("0", size, positions).positions(outputs) == positions).all()


def test_no_line_is_found_through_a_reflection():
    assert Place.fitted("0", 4, np.array([1, 0, 1, 2, 3, 2])) is None
