"""Times whole networks in f16 through iree.runtime, and checks their outputs.

A network is `unet`, `unet_bilinear` or one of torchvision's, with its batch: `resnet50:32`. Needs
torchvision, iree-turbine and onnxscript, and for --peer and --profile a CUDA build of PyTorch.
"""

import argparse
import copy
import itertools
import multiprocessing
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import iree.compiler
import numpy as np
import torch
import torch._inductor.config
from torch import nn

from convgemm import runtime
from convgemm.devices import driver_of, target_flags
from network_models import UNETS, as_exported, export, seeded_images, seeded_model

NETWORKS = (
    *("resnet50:1", "resnet50:32", "resnet50:128", "mobilenet_v2:128", "resnext50_32x4d:64"),
    *("efficientnet_b0:64", "convnext_tiny:128", "unet:8"),
)
PEER = "torch.compile"
PROFILED_CALLS, ROUNDS = 20, 5
TOLERANCE = 1e-2  # For some fifty layers that each round to f16.


@dataclass(frozen=True)
class Network:
    name: str
    batch: int
    side: int

    @classmethod
    def parse(cls, word: str) -> "Network":
        name, batch, *side = word.split(":")
        return cls(name, int(batch), int(side[0]) if side else 256 if name in UNETS else 224)

    def build(self) -> tuple[nn.Module, torch.Tensor]:
        return seeded_model(self.name, self.side), seeded_images(self.batch, self.side)


@dataclass(frozen=True)
class Compiled:
    vmfb: bytes
    seconds: float
    expected: np.ndarray  # in f32, from the model as it was exported


def compile_network(network: Network, exporter: str, target: str, flags: list[str]) -> Compiled:
    """Also fills the driver's cache of code, or the peer's."""
    torch.set_num_threads(2)
    model, images = network.build()
    if exporter == PEER:
        with torch.no_grad():
            torch_compiled(model, images)()
        return Compiled(b"", 0, reference(model, images).numpy())
    with tempfile.TemporaryDirectory() as folder:
        source = export(model, images, exporter, Path(folder))
        start = time.perf_counter()
        vmfb = iree.compiler.compile_file(str(source), extra_args=flags)
        seconds, model = time.perf_counter() - start, as_exported(model, source)
    runtime.load(vmfb, driver_of(target))
    return Compiled(vmfb, seconds, reference(model, images).numpy())


def reference(model: nn.Module, images: torch.Tensor) -> torch.Tensor:
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
    device = "cuda" if torch.cuda.is_available() else "cpu"
    return copy.deepcopy(model).to(device).float()(images.to(device).float()).cpu()


def torch_compiled(model: nn.Module, images: torch.Tensor) -> Callable[[], torch.Tensor]:
    """The peer: torch.compile with freezing, channels-last and CUDA graphs."""
    torch.backends.cudnn.benchmark = True
    torch._inductor.config.freezing = True
    torch._inductor.config.autotune_local_cache = False  # A busy GPU would have misled it.
    torch._inductor.config.compile_threads = 1
    torch.compiler.reset()
    model = copy.deepcopy(model).to("cuda", memory_format=torch.channels_last)
    images = images.to("cuda", memory_format=torch.channels_last)
    # A graph of its own making would copy the images first, or fold them as constants.
    compiled, graph = torch.compile(model), torch.cuda.CUDAGraph()
    for _ in range(3):
        compiled(images)
    with torch.cuda.graph(graph):
        logits = compiled(images)

    def call(keeps: object = (compiled, images)) -> torch.Tensor:
        graph.replay()
        torch.cuda.synchronize()
        return logits

    return call


def used_bytes() -> int:
    """Of the whole GPU."""
    if not torch.cuda.is_available():
        return 0
    free, total = torch.cuda.mem_get_info()
    return total - free


def eager_bytes(model: nn.Module, images: torch.Tensor) -> tuple[int, int]:
    """The most that PyTorch's tensors take at once, and what the GPU loses; the images aside."""
    images = images.to("cuda", memory_format=torch.channels_last)
    copy.deepcopy(model).to("cuda", memory_format=torch.channels_last)(images)  # cuDNN's search
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    tensors, used = torch.cuda.memory_allocated(), used_bytes()
    copy.deepcopy(model).to("cuda", memory_format=torch.channels_last)(images)
    return torch.cuda.max_memory_allocated() - tensors, used_bytes() - used


def load(vmfb: bytes, driver: str, images: Any) -> tuple[Callable[[], Any], tuple[int, int]]:
    """A call of a module. Also its constants with all that a call allocates, and the GPU's loss."""

    def counted(event: str) -> int:
        return runtime.config(driver).device.allocator.statistics[f"device_bytes_{event}"]

    if driver == "cuda":
        torch.cuda.synchronize()  # IREE's pool then gives back what it no longer uses.
    live, used = counted("allocated") - counted("freed"), used_bytes()
    call = partial(runtime.load(vmfb, driver).main, images)
    gone = counted("freed")
    call()
    tensors = counted("allocated") - gone - live
    milliseconds(call, 3)
    return call, (tensors, used_bytes() - used)


