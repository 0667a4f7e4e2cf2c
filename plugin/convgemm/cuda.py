"""What `iree.runtime` does not ask of CUDA's driver. It has initialised that by now."""

import atexit
import ctypes
import functools
from typing import Any

LEGACY_STREAM = 1
_CAPABILITY_MAJOR, _CAPABILITY_MINOR = 75, 76
_POOL_OF_POINTER, _RELEASE_THRESHOLD = 17, 4
# Dropped results are freed together, because that waits for every stream.
_MOST_RETIRED, _LEAST_COUNTED = 64 << 20, 1 << 20  # bytes


class Gpu:
    def __init__(self) -> None:
        self._driver, self._device = ctypes.CDLL("libcuda.so.1"), ctypes.c_int()
        self._driver.cuDeviceGet(ctypes.byref(self._device), 0)
        self._driver.cuStreamSynchronize.argtypes = (ctypes.c_void_p,)
        self._retired: list[object] = []
        self._retired_bytes, self._most_retired = 0, _MOST_RETIRED
        atexit.register(self._stop_retiring)

    @property
    def capability(self) -> int:
        major, minor = ctypes.c_int(), ctypes.c_int()
        self._driver.cuDeviceGetAttribute(ctypes.byref(major), _CAPABILITY_MAJOR, self._device)
        self._driver.cuDeviceGetAttribute(ctypes.byref(minor), _CAPABILITY_MINOR, self._device)
        return major.value * 10 + minor.value

    @functools.cached_property
    def _context(self) -> ctypes.c_void_p:
        context = ctypes.c_void_p()
        self._driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), self._device)
        return context

    def enter(self) -> None:
        """IREE makes its context current only in the thread that opened the device."""
        self._driver.cuCtxSetCurrent(self._context)

    def await_stream(self, stream: int) -> None:
        self._driver.cuStreamSynchronize(stream)

    def retire(self, buffers: list[Any], size: int) -> None:
        """Takes the last reference to a buffer that a stream may still read, from any thread."""
        self._retired.append(buffers.pop())
        self._retired_bytes += max(size, _LEAST_COUNTED)
        if self._retired_bytes > self._most_retired:
            self._release()

    def _stop_retiring(self) -> None:
        """No buffer may outlive IREE's device, which goes when the interpreter does."""
        self._most_retired = -1
        if self._retired:
            self._release()

    def _release(self) -> None:
        unused, self._retired, self._retired_bytes = self._retired, [], 0
        self._driver.cuCtxPushCurrent_v2(self._context)
        self._driver.cuCtxSynchronize()
        unused.clear()
        self._driver.cuCtxPopCurrent_v2(None)

    def keep_pool(self, address: int) -> bool:
        """Whether an allocation is a pool's. That then keeps its memory for later calls.

        IREE's pool would give it back at every synchronisation, and have to map it again.
        """
        pool, most = ctypes.c_void_p(), ctypes.c_uint64(-1)
        pointer = ctypes.c_uint64(address)
        self._driver.cuPointerGetAttribute(ctypes.byref(pool), _POOL_OF_POINTER, pointer)
        if pool:
            self._driver.cuMemPoolSetAttribute(pool, _RELEASE_THRESHOLD, ctypes.byref(most))
        return bool(pool)


first_gpu = functools.cache(Gpu)
