"""Measures how compile time and memory grow with a model, and what `convgemm.load` adds to a call.

Each model is a chain of convolutions with a ReLU after each, and constant weights of its own.
"""

import argparse
import itertools
import multiprocessing
import os
import subprocess
import sys
import tempfile
import timeit
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from iree.compiler import ir

import convgemm
from convgemm import runtime

SHAPES = 5  # The layers of a chain take turns among so many, and so need as many kernels.


def chain(path: Path, channels: list[int], taps: int) -> None:
    """Writes bytecode, with a layer from each count of channels to the next."""

    def image(count: int) -> str:
        return f"tensor<1x16x16x{count}xf16>"

    lines, weights = [], []
    for i, (before, after) in enumerate(itertools.pairwise(channels)):
        filter_, side = f"tensor<{after}x{taps}x{taps}x{before}xf16>", 15 + taps
        padded, pad = f"tensor<1x{side}x{side}x{before}xf16>", [0, taps // 2, taps // 2, 0]
        weights.append((after, taps, taps, before))
        lines.append(f"""
            %w{i} = arith.constant dense<1.0> : {filter_}
            %z{i} = arith.constant dense<0.0> : {image(after)}
            %p{i} = tensor.pad %x{i} low{pad} high{pad} {{
              ^bb0(%n: index, %h: index, %v: index, %c: index): tensor.yield %zero : f16
            }} : {image(before)} to {padded}
            %s{i} = linalg.conv_2d_nhwc_fhwc ins(%p{i}, %w{i} : {padded}, {filter_})
                outs(%z{i} : {image(after)}) -> {image(after)}
            %x{i + 1} = arith.maximumf %s{i}, %z{i} : {image(after)}""")
    text = f"""func.func @main(%x0: {image(channels[0])}) -> {image(channels[-1])} {{
        %zero = arith.constant 0.0 : f16 {"".join(lines)}
        return %x{len(lines)} : {image(channels[-1])} }}"""
    random = np.random.default_rng(0)
    with ir.Context(), path.open("wb") as file:
        module = ir.Module.parse(text)
        body = module.body.operations[0].regions[0].blocks[0]
        layers = [op for op in body if op.operation.name.startswith("linalg.conv")]
        for i, (layer, shape) in enumerate(zip(layers, weights, strict=True)):
            values = (random.random(shape, np.float32) - 0.5).astype(np.float16)
            constant = layer.operands[1]
            value = ir.DenseResourceElementsAttr.get_from_buffer(values, f"w{i}", constant.type)
            constant.owner.attributes["value"] = value
        module.operation.write_bytecode(file)


def compile_cost(model: Path, target: str, *flags: str) -> tuple[float, float]:
    """The CPU seconds and the peak megabytes of `convgemm compile`, its compiler included."""
    command = ["-m", "convgemm", "compile", model, f"--target={target}", "--convgemm-strict"]
    with subprocess.Popen([sys.executable, *command, *flags, "-o", f"{model}.out"]) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{model.name} does not compile")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1000


def models(folder: Path, counts: list[int], megabytes: list[int]) -> Iterator[tuple[str, Path]]:
    """A child writes each: a process's peak memory would count what its parent has touched."""
    wanted = [
        (f"{n} convolutions", [16 * (1 + i % SHAPES) for i in range(n + 1)], 3) for n in counts
    ]
    wanted += [(f"{n} MB of weights", [2048] * (round(n / 8.389) + 1), 1) for n in megabytes]
    for name, channels, taps in wanted:
        path = folder / "model.mlirbc"
        writer = multiprocessing.Process(target=chain, args=(path, channels, taps))
        writer.start()
        writer.join()
        yield name, path


def print_overhead() -> None:
    """Of a call whose argument is on this machine's GPU, over the same call of iree.runtime."""
    source = """func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
        %y = arith.addf %x, %x : tensor<4xf32>
        return %y : tensor<4xf32> }"""
    vmfb = convgemm.compile(source)
    ours = convgemm.load(vmfb)
    x = ours.to_device(np.zeros(4, np.float32))
    calls = {
        "iree.runtime": partial(runtime.load(vmfb, ours.device.driver).main, x),
        "convgemm.load": partial(ours, x),
    }
    if ours.device.driver == "cuda":
        import torch

        calls["with PyTorch's tensors"] = partial(ours, torch.zeros(4, device="cuda"))
    rounds = [[timeit.timeit(call, number=50) / 50 for call in calls.values()] for _ in range(100)]
    print(f"µs a call on {ours.device.name}, and over iree.runtime's in the same round")
    for name, times in zip(calls, np.transpose(rounds) * 1e6, strict=True):
        more = np.median(times - np.transpose(rounds)[0] * 1e6)
        print(f"{name:24}{np.median(times):8.1f}{more:+8.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--target", default="sm_90")
    parser.add_argument("--convolutions", type=int, nargs="*", default=[50, 500, 5000])
    parser.add_argument("--megabytes", type=int, nargs="*", default=[100, 1000])
    arguments = parser.parse_args()

    print(f"{'':20}{'CPU seconds':>12}{'of them passes':>16}{'peak MB':>9}{'kernels':>9}")
    with tempfile.TemporaryDirectory() as folder:
        for name, model in models(Path(folder), arguments.convolutions, arguments.megabytes):
            seconds, peak = compile_cost(model, arguments.target)
            elided = [
                f"--mlir-elide-{x}-if-larger=64" for x in ("elementsattrs", "resource-strings")
            ]
            passes, _ = compile_cost(model, arguments.target, "--compile-to=preprocessing", *elided)
            kernels = Path(f"{model}.out").read_text().count("hal.executable.source")
            print(f"{name:20}{seconds:12.1f}{passes:16.1f}{peak:9.0f}{kernels:9}", flush=True)
    print_overhead()


if __name__ == "__main__":
    main()
