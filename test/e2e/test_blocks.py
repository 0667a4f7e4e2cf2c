"""Small versions of the blocks that networks are made of: their values, and their dispatches."""

import re
from collections import Counter
from unittest import mock

import iree.runtime as rt
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from iree.turbine import aot
from torch import nn

import support
from convgemm import runtime
from convgemm_passes.runner import Pass
from frontends.cases import arrays, bf16, f16, f32
from frontends.from_torch import export
from ptx.host import Interpreter

FUSING = ("fuse", "raise-pooling", "raise-normalisation", "raise-reductions", "join-results")
FUSING += ("fuse-layers", "raise-elementwise", "fuse-readers")


def conv(x, w, **arguments):
    return F.conv2d(x, w, padding=w.shape[-1] // 2, **arguments)


def stem(x, w, b):
    return conv(F.max_pool2d(conv(x, w).relu(), 3, 2, 1), w)


def head(x, w, b):
    return F.linear(F.adaptive_avg_pool2d(conv(x, w), 1).flatten(1), w[:11, :, 0, 0], b[:11])


def convnext(x, w, b):
    y = conv(x, w[:, :1], groups=len(w)).permute(0, 2, 3, 1)
    y = F.gelu(F.linear(F.layer_norm(y, b.shape, b, b), w[:, :, 0, 0], b))
    return conv(x + F.linear(y, w[:, :, 1, 1]).permute(0, 3, 1, 2), w)


def squeeze_and_excite(x, w, b):
    y = F.silu(conv(x, w))
    return conv(y * conv(y.mean((2, 3), keepdim=True), w[..., :1, :1]).sigmoid(), w)


def unet(x, w, b):
    skip = conv(x, w).relu()
    up = F.conv_transpose2d(F.max_pool2d(skip, 2), w[..., :2, :2], b, stride=2)
    return conv(torch.cat([skip, up], 1), torch.cat([w, -w], 1))


def inception(x, w, b):
    y = conv(x, w)
    branches = [
        conv(y, w[:8], stride=2),
        F.max_pool2d(y, 3, 2, 1),
        y[:, :4, ::2, ::2],
        conv(y, w[:, :4], stride=2, groups=4).relu(),
    ]
    return F.avg_pool2d(torch.cat(branches, 1), 2)


def densenet(x, w, b):
    features = [conv(x, w)]
    for i in range(4):
        y = torch.cat(features, 1).relu()
        features.append(conv(y, torch.cat([w[:4]] * 2, 1)[:, : 16 + 4 * i]))
    return conv(torch.cat(features, 1), torch.cat([w, -w], 1))


def softmax_by_hand(x, w, b):
    y = conv(x, w)
    e = (y - y.amax(1, keepdim=True)).exp()
    return conv(e / e.sum(1, keepdim=True), w)


def rms_norm(x, w, b):
    y = conv(x, w)
    return head(conv(y * ((y * y).mean(1, keepdim=True) + 0.5).rsqrt(), w) + y, w, b)


def group_norm(x, w, b):
    return conv(F.silu(F.group_norm(conv(x, w) + 30, 4, b, -b)), w)


# The kernels that each must come to, and how many dispatches IREE may add between them.
BLOCKS = {
    stem: ({"conv": 2, "pool": 1}, 0),
    head: ({"conv": 2, "pool": 1}, 0),
    convnext: ({"conv": 4, "rows": 1}, 0),
    squeeze_and_excite: ({"conv": 3, "pool": 1, "map": 1}, 0),
    unet: ({"conv": 3}, 0),
    inception: ({"conv": 3, "pool": 2, "map": 1}, 0),
    densenet: ({"conv": 6, "map": 4}, 0),
    softmax_by_hand: ({"conv": 2, "rows": 1}, 0),
    rms_norm: ({"conv": 4, "rows": 1, "pool": 1}, 0),
    group_norm: ({"conv": 2, "pool": 2, "map": 1}, 4),
}


def inputs(dtype=f32, batch=2):
    x, w, b = arrays(f32, (batch, 16, 8, 12), (16, 16, 3, 3), (16,))
    return [each.astype(dtype) for each in (x, w / 12, b)]


def unfused():
    def run(step, module, options, run=Pass.run):
        return step.name.removeprefix("convgemm-") in FUSING or run(step, module, options)

    return mock.patch.object(Pass, "run", run)


def kernels_and_others(source):
    """Counts our kernels, and IREE's dispatches and copies that read their results, on Hopper."""
    ours, others, tainted = Counter(), 0, set()
    text = support.compile_to("flow", source, "sm_90").split("util.func public")[1]
    for name, rest in re.findall(r"^ *(%\w+)(?::\d+)? = (.*)", text, re.M):
        kind = re.match(r"flow\.dispatch @convgemm_([a-z]+)", rest)
        if kind or tainted & set(re.findall(r"%\w+", rest)):
            tainted.add(name)
            others += bool(not kind and re.match(r"flow\.(dispatch|tensor\.(clone|update))", rest))
            ours += Counter([kind[1]] if kind and kind[1] != "sum" else [])
    return ours, others


@pytest.mark.parametrize("block", BLOCKS, ids=lambda block: block.__name__)
def test_a_block_is_right_fused_and_unfused(block):
    case = export(block, *inputs())
    case.check()
    with unfused():
        case.check()
    ours, others = kernels_and_others(case.source)
    assert ours == BLOCKS[block][0]
    assert others <= BLOCKS[block][1]


@pytest.mark.parametrize(
    "block", [convnext, unet, densenet, head, group_norm], ids=lambda block: block.__name__
)
def test_a_block_takes_any_batch(block):
    case = export(block, *inputs(batch=3), dynamic={0: [0]})
    case.check()
    assert kernels_and_others(case.source)[0] == BLOCKS[block][0]


@pytest.mark.parametrize(
    ("dtype", "channels", "rows"), [(f16, 96, 70), (bf16, 257, 5), (f32, 3, 300), (f16, 4000, 2)]
)
def test_a_layer_norm_rounds_once(dtype, channels, rows):
    """The linear layer only picks columns, so it adds no error of its own."""
    x, scale, shift = arrays(dtype, (rows, 8), (channels,), (channels,))
    w = np.eye(8, dtype=dtype)[np.arange(channels) % 7]

    def function(x, w, scale, shift):
        return F.layer_norm(F.linear(x, w), scale.shape, scale, shift)

    case = export(function, (x + 9).astype(dtype), w, scale, shift)
    case.check()
    assert kernels_and_others(case.source) == ({"conv": 1, "rows": 1}, 0)
    if channels == 96:
        support.assert_close(*Interpreter().run(case.source, *case.inputs), *case.expected)


@pytest.mark.parametrize(
    "mean",
    [
        lambda x: F.adaptive_avg_pool2d(x, 1),
        lambda x: F.adaptive_avg_pool2d(x, (2, 1)),
        lambda x: x.mean((2, 3)),
    ],
    ids=["global", "halves", "mean"],
)
def test_the_mean_of_more_pixels_than_f16_can_count(mean):
    (x,) = arrays(f32, (1, 3, 512, 260))
    export(mean, (x + 2).astype(f16)).check(kernel="pool")


@pytest.mark.parametrize(
    ("dtype", "shape", "pool", "counts", "dynamic"),
    [
        (f32, (2, 8, 8, 10), F.adaptive_avg_pool2d, (3, 3), []),
        (f16, (1, 3, 500, 13), F.adaptive_avg_pool2d, (3, 6), []),
        (f32, (2, 4, 5), F.adaptive_avg_pool1d, 7, []),
        (bf16, (2, 3, 5, 6, 7), F.adaptive_avg_pool3d, (2, 3, 4), []),
        (f32, (2, 4, 11, 9), F.adaptive_avg_pool2d, (4, 3), [0, 2, 3]),
    ],
)
def test_windows_of_several_sizes(dtype, shape, pool, counts, dynamic):
    (x,) = arrays(f32, shape)
    x.flat[-1] = np.inf
    case = export(lambda x: pool(x, counts), (x + 2).astype(dtype), dynamic={0: dynamic})
    support.assert_close(*support.run(case.source, *case.inputs, strict=False), *case.expected)


def test_the_mean_of_an_image_of_any_size():
    (x,) = arrays(f16, (2, 8, 70, 9))
    export(lambda x: F.adaptive_avg_pool2d(x, 1), x, dynamic={0: [0, 2, 3]}).check(kernel="pool")


@pytest.mark.parametrize(
    ("dtype", "shape", "kernel", "norm"),
    [
        (f16, (1, 4, 300, 250), "pool", lambda x, b: F.group_norm(x, 2, b, b)),
        (bf16, (3, 6, 5), "rows", lambda x, b: F.instance_norm(x) * b[:, None]),
        (f32, (2, 8, 3, 4, 5), "pool", lambda x, b: F.instance_norm(x, bias=b, eps=0.5)),
    ],
)
def test_statistics_of_pixels_far_from_zero(dtype, shape, kernel, norm):
    x, b = arrays(f32, shape, shape[1:2])
    export(norm, (x + 20).astype(dtype), b.astype(dtype)).check(kernel=kernel)


def test_weights_in_an_archive_are_prepared_once(tmp_path):
    torch.manual_seed(0)
    body = nn.Conv2d(3, 16, 3), nn.BatchNorm2d(16), nn.ReLU(), nn.Conv2d(16, 8, 3)
    model = nn.Sequential(*body, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8, 5))
    model, x = model.eval().requires_grad_(False), torch.randn(2, 3, 8, 8)
    model[1].running_mean.normal_()
    model[1].running_var.uniform_(0.5, 2)
    aot.externalize_module_parameters(model)
    source, archive = str(aot.export(model, x).mlir_module), tmp_path / "weights.irpa"
    aot.save_module_parameters(archive, model)
    flow = support.compile_to("flow", source).split("util.func public")[1]
    assert [x for x in re.findall(r"::@([\w$]+)", flow) if "convgemm" not in x] == []

    index, config = rt.ParameterIndex(), runtime.config(support.DRIVER)
    index.load(str(archive))
    weights = rt.create_io_parameters_module(config.vm_instance, index.create_provider("model"))
    compiled = rt.VmModule.copy_buffer(config.vm_instance, support.build(source))
    main = rt.load_vm_modules(weights, compiled, config=config)[1].main
    actual = runtime.to_host(main(runtime.to_device(x.numpy(), support.DRIVER)))
    support.assert_close(actual, model.double()(x.double()).numpy())


PRODUCTS = {
    "matrices": (torch.matmul, (37, 24), (24, 19)),
    "transposed": (lambda a, b: a.T @ b.T, (24, 37), (40, 24)),
    "matrix_vector": (torch.mv, (37, 24), (24,)),
    "vector_matrix": (torch.matmul, (24,), (24, 19)),
    "batched": (torch.matmul, (2, 3, 17, 24), (2, 3, 24, 16)),
    "shared_on_the_right": (torch.matmul, (2, 3, 17, 24), (24, 16)),
    "shared_on_the_left": (torch.matmul, (17, 24), (2, 3, 24, 16)),
    "shared_in_part": (torch.matmul, (2, 3, 17, 24), (2, 1, 24, 16)),
    "flattened": (lambda a, b: (a.flatten(1) @ b).tanh(), (5, 2, 3, 4), (24, 16)),
    "padded_rows": (lambda a, b: F.pad(a, (0, 0, 1, 2)) @ b, (2, 5, 24), (24, 16)),
}


@pytest.mark.parametrize("name", PRODUCTS)
def test_a_matrix_product_is_a_convolution(name):
    function, *shapes = PRODUCTS[name]
    export(function, *arrays(f32, *shapes)).check()  # It fails unless a kernel is ours.
