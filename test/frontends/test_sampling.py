"""Grid sampling, with many points outside the image or halfway between pixels."""

import pytest
import torch.nn.functional as F

import convgemm
import support
from frontends.cases import arrays, f16, f32
from frontends.from_onnx import Graph
from frontends.from_torch import export


@pytest.mark.parametrize(
    ("mode", "padding", "corners", "dtype"),
    [
        ("bilinear", "zeros", False, f16),
        ("bilinear", "zeros", True, f32),
        ("bilinear", "border", False, f32),
        ("nearest", "zeros", False, f32),
        ("nearest", "border", True, f16),
    ],
)
def test_a_grid_is_sampled(mode, padding, corners, dtype):
    x, grid = arrays(dtype, (2, 3, 6, 5), (2, 4, 7, 2))
    grid, dynamic = (grid * 8).round() / 8, {0: [2, 3]} if corners else None
    case = export(lambda *xs: F.grid_sample(*xs, mode, padding, corners), x, grid, dynamic=dynamic)

    graph, options = Graph(), {"padding_mode": padding, "align_corners": int(corners)}
    y = graph.node(
        "GridSample", *map(graph.input, (x, grid)), mode=mode.removeprefix("bi"), **options
    )
    graph.output(y, *case.expected)
    for each in (case, graph.case()):
        each.check(kernel=None)
        assert support.build(each.source, "sm_90")


@pytest.mark.parametrize("options", [("bicubic", "zeros"), ("bilinear", "reflection")])
def test_what_would_be_wrong_is_refused(options):
    inputs = arrays(f32, (2, 3, 6, 5), (2, 4, 7, 2))
    case = export(lambda *xs: F.grid_sample(*xs, *options, False), *inputs)
    with pytest.raises(
        convgemm.Error, match=f"sampling with {options[1]} padding is not supported"
    ):
        convgemm.compile(case.source, target=support.TARGET)
