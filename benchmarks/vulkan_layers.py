"""Times a table of layers through Vulkan, beside stock IREE. Needs a CUDA build of PyTorch.

A time is the wall time that a call gains from each further repeat of its dispatches. Results are
checked against PyTorch in float64.
"""

import argparse
import math
import multiprocessing
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import iree.compiler
import iree.runtime as rt
import torch

from convgemm import runtime
from convgemm.devices import target_flags
from layer import Layer, error_ratio, read_table
from layers import STOCK_FLAGS
from linalg_module import linalg_module

REPEATS, CALLS = 21, 8
LONG = 0.05  # seconds, beside which the cost of a call is small
_FORK = multiprocessing.get_context("fork")


def build(layer: Layer, target: str, flags: list[str]) -> list[bytes]:
    """The module to check and the one to time, unless it does not compile."""
    flags = [*target_flags(target), *flags]
    counts = (f"--iree-hal-benchmark-dispatch-repeat-count={n}" for n in (1, REPEATS))
    try:
        source = linalg_module(layer)
        return [iree.compiler.compile_str(source, extra_args=[*flags, x]) for x in counts]
    except iree.compiler.CompilerToolError:
        return []


@lru_cache(maxsize=1)
def data(layer: Layer) -> tuple[list[rt.DeviceArray], torch.Tensor]:
    inputs = layer.random_inputs(device="cuda")
    expected = layer.evaluate(*(x.double() for x in inputs))
    stored = (x.permute(layer.order(r)) for r, x in zip(layer.roles, inputs, strict=False))
    arguments = [runtime.to_device(x.contiguous().cpu().numpy(), "vulkan") for x in stored]
    return arguments, expected.permute(layer.order(layer.roles[2]))


def measure(layer: Layer, modules: list[bytes]) -> float:
    """Microseconds, or NaN if the result is wrong."""
    arguments, expected = data(layer)
    once, repeated = (runtime.load(vmfb, "vulkan").main for vmfb in modules)
    actual = torch.from_numpy(runtime.to_host(once(*arguments))).cuda()
    if not error_ratio(actual, expected, layer.dtype) <= 1:
        return math.nan
    single = seconds(once, arguments)
    if single > LONG:
        return 1e6 * single
    return 1e6 * (seconds(repeated, arguments) - single) / (REPEATS - 1)


def seconds(function: Callable[..., object], arguments: list[rt.DeviceArray]) -> float:
    """The fastest call, of as many as a moment allows."""
    times: list[float] = []
    while len(times) < CALLS and sum(times) < 0.2:
        start = time.perf_counter()
        function(*arguments)
        times.append(time.perf_counter() - start)
    return min(times)


def measure_each(jobs: list[tuple[Layer, list[bytes]]]) -> Iterator[float]:
    """In a process of its own, which is replaced if a kernel loses the device."""
    worker = ProcessPoolExecutor(1, _FORK)
    for layer, modules in jobs:
        try:
            yield worker.submit(measure, layer, modules).result() if modules else math.nan
        except (BrokenProcessPool, RuntimeError, ValueError):
            worker.shutdown()
            worker = ProcessPoolExecutor(1, _FORK)
            yield math.nan
    worker.shutdown()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", nargs="?", type=Path, default=Path(__file__).parent / "shapes.tsv")
    parser.add_argument("--match", default="", help="a pattern for the rows' names and families")
    parser.add_argument("--direction", default="fwd", choices=["fwd", "dgrad", "wgrad"])
    parser.add_argument("--dtype", default="f16", choices=["f16", "f32"])
    parser.add_argument("--target", default="ampere", help="IREE's Vulkan target")
    parser.add_argument("--stock", action=argparse.BooleanOptionalAction, default=True)
    arguments = parser.parse_args()
    layers = [
        replace(layer, direction=arguments.direction, dtype=arguments.dtype)
        for layer, _ in read_table(arguments.table, arguments.match)
    ]
    builds = [["--iree-plugin=convgemm", "--convgemm-strict"], *STOCK_FLAGS * arguments.stock]
    with ProcessPoolExecutor(mp_context=_FORK) as pool:
        jobs = [(x, pool.submit(build, x, arguments.target, y)) for x in layers for y in builds]

    print(f"{'times in µs':30}{'ours':>9}{'stock':>10}")
    times, ratios, right = measure_each([(x, job.result()) for x, job in jobs]), [], True
    for layer in layers:
        ours, *others = (next(times) for _ in builds)
        stock = min((x for x in others if not math.isnan(x)), default=math.nan)
        right &= not math.isnan(ours)
        ratios += [] if math.isnan(stock / ours) else [stock / ours]
        print(f"{layer.name:30}{ours:9.1f}{stock:10.1f}".replace("nan", "  -"), flush=True)
    if ratios:
        print(f"{statistics.geometric_mean(ratios):.2f}x stock IREE, on {len(ratios)} rows")
    return 0 if right else 1


if __name__ == "__main__":
    sys.exit(main())
