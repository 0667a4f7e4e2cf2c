"""Times ResNet-50 in f16 through iree.runtime on an NVIDIA GPU, and checks its logits.

Needs torchvision, iree-turbine and a CUDA build of PyTorch.
"""

import argparse
import copy
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

import iree.compiler
import torch
import torch._inductor.config
import torchvision
from iree.turbine import aot
from torch import nn

from convgemm import runtime

WARM_UP, CALLS, PROFILED_CALLS = 20, 200, 20
TOLERANCE = 1e-2  # For 53 layers that each round to f16.


def seeded_model() -> nn.Module:
    """An f16 model whose batch norms are non-trivial and hold the activations near unit size."""
    torch.manual_seed(0)
    model = torchvision.models.resnet50().requires_grad_(False)
    for name, layer in model.named_modules():
        if isinstance(layer, nn.BatchNorm2d):
            # As after training, a block adds little to its input. Otherwise errors compound.
            layer.weight.uniform_(0.5, 1.5).mul_(0.2 if name.endswith("bn3") else 1)
            layer.bias.normal_(0, 0.2)
            layer.momentum = 1.0
    model.train()(seeded_images(8).float())  # Sets the running statistics.
    return model.eval().half()


def seeded_images(batch: int) -> torch.Tensor:
    """Noise with a colour cast for each image, so that their logits differ."""
    return (torch.randn(batch, 3, 224, 224) + torch.randn(batch, 3, 1, 1)).half()


def compile_model(model: nn.Module, images: torch.Tensor, target: str) -> bytes:
    flags = ["--iree-plugin=convgemm", "--convgemm-strict"]
    flags += ["--iree-hal-target-device=cuda", f"--iree-cuda-target={target}"]
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "resnet50.mlirbc")
        aot.export(model, images).save_mlir(source)
        start = time.perf_counter()
        vmfb: bytes = iree.compiler.compile_file(str(source), extra_args=flags)
    print(f"compiled for {target} in {time.perf_counter() - start:.1f} s")
    return vmfb


def reference_logits(model: nn.Module, images: torch.Tensor) -> torch.Tensor:
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
    return copy.deepcopy(model).cuda().float()(images.cuda().float()).cpu()


def torch_compiled(model: nn.Module, images: torch.Tensor) -> Callable[[], torch.Tensor]:
    """The peer: torch.compile with freezing, channels-last and CUDA graphs."""
    torch.backends.cudnn.benchmark = True
    torch._inductor.config.freezing = True
    model = copy.deepcopy(model).to("cuda", memory_format=torch.channels_last)
    images = images.to("cuda", memory_format=torch.channels_last)
    torch._dynamo.mark_static_address(images)  # Or each replay would copy them first.
    compiled = torch.compile(model, mode="reduce-overhead")

    def call() -> torch.Tensor:
        logits = compiled(images)
        torch.cuda.synchronize()
        return logits

    return call


def milliseconds(call: Callable[[], object]) -> float:
    """The median wall time of a call that returns when the GPU has finished."""
    times = []
    for _ in range(WARM_UP + CALLS):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times[WARM_UP:]) * 1e3


def report(name: str, duration: float, logits: torch.Tensor, expected: torch.Tensor) -> bool:
    """Prints a result and returns whether it is right: each error against magnitude plus RMS."""
    scale = expected.abs() + expected.square().mean().sqrt()
    error = float(((logits.cpu().float() - expected).abs() / scale).max())
    right = error <= TOLERANCE
    print(f"{name:14}{duration:7.3f} ms  error {error:.1e}  {'right' if right else 'WRONG'}")
    return right


def print_profile(call: Callable[[], object]) -> None:
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        for _ in range(PROFILED_CALLS):
            call()
    durations = defaultdict(list)
    for event in profile.events():
        if event.device_type == torch.autograd.DeviceType.CUDA:
            durations[event.name].append(event.device_time)
    durations["total"] = [each for kernel in durations.values() for each in kernel]
    print(f"{'µs/call':>9}{'launches':>9}  kernel")
    for name, times in sorted(durations.items(), key=lambda item: -sum(item[1])):
        print(f"{sum(times) / PROFILED_CALLS:9.1f}{len(times) / PROFILED_CALLS:9.3g}  {name}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batch", type=int, default=32)
    parser.add_argument("--target", default="sm_90", help="IREE's CUDA target")
    parser.add_argument("--profile", action="store_true", help="print the GPU time of each kernel")
    parser.add_argument("--peer", action="store_true", help="time torch.compile too")
    arguments = parser.parse_args()

    print(f"ResNet-50, f16, batch {arguments.batch}, {torch.cuda.get_device_name()}")
    model, images = seeded_model(), seeded_images(arguments.batch)
    expected = reference_logits(model, images)
    function = runtime.load(compile_model(model, images, arguments.target), "cuda").main
    on_device = runtime.to_device(images, "cuda")

    duration = milliseconds(lambda: function(on_device))
    logits = torch.from_numpy(runtime.to_host(function(on_device)))
    right = report("convgemm", duration, logits, expected)
    if arguments.profile:
        print_profile(lambda: function(on_device))
    if arguments.peer:
        with torch.no_grad():  # Freezing applies only to inference.
            peer = torch_compiled(model, images)
            right &= report("torch.compile", milliseconds(peer), peer(), expected)
    return 0 if right else 1


if __name__ == "__main__":
    sys.exit(main())
