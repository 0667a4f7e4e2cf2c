"""Thin helpers on `iree.runtime`. Compiled modules do not need them."""

import functools
from collections.abc import Callable
from typing import Any

import iree.runtime as rt
import numpy as np
import numpy.typing as npt
from iree.runtime.dtypes import map_dtype_to_hal_element_type


@functools.cache
def config(driver: str) -> rt.Config:
    """The one configuration for `driver` ("cuda", "vulkan", ...). Its `device` holds all arrays."""
    return rt.Config(driver)


def load(vmfb: bytes, driver: str) -> Any:
    """Loads a compiled module. Its functions are attributes of the result."""
    shared = config(driver)
    return rt.load_vm_module(rt.VmModule.copy_buffer(shared.vm_instance, vmfb), shared)


def to_device(array: npt.ArrayLike, driver: str) -> rt.DeviceArray:
    """Copies an array to the device. Unlike `asdevicearray`, it takes bf16 and empty arrays."""
    array = np.asarray(array, order="C")
    element_type = map_dtype_to_hal_element_type(array.dtype)
    if element_type is None:
        raise TypeError(f"IREE has no element type for {array.dtype}")
    device = config(driver).device
    contents = array.reshape(-1).view(np.uint8) if array.size else np.zeros(4, np.uint8)
    buffer = device.allocator.allocate_buffer_copy(
        rt.MemoryType.DEVICE_LOCAL, rt.BufferUsage.DEFAULT, device, contents
    )
    view = rt.HalBufferView(buffer, array.shape, element_type)
    return rt.DeviceArray(device, view, override_dtype=array.dtype)


def to_host(array: rt.DeviceArray) -> npt.NDArray[Any]:
    """Copies an array from the device. Unlike `DeviceArray.to_host`, it works on lavapipe."""
    if 0 in array.shape:
        return np.empty(array.shape, array.dtype)
    return np.array(staged(array, staging_buffer))


def staged(
    array: rt.DeviceArray, allocate: Callable[[rt.HalDevice, int], rt.HalBuffer]
) -> npt.NDArray[Any]:
    """A view of the array's copy in a staging buffer."""
    device, view = array._device, array._buffer_view
    source = view.get_buffer()
    staging = allocate(device, source.byte_length())
    copy(device, source, staging)
    contents = staging.map().asarray([view.byte_length], np.dtype(np.uint8))
    return np.asarray(contents.view(array.dtype).reshape(view.shape))


def staging_buffer(device: rt.HalDevice, size: int) -> rt.HalBuffer:
    return device.allocator.allocate_buffer(
        memory_type=int(rt.MemoryType.HOST_LOCAL | rt.MemoryType.DEVICE_VISIBLE),
        allowed_usage=int(rt.BufferUsage.TRANSFER_TARGET | rt.BufferUsage.MAPPING_SCOPED),
        allocation_size=size,
    )


def duplicate(device: rt.HalDevice, view: rt.HalBufferView) -> rt.HalBufferView:
    source = view.get_buffer()
    target = device.allocator.allocate_buffer(
        int(rt.MemoryType.DEVICE_LOCAL), int(rt.BufferUsage.DEFAULT), source.byte_length()
    )
    copy(device, source, target)
    return rt.HalBufferView(target, view.shape, view.element_type)


def copy(device: rt.HalDevice, source: rt.HalBuffer, target: rt.HalBuffer) -> None:
    """Returns when the copy is complete."""
    copied = device.create_semaphore(0)
    device.queue_copy(source, target, [(copied, 0)], [(copied, 1)])
    rt.HalFence.create_at(copied, 1).wait()
