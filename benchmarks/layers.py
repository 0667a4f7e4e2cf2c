"""Times a table of layers on an NVIDIA GPU: convgemm, cuDNN, stock IREE and the floor.

Every result is checked against PyTorch in float64. Needs a CUDA build of PyTorch.
"""

import argparse
import math
import multiprocessing
import statistics
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

import iree.compiler
import torch

from convgemm import runtime
from convgemm.devices import target_flags
from cuda_timing import Compiled, microseconds
from layer import TORCH_TYPES, Layer, error_ratio, read_table
from linalg_module import linalg_module

# Measured on an H100: a large matrix product in each type, and a device copy.
OPERATIONS_PER_MICROSECOND = {"f16": 772e6, "bf16": 772e6, "i8": 2 * 772e6, "f32": 67e6}
BYTES_PER_MICROSECOND = 3020e3
# So that no one row carries a set, a ratio to cuDNN counts at most this much.
CAPS = {"dense": 3.0, "thin": 8.0}
ROUNDS = 2

# Stock IREE's time is the better of these.
STOCK_FLAGS = ([], ["--iree-opt-level=O3", "--iree-global-opt-use-im2col-for-convs"])


@dataclass
class Row:
    layer: Layer
    family: str
    ours: float = math.nan
    error: float = math.nan
    cudnn: float = math.nan
    stock: float = math.nan  # if any of its modules compiles and is right


def build(layer: Layer, target: str, flags: list[str]) -> bytes | str:
    """The module, or the compiler's message. Loading it here fills the driver's cache of code."""
    flags = [*target_flags(target), *flags]
    try:
        vmfb: bytes = iree.compiler.compile_str(linalg_module(layer), extra_args=flags)
        runtime.load(vmfb, "cuda")
    except (iree.compiler.CompilerToolError, RuntimeError) as error:
        return str(error)
    return vmfb


def floor(layer: Layer) -> float:
    """The larger of the time for its arithmetic and for the bytes that it must touch."""
    elements = {role: math.prod(layer.torch_shape(role)) for role in "xwy"}
    if layer.direction != "dgrad":  # A filter narrower than its stride skips pixels.
        sides = zip(layer.filter, layer.stride, strict=True)
        elements["x"] *= math.prod(min(taps / stride, 1) for taps, stride in sides)
    types = (layer.dtype, layer.dtype, layer.result_type)
    size = sum(
        elements[r] * TORCH_TYPES[t].itemsize for r, t in zip(layer.roles, types, strict=True)
    )
    return max(
        layer.operations / OPERATIONS_PER_MICROSECOND[layer.dtype], size / BYTES_PER_MICROSECOND
    )


def cudnn_calls(layer: Layer, inputs: list[torch.Tensor]) -> list[Callable[[], torch.Tensor]]:
    """Channels-first and channels-last. It is spared any padding that it cannot do itself."""
    if layer.dtype == "i8":
        return []
    if len(layer.size) == 1:  # PyTorch has channels-last only from two dimensions on.
        ones = {x: (1, *getattr(layer, x)) for x in ("size", "filter", "stride", "dilation")}
        layer = replace(layer, **ones, pad=((0, 0), *layer.pad))
        inputs = [x.unsqueeze(2) for x in inputs]
    size = tuple(n + abs(low - high) for n, (low, high) in zip(layer.size, layer.pad, strict=True))
    if size != layer.size:
        layer = replace(layer, size=size, pad=tuple((min(pad),) * 2 for pad in layer.pad))
        inputs = layer.random_inputs(device="cuda")
    last = torch.channels_last if len(layer.size) == 2 else torch.channels_last_3d
    layouts = [inputs, [x.contiguous(memory_format=last) for x in inputs]]
    return [lambda tensors=tensors: layer.evaluate(*tensors) for tensors in layouts]


def measure(row: Row, ours: bytes, stock: list[bytes]) -> None:
    layer = row.layer
    inputs = layer.random_inputs(device="cuda")
    with torch.backends.cudnn.flags(enabled=True, benchmark=False):
        expected = layer.evaluate(*(x.double() for x in inputs))
    module, peers = Compiled(layer, ours, inputs), cudnn_calls(layer, inputs)
    row.error = error_ratio(module.result(), expected, layer.dtype)
    times, count = microseconds([module, *peers] * ROUNDS), 1 + len(peers)
    row.ours = min(times[::count])
    row.cudnn = min((t for i, t in enumerate(times) if i % count), default=math.nan)
    modules = [Compiled(layer, vmfb, inputs) for vmfb in stock]
    if right := [x for x in modules if error_ratio(x.result(), expected, layer.dtype) <= 1]:
        row.stock = min(microseconds(right, repeats=3))


