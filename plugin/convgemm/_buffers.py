"""Everything that depends on the private parts of IREE's runtime. See docs/iree-releases.md.

IREE refuses to export what comes from its CUDA memory pool, as every result does. So a buffer's
address is read from its record.
"""

import ctypes

import iree.runtime as rt
import numpy as np

from . import dlpack


class _Buffer(ctypes.Structure):
    """The start of `iree_hal_buffer_t`."""

    _fields_ = (
        ("references", ctypes.c_uint64),
        ("methods", ctypes.c_uint64),
        ("allocated", ctypes.c_uint64),
        ("allocation_size", ctypes.c_uint64),
        ("offset", ctypes.c_uint64),
    )


_MOST_WORDS = 24  # of a driver's record


class Addresses:
    def __init__(self, device: rt.HalDevice, kind: int) -> None:
        """Finds where a driver keeps the address, in a buffer that IREE does export."""
        known = device.allocator.allocate_buffer_copy(
            rt.MemoryType.DEVICE_LOCAL, rt.BufferUsage.DEFAULT, device, np.zeros(64, np.uint8)
        )
        view = rt.HalBufferView(known, [64], rt.HalElementType.UINT_8)
        capsule = device.create_dlpack_capsule(view, kind, 0)
        address, start = dlpack.described(capsule).data, _record(known).allocated
        places = range(start, start + 8 * _MOST_WORDS, 8)
        self._field = next(x for x in places if _word(x) == address) - start
        self._methods = _Buffer.from_address(start).methods

    def of(self, view: rt.HalBufferView) -> tuple[int, int] | None:
        """Where the allocation starts and the view's offset in it, if it is of that kind."""
        held = view.get_buffer()
        buffer = _record(held)
        if _Buffer.from_address(buffer.allocated).methods != self._methods:
            return None
        return _word(buffer.allocated + self._field), buffer.offset


def _record(buffer: rt.HalBuffer) -> _Buffer:
    return _Buffer.from_address(int(repr(buffer.ref).rpartition(" ")[2][:-1], 16))


def _word(address: int) -> int:
    return ctypes.c_uint64.from_address(address).value
