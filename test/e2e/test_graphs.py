"""Convolutions among other operations: fusion, layouts, and what must keep its meaning."""

import itertools
import re

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from iree.turbine import aot
from torch import nn

import support
from frontends.cases import Case, arrays, bf16, f16, f32
from frontends.from_torch import export
from layer import Layer
from linalg_module import linalg_module


def conv(x, w, *bias, **arguments):
    return F.conv2d(x, w, *bias, **{"padding": 1, **arguments})


def dispatches(source):
    """The names of all the kernels that the module launches."""
    return re.findall(r"flow\.dispatch @\S+::@([\w$]+)", support.compile_to("flow", source))


EPILOGUES = {
    "bias_relu": lambda y, b, r: F.relu(y + b[:, None, None]),
    "residual": lambda y, b, r: F.relu(y + r),
    "batch_norm": lambda y, b, r: F.batch_norm(y, b, b * b + 1, -b, b),
    "silu": lambda y, b, r: F.silu(y),
    "gelu": lambda y, b, r: F.gelu(y * b[:, None, None]),
    "hardswish": lambda y, b, r: F.hardswish(y - r),
    "masked": lambda y, b, r: torch.where(r > 0, y, -y),
}


@pytest.mark.parametrize(
    ("name", "dtype"),
    [*((name, f32) for name in EPILOGUES), *zip(EPILOGUES, itertools.cycle([f16, bf16]))],
)
def test_an_epilogue_runs_in_the_kernel(name, dtype):
    inputs = arrays(dtype, (2, 3, 7, 9), (8, 3, 3, 3), (8,), (2, 8, 7, 9))
    case = export(lambda x, w, b, r: EPILOGUES[name](conv(x, w), b, r), *inputs)
    case.check()
    if dtype is f32 and name != "batch_norm":  # Its statistics have several users.
        (only,) = dispatches(case.source)
        assert re.fullmatch(r"convgemm_conv_0_[a-z]+_1x\d+x\d+x27", only)


GRAPHS = {
    "two_users": lambda x, w: ((y := conv(x, w)).relu(), y.tanh(), y),
    "pad_with_a_second_user": lambda x, w: (F.conv2d(p := F.pad(x, (1, 2, 0, 1)), w), p),
    "pad_with_another_value": lambda x, w: F.conv2d(F.pad(x, (1, 1, 2, 0), value=0.5), w),
    "pad_of_channels": lambda x, w: conv(F.pad(x[:, :5], (0, 0, 0, 0, 1, 2)), w),
    "pad_of_a_crop": lambda x, w: conv(x[:, :, 1:-2, 2:], w),
    "strided_crop": lambda x, w: F.conv2d(x[:, :, 1::2, ::3], w),
    "flipped_image": lambda x, w: conv(x.flip(2), w.flip(1, 3)),
    "swapped_axes": lambda x, w: conv(x.transpose(2, 3), w.transpose(0, 1)).permute(0, 3, 1, 2),
    "broadcast_result": lambda x, w: conv(x[:1], w) + x,
    "its_own_transpose": lambda x, w: (y := conv(x[..., :8], w)) + y.transpose(2, 3),
    "two_branches": lambda x, w: (conv(x, w) + conv(x, w * 2, dilation=2, padding=2)).relu(),
    "flattened": lambda x, w: conv(x, w).flatten(1).tanh(),
    "pooling": lambda x, w: conv(F.avg_pool2d(F.max_pool2d(conv(x, w), 3, 1, 1), 2), w).mean(
        (2, 3)
    ),
    "uneven_pooling": lambda x, w: F.adaptive_avg_pool2d(conv(x, w), 3).flatten(1).tanh(),
    "argmax": lambda x, w: conv(x, w).max(1)[1].float(),
    "concatenated": lambda x, w: conv(torch.cat([conv(x, w)[:, 2:7], x[:, :3]], 1), w),
    "upsampled": lambda x, w: conv(F.interpolate(conv(x, w), scale_factor=2), w),
    "softmax": lambda x, w: conv(conv(x, w).softmax(1), w),
    "slice_at_an_odd_byte": lambda x, w: conv(
        x.flip(1).flatten()[3:515].reshape(1, 8, 8, 8).permute(0, 3, 1, 2), w
    ),
    "result_at_an_odd_byte": lambda x, w: torch.cat(
        [x.flatten()[:3], conv(x, w).permute(0, 2, 3, 1).flatten()]
    ),
}


