"""Lends other libraries' CUDA arrays to IREE through DLPack, and lends them its results."""

import functools
import sys
from typing import Any

import iree.runtime as rt
import numpy as np
import numpy.typing as npt

from . import cuda, dlpack, runtime
from ._buffers import Addresses
from .errors import Error

# DLPack's kind of device, and IREE's driver.
SAME_MEMORY = (dlpack.CUDA, "cuda")

# What must stay alive while IREE uses it, and the stream that writes it, by its address.
type Held = dict[int, tuple[object, int]]

_ALIGNMENT = 64  # IREE compiles for it. convgemm's own kernels need 16.
_REMEMBERED = 64  # PyTorch's allocator gives the same few addresses again and again.


def is_tensor(x: object) -> bool:
    return "torch" in sys.modules and isinstance(x, sys.modules["torch"].Tensor)


def to_numpy(tensor: Any) -> npt.NDArray[Any]:
    """For a device that shares no memory with it. Unlike `Tensor.numpy`, it takes bf16."""
    dtype = np.dtype(str(tensor.dtype).removeprefix("torch."))
    contents = tensor.detach().cpu().contiguous().reshape(-1).view(sys.modules["torch"].uint8)
    return np.asarray(contents).view(dtype).reshape(tensor.shape)


class Sharing:
    """For one device whose memory other libraries use too."""

    def __init__(self, driver: str, kind: int) -> None:
        self._driver, self._device, self._kind = driver, runtime.config(driver).device, kind
        self._gpu = cuda.first_gpu() if kind == dlpack.CUDA else None
        self._addresses = Addresses(self._device, kind)
        self._borrowed: dict[object, rt.DeviceArray] = {}
        self.keeps_pool = self._gpu is None

    def borrow(self, x: Any, held: Held) -> rt.DeviceArray | None:
        """An array in this memory, or None for any other. `await_writes` must follow."""
        if is_tensor(x):
            kind, number = (dlpack.CUDA, x.get_device()) if x.is_cuda else (dlpack.CPU, 0)
            borrow = self._borrow_tensor
        elif hasattr(x, "__dlpack_device__") and not isinstance(x, np.ndarray):
            (kind, number), borrow = x.__dlpack_device__(), self._borrow_array
        else:
            return None
        if kind == self._kind and number:
            raise Error(f"an argument is on cuda:{number}, but the module is on cuda:0")
        return borrow(x, held) if kind == self._kind else None

    def await_writes(self, held: Held) -> None:
        """IREE's stream is private and waits for no other, so the host does the waiting."""
        if self._gpu:
            for stream in {stream for _, stream in held.values()}:
                self._gpu.await_stream(stream)

    def lend(self, view: rt.HalBufferView, like: Any, held: Held) -> Any:
        """A result, as an array of `like`'s library. One that is an argument's memory is copied."""
        place = self._addresses.of(view)
        if place is None or place[0] in held:
            return self.lend(runtime.duplicate(self._device, view), like, {})
        memory = _Result(0)
        memory.tensor = dlpack.describe(
            self._kind, place[0] + place[1], view.element_type, *view.shape
        )
        memory.views, memory.owner, memory.gpu = [view], self._device, self._gpu
        if is_tensor(like):
            return sys.modules["torch"].from_dlpack(memory.__dlpack__())
        if hasattr(like, "__array_namespace__"):
            return like.__array_namespace__().from_dlpack(memory)
        return sys.modules[type(like).__module__.partition(".")[0]].from_dlpack(memory)

    def keep_pool(self, result: rt.HalBufferView) -> None:
        if self._gpu and (place := self._addresses.of(result)):
            self.keeps_pool |= self._gpu.keep_pool(place[0])

    def _borrow_tensor(self, x: Any, held: Held) -> rt.DeviceArray:
        torch, address = sys.modules["torch"], x.data_ptr()
        if address % _ALIGNMENT or not x.is_contiguous():
            return self._borrow_tensor(
                x.detach().clone(memory_format=torch.contiguous_format), held
            )
        stream = torch._C._cuda_getCurrentRawStream(0) if self._gpu else 0
        held[address], key = (x, stream), (address, x.dtype, x.shape)
        if (known := self._borrowed.get(key)) is not None:
            return known
        if not x.numel():  # It has no memory to lend.
            return runtime.to_device(to_numpy(x), self._driver)
        if len(self._borrowed) >= _REMEMBERED:
            self._borrowed.clear()
        capsule = torch.to_dlpack(x.detach())
        self._borrowed[key] = array = dlpack.imported(dlpack.described(capsule), self._device)
        return array

    def _borrow_array(self, x: Any, held: Held) -> rt.DeviceArray:
        stream = cuda.LEGACY_STREAM if self._gpu else None
        tensor = dlpack.described(capsule := x.__dlpack__(stream=stream))
        if not tensor.is_row_major or (tensor.data + tensor.offset) % _ALIGNMENT:
            tensor = dlpack.described(capsule := x.copy().__dlpack__(stream=stream))
        held[tensor.data + tensor.offset] = capsule, cuda.LEGACY_STREAM
        if 0 in x.shape:
            return runtime.to_device(np.empty(x.shape, x.dtype), self._driver)
        return dlpack.imported(tensor, self._device)


@functools.cache
def of(driver: str, kind: int) -> Sharing:
    return Sharing(driver, kind)


class _Result(dlpack.Memory):
    __slots__ = ("gpu", "owner", "views")
    views: list[rt.HalBufferView]  # just one
    owner: rt.HalDevice  # A view does not keep its device alive.
    gpu: cuda.Gpu | None

    def __del__(self) -> None:
        if self.gpu:
            self.gpu.retire(self.views, self.views[0].byte_length)