def summarise(rows: list[Row]) -> None:
    def mean(ratios: list[float]) -> str:
        known = [ratio for ratio in ratios if not math.isnan(ratio)]
        return f"{statistics.geometric_mean(known):.2f}x ({len(known)} rows)" if known else "-"

    for key in dict.fromkeys((row.family, row.layer.direction) for row in rows):
        chosen = [row for row in rows if (row.family, row.layer.direction) == key]
        capped = [min(x.cudnn / x.ours, CAPS[x.family]) for x in chosen]
        print(
            f"{key[0]} {key[1]}: cuDNN {mean(capped)}, "
            f"stock IREE {mean([x.stock / x.ours for x in chosen])}, "
            f"over the floor {mean([x.ours / floor(x.layer) for x in chosen])}"
        )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", nargs="?", type=Path, default=Path(__file__).parent / "shapes.tsv")
    parser.add_argument("--match", default="", help="a pattern for the rows' names and families")
    parser.add_argument("--plain", action="store_true", help="only ungrouped 2-D rows")
    parser.add_argument(
        "--directions", nargs="+", default=["fwd"], choices=["fwd", "dgrad", "wgrad"]
    )
    parser.add_argument("--dtype", default="f16", choices=OPERATIONS_PER_MICROSECOND)
    parser.add_argument("--layout", default="nhwc", choices=["nhwc", "nchw"])
    parser.add_argument("--filter-layout", default="", choices=["fhwc", "hwcf", "fchw"])
    parser.add_argument("--dynamic-batch", action="store_true")
    parser.add_argument("--requantised", action="store_true", help="with i8: an i8 result, not i32")
    parser.add_argument(
        "--allow", nargs="+", default=[], choices=["tf32", "winograd"], help="less exact methods"
    )
    parser.add_argument("--target", default="sm_90", help="IREE's CUDA target")
    parser.add_argument("--stock", action=argparse.BooleanOptionalAction, default=True)
    arguments = parser.parse_args()

    settings = {
        x: getattr(arguments, x)
        for x in ("dtype", "layout", "filter_layout", "dynamic_batch", "requantised")
    }
    rows = [
        Row(replace(layer, direction=direction, **settings), columns.get("family", "dense"))
        for direction in arguments.directions
        for layer, columns in read_table(arguments.table, arguments.match)
        if not arguments.plain or (layer.groups, len(layer.size)) == (1, 2)
    ]
    allowed = [f"--convgemm-allow-{method}" for method in arguments.allow]
    builds = [(arguments.target, ["--iree-plugin=convgemm", "--convgemm-strict", *allowed])]
    builds += [("sm_80", flags) for flags in STOCK_FLAGS if arguments.stock]
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("fork")) as pool:
        modules = [[pool.submit(build, row.layer, *each) for each in builds] for row in rows]

    torch.backends.cudnn.benchmark, torch.backends.cudnn.allow_tf32 = True, False
    print(f"{torch.cuda.get_device_name()}, cuDNN {torch.backends.cudnn.version()}, times in µs")
    print(
        f"{'':36}{'ours':>9}{'cuDNN':>9}{'stock':>9}{'floor':>8}{'cuDNN/ours':>11}  error/allowed"
    )
    for row, futures in zip(rows, modules, strict=True):
        ours, *stock = (future.result() for future in futures)
        if isinstance(ours, str):
            sys.exit(ours)
        measure(row, ours, [vmfb for vmfb in stock if isinstance(vmfb, bytes)])
        print(
            f"{row.layer.name:30}{row.layer.direction:6}{row.ours:9.1f}{row.cudnn:9.1f}{row.stock:9.1f}"
            f"{floor(row.layer):8.1f}{row.cudnn / row.ours:11.2f}  "
            f"{row.error:.2g}{'' if row.error <= 1 or allowed else ' WRONG'}".replace("nan", "  -"),
            flush=True,
        )
    summarise(rows)
    return 0 if allowed or all(row.error <= 1 for row in rows) else 1


if __name__ == "__main__":
    sys.exit(main())