@pytest.mark.parametrize("name", GRAPHS)
def test_the_graph_keeps_its_meaning(name):
    x, w = arrays(f32, (2, 8, 8, 10), (8, 8, 3, 3))
    export(GRAPHS[name], x, w / 8).check()


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(
            nn.Conv2d(3, 16, 7, 2, 3, bias=False),
            nn.BatchNorm2d(16),
            nn.ReLU(),
            nn.MaxPool2d(3, 2, 1),
        )
        self.body = nn.Sequential(
            nn.Conv2d(16, 8, 3, 2, 1),
            nn.BatchNorm2d(8),
            nn.ReLU(),
            nn.Conv2d(8, 24, 1),
            nn.BatchNorm2d(24),
        )
        self.shortcut = nn.Conv2d(16, 24, 1, 2)
        self.constant = nn.Conv2d(2, 24, 3)
        self.register_buffer("pattern", torch.randn(1, 2, 6, 6))

    def forward(self, x):
        x = self.stem(x)
        return (self.body(x) + self.shortcut(x) + self.constant(self.pattern)).relu()


def test_a_network_of_constants_stays_channels_last():
    torch.manual_seed(0)
    model, x = Block().eval().requires_grad_(False), torch.randn(2, 3, 32, 32)
    for norm in (m for m in model.modules() if isinstance(m, nn.BatchNorm2d)):
        for tensor in (norm.weight, norm.bias, norm.running_mean):
            tensor.normal_()
        norm.running_var.uniform_(0.5, 2)
    source = str(aot.export(model, x).mlir_module)
    Case(source, [x.numpy()], [model.double()(x.double()).numpy()]).check()
    # The first convolution, of constants, runs at load. Pooling is the only other work.
    names = dispatches(source)
    ours = [i for i, name in enumerate(names) if name.startswith("convgemm_conv")]
    assert [names[i].partition("_with_")[2] for i in ours] == ["", "", "", "shortcut"]
    assert not [x for x in names[ours[1] : ours[-1]] if "transpose" in x or "elementwise" in x]


def test_the_initial_value_is_added_in_f32():
    source = """
    func.func @main(%x: tensor<1x6x7x40xf16>, %w: tensor<3x3x40x5xf16>, %y: tensor<1x2x2x5xf16>)
        -> tensor<1x2x2x5xf16> {
      %0 = linalg.conv_2d_nhwc_hwcf {strides = dense<3> : vector<2xi64>}
          ins(%x, %w : tensor<1x6x7x40xf16>, tensor<3x3x40x5xf16>)
          outs(%y : tensor<1x2x2x5xf16>) -> tensor<1x2x2x5xf16>
      return %0 : tensor<1x2x2x5xf16>
    }"""
    x, w, y = arrays(f16, (1, 6, 7, 40), (3, 3, 40, 5), (1, 2, 2, 5))
    patches = x[:, :, :6].astype(np.float64).reshape(1, 2, 3, 2, 3, 40)
    Case(
        source, [x, w, y], [y + np.einsum("nhywxc,yxck->nhwk", patches, w.astype(np.float64))]
    ).check()


def test_an_edited_schedule_is_right():
    layer = Layer(1, 40, 12, 1, (5, 6), (3, 3), (1, 1), (1, 1), ((1, 1), (1, 1)), dtype="f32")
    text = support.run_passes(linalg_module(layer), "raise", "to-implicit-gemm", "tile")
    own = 'boxes = [[1, 1], [4], [1, 1, 4]], family = "fma", tile = [16, 32, 16], workers = [8, 8]'
    text = re.sub(r"schedule = \{.*?\}", f"schedule = {{{own}}}", text)
    decided = support.run_passes(text, "promote-shared", "pad-shared")
    for stages, pad in ((1, 0), (3, 16)):
        text = re.sub(r"stages = \d+", f"stages = {stages}", decided)
        text = re.sub(
            r"padding = \[.*?\]", f"padding = [{{pad = {pad}}}, {{pad = {pad}, period = 3}}]", text
        )
        support.check_layer(layer, support.run_passes(text, "emit-kernels"))


def test_convolutions_in_a_loop_and_one_that_is_only_a_destination():
    source = """
    !x = tensor<1x8x5x6xf32>
    func.func @main(%x: !x, %w: tensor<8x8x1x1xf32>) -> !x {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c3 = arith.constant 3 : index
      %zeros = arith.constant dense<0.0> : !x
      %y = scf.for %i = %c0 to %c3 step %c1 iter_args(%z = %x) -> !x {
        %dead = linalg.conv_2d_nchw_fchw ins(%x, %w : !x, tensor<8x8x1x1xf32>)
            outs(%zeros : !x) -> !x
        %0 = linalg.conv_2d_nchw_fchw ins(%z, %w : !x, tensor<8x8x1x1xf32>) outs(%x : !x) -> !x
        %1 = linalg.map { math.tanh } ins(%0 : !x) outs(%dead : !x)
        scf.yield %1 : !x
      }
      return %y : !x
    }"""
    x, w = arrays(f32, (1, 8, 5, 6), (8, 8, 1, 1))
    expected = x.astype(np.float64)
    for _ in range(3):
        expected = np.tanh(x + np.einsum("nchw,kc->nkhw", expected, w[..., 0, 0] / 4))
    Case(source, [x, w / 4], [expected]).check()
