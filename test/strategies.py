"""Draws layers of every kind."""

import math

from hypothesis import assume
from hypothesis import strategies as st

from layer import Layer

CHANNELS = (1, 2, 3, 4, 6, 8, 12, 16, 17, 24, 32, 48, 64, 72, 128, 255)


@st.composite
def layers(draw, most_operations, largest=12, dtypes=("f16", "bf16", "f32", "i8")):
    rank = draw(st.sampled_from((2, 1, 3, 2)))
    axes = [draw(_axis(largest if rank < 3 else largest // 2)) for _ in range(rank)]
    groups = draw(st.sampled_from((1, 1, 1, 2, 3, 8, 20)))
    per_group = st.sampled_from(CHANNELS if groups < 8 else (1, 1, 1, 2, 4, 8))
    dtype = draw(st.sampled_from(dtypes))
    layer = Layer(
        draw(st.sampled_from((2, 1, 3, 4, 5, 8, 16))),
        groups * draw(per_group),
        groups * draw(per_group),
        groups,
        *zip(*axes, strict=True),
        direction=draw(st.sampled_from(("fwd", "dgrad", "wgrad"))),
        dtype=dtype,
        layout=draw(st.sampled_from(("nhwc", "nchw"))),
        filter_layout=draw(st.sampled_from(("fhwc", "hwcf", "fchw"))),
        dynamic_batch=draw(st.integers(0, 3)) == 3,
        requantised=dtype == "i8" and draw(st.booleans()),
    )
    assume(layer.operations <= most_operations and math.prod(layer.torch_shape("x")) < 1 << 23)
    return layer


@st.composite
def _axis(draw, largest):
    taps = draw(st.sampled_from((3, 1, 2, 3, 1, 4, 5, 7)))
    stride, dilation = (draw(st.sampled_from((1, 1, 2, 1, 2, 3))) for _ in range(2))
    pad = draw(st.tuples(st.integers(-1, 4), st.integers(-1, 4)))
    least = max((taps - 1) * dilation + 1 - sum(pad), 1 - sum(min(p, 0) for p in pad))
    return least + draw(st.integers(0, largest)), taps, stride, dilation, pad
