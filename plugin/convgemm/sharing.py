"""Lends PyTorch's CUDA tensors to IREE through DLPack, and gives it results back."""

import ctypes
import sys
import threading
from typing import Any

import iree.runtime as rt
import numpy as np
import numpy.typing as npt

from . import runtime

# PyTorch's kind of device, and IREE's driver.
SAME_MEMORY = ("cuda", "cuda")

_ALIGNMENT = 64  # IREE compiles for it. convgemm's own kernels need 16.
_TENSOR_BYTES, _MANAGED_BYTES = 48, 64  # DLTensor, and with a context and a deleter after it.
_NAME = b"dltensor"


def _function(library: Any, name: str, result: Any, *arguments: Any) -> Any:
    return ctypes.PYFUNCTYPE(result, *arguments)((name, library))


_pointer = ctypes.c_void_p
_contents = _function(
    ctypes.pythonapi, "PyCapsule_GetPointer", _pointer, ctypes.py_object, ctypes.c_char_p
)
_capsule = _function(
    ctypes.pythonapi, "PyCapsule_New", ctypes.py_object, _pointer, ctypes.c_char_p, _pointer
)
# One of IREE's threads may release a buffer last. PyTorch's deleter would make that thread wait
# for the interpreter's lock, so IREE gets this record instead. It has no deleter, and is never
# freed: IREE reads the tensor's description at once, but the deleter only at the release.
_record = _function(ctypes.CDLL(None), "calloc", _pointer, ctypes.c_size_t, ctypes.c_size_t)(
    1, _MANAGED_BYTES
)
_record_lock = threading.Lock()


def dense(tensor: Any) -> Any:
    """The tensor itself, unless it is strided or misaligned."""
    tensor = tensor.detach().contiguous()
    return tensor.clone() if tensor.data_ptr() % _ALIGNMENT else tensor


def borrow(tensor: Any, device: rt.HalDevice) -> rt.DeviceArray:
    """The same memory. The caller keeps `tensor` alive for as long as IREE uses it."""
    original = sys.modules["torch"].to_dlpack(tensor)
    with _record_lock:
        ctypes.memmove(_record, _contents(original, _NAME), _TENSOR_BYTES)
        return rt.DeviceArray(device, device.from_dlpack_capsule(_capsule(_record, _NAME, None)))


def to_numpy(tensor: Any) -> npt.NDArray[Any]:
    """For a device that shares no memory with it. Unlike `Tensor.numpy`, it takes bf16."""
    dtype = np.dtype(str(tensor.dtype).removeprefix("torch."))
    contents = tensor.detach().cpu().contiguous().reshape(-1).view(sys.modules["torch"].uint8)
    return np.asarray(contents).view(dtype).reshape(tensor.shape)


def await_stream(tensor: Any) -> None:
    """IREE's stream is private and waits for no other, so the host waits for PyTorch's."""
    if tensor.is_cuda:
        sys.modules["torch"].cuda.current_stream(tensor.device).synchronize()


def to_tensor(array: rt.DeviceArray, like: Any) -> Any:
    """A copy on the device. IREE cannot export memory from the CUDA pool that results come from."""
    torch, device, view = sys.modules["torch"], array._device, array._buffer_view
    dtype = getattr(torch, array.dtype.name)
    if 0 in view.shape:
        return like.new_empty(view.shape, dtype=dtype)
    source = view.get_buffer()
    target = like.new_empty(source.byte_length(), dtype=torch.uint8)
    await_stream(target)  # Work in the stream may still use the tensor that had this memory.
    runtime.copy(device, source, borrow(target, device)._buffer_view.get_buffer())
    return target[: view.byte_length].view(dtype).view(view.shape)
