"""Runs compiled modules on PyTorch's CUDA tensors, and times GPU work with its profiler."""

import statistics
from collections.abc import Callable, Sequence

import iree.runtime as rt
import torch

from convgemm import runtime
from layer import TORCH_TYPES, Layer

_SEPARATOR = "spin_kernel"


class Compiled:
    """A layer's module, bound to its inputs."""

    def __init__(self, layer: Layer, vmfb: bytes, inputs: Sequence[torch.Tensor]) -> None:
        self._order, self._device = layer.order(layer.roles[2]), runtime.config("cuda").device
        self._function = runtime.load(vmfb, "cuda").main
        self._shared: list[rt.HalBufferView] = []
        tensors = [
            x.permute(layer.order(role)).clone(memory_format=torch.contiguous_format)
            for role, x in zip(layer.roles, inputs, strict=False)
        ]
        self._arguments = [rt.DeviceArray(self._device, self._share(x)) for x in tensors]
        self._type = TORCH_TYPES[layer.result_type]

    def __call__(self) -> rt.DeviceArray:
        return self._function(*self._arguments)

    def result(self) -> torch.Tensor:
        """With PyTorch's order of axes."""
        array = self()
        result, stale = (
            torch.full(tuple(array.shape), 99, dtype=self._type, device="cuda") for _ in range(2)
        )
        self._copy(array._buffer_view, self._share(result))
        # A later result in the same memory must not pass on these values.
        self._copy(self._share(stale), array._buffer_view)
        return result.permute([self._order.index(axis) for axis in range(result.ndim)])

    def _share(self, tensor: torch.Tensor) -> rt.HalBufferView:
        torch.cuda.synchronize()
        # Kept, or IREE's own thread might free the tensor, and wait for the interpreter's lock.
        self._shared.append(self._device.from_dlpack_capsule(torch.to_dlpack(tensor)))
        return self._shared[-1]

    def _copy(self, source: rt.HalBufferView, target: rt.HalBufferView) -> None:
        done = self._device.create_semaphore(0)
        self._device.queue_copy(source.get_buffer(), target.get_buffer(), [(done, 0)], [(done, 1)])
        rt.HalFence.create_at(done, 1).wait()


def microseconds(calls: Sequence[Callable[[], object]], repeats: int = 20) -> list[float]:
    """For each call, the median over `repeats` of all the GPU work that it launches."""
    for call in calls:
        call()
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        for call in calls:
            for _ in range(repeats):
                torch.cuda.synchronize()
                call()
                torch.cuda._sleep(0)  # Launches the separator.
        torch.cuda.synchronize()
    events = profile.profiler.kineto_results.events()
    totals, total = [], 0.0
    for event in sorted(events, key=lambda event: event.start_ns()):
        if _SEPARATOR in event.name():
            totals.append(total)
            total = 0.0
        elif event.device_type() == torch.autograd.DeviceType.CUDA:
            total += event.duration_ns() / 1000
    assert len(totals) == len(calls) * repeats, "the profiler lost kernels"
    return [statistics.median(totals[i : i + repeats]) for i in range(0, len(totals), repeats)]