def print_memory(name: str, tensors: int, used: int) -> None:
    print(
        f"  {name:30}{tensors / 1e6:9.0f} MB of tensors" + f", {used / 1e6:.0f} in all" * (used > 0)
    )


def milliseconds(call: Callable[[], object], calls: int) -> float:
    """The median wall time of a call that returns when the GPU has finished."""
    times = []
    for _ in range(calls):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times[calls // 10 :]) * 1e3


def report(name: str, duration: float, actual: np.ndarray, expected: np.ndarray) -> bool:
    """Prints a result and returns whether it is right: each error against magnitude plus RMS."""
    scale = abs(expected) + np.sqrt(np.mean(expected**2))
    error = float(np.max(abs(actual - expected) / scale))
    right = error <= TOLERANCE
    print(f"  {name:30}{duration:9.3f} ms  error {error:.1e}  {'right' if right else 'WRONG'}")
    return right


def print_profile(call: Callable[[], object]) -> None:
    """Each kernel in the order of its first launch, and then the host's calls to the driver."""
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        for _ in range(PROFILED_CALLS):
            call()
    kernels, host = defaultdict(list), defaultdict(list)
    for event in sorted(profile.profiler.kineto_results.events(), key=lambda x: x.start_ns()):
        on_gpu = event.device_type() == torch.autograd.DeviceType.CUDA
        (kernels if on_gpu else host)[event.name()].append(event.duration_ns() / 1000)
    kernels["all kernels"] = [each for kernel in kernels.values() for each in kernel]
    print(f"{'µs/call':>9}{'launches':>9}")
    for name, times in (kernels | host).items():
        print(f"{sum(times) / PROFILED_CALLS:9.1f}{len(times) / PROFILED_CALLS:9.3g}  {name[:90]}")


def measure(network: Network, modules: dict[str, Compiled], arguments: argparse.Namespace) -> bool:
    print(f"{network.name}, f16, batch {network.batch}, {network.side}x{network.side}", flush=True)
    model, images = network.build()
    driver, calls = driver_of(arguments.target), dict[str, Callable[[], Any]]()
    on_device = runtime.to_device(images, driver)
    for exporter in arguments.exporters:
        calls[exporter], sizes = load(modules[exporter].vmfb, driver, on_device)
        print_memory(exporter, *sizes)
    if arguments.peer:
        with torch.no_grad():  # Freezing applies only to inference.
            print_memory("PyTorch, eager", *eager_bytes(model, images))
            calls[PEER] = torch_compiled(model, images)
    rounds = [[milliseconds(x, arguments.calls) for x in calls.values()] for _ in range(ROUNDS)]
    times, right = dict(zip(calls, np.median(rounds, axis=0), strict=True)), True
    for side in arguments.exporters:
        name, result = f"{side}, compiled in {modules[side].seconds:.0f} s", calls[side]()
        right &= report(name, times[side], runtime.to_host(result), modules[side].expected)
        del result
        if arguments.profile:
            print_profile(calls[side])
    if arguments.peer:
        report(PEER, times[PEER], calls[PEER]().cpu().numpy(), modules[PEER].expected)
        ratios = (f"{x} {times[PEER] / times[x]:.2f}x" for x in arguments.exporters)
        print("  " + ", ".join(ratios), flush=True)
    return right


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to iree-compile.")
    add = parser.add_argument
    add("networks", nargs="*", default=NETWORKS, metavar="NAME:BATCH[:SIDE]")
    add("--target", default="sm_90", help="a CUDA or Vulkan target")
    add("--exporters", nargs="+", default=["turbine"], choices=["turbine", "onnx"])
    add("--calls", type=int, default=50, help="in a round, of which the first tenth warm up")
    add("--jobs", type=int, default=1, help="networks to compile at once, ahead of any timing")
    add("--profile", action="store_true", help="print the GPU time of each kernel")
    add("--peer", action="store_true", help="time torch.compile too")
    arguments, flags = parser.parse_known_args()
    flags += ["--iree-plugin=convgemm", "--convgemm-strict", *target_flags(arguments.target)]

    networks = list(map(Network.parse, arguments.networks))
    sides = arguments.exporters + [PEER] * arguments.peer
    jobs = itertools.product(networks, sides, [arguments.target], [flags])
    with multiprocessing.get_context("spawn").Pool(arguments.jobs) as pool:
        modules = iter(pool.starmap(compile_network, jobs, chunksize=1))
    right = [measure(x, {side: next(modules) for side in sides}, arguments) for x in networks]
    return 0 if all(right) else 1


if __name__ == "__main__":
    sys.exit(main())
