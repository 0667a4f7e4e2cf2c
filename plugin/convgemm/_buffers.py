"""Everything that depends on the private parts of IREE's runtime. See docs/iree-releases.md.

IREE refuses to export what comes from its CUDA memory pool, as every result does. So a buffer's
address is read from its record.
"""

import ctypes

import iree.runtime as rt
import numpy as np

from . import dlpack

# In words from the start of `iree_hal_buffer_t`.
_METHODS, _ALLOCATED, _OFFSET = 1, 2, 4
_MOST_WORDS = 24  # of a driver's record
_WORDS = (ctypes.c_uint64 * (1 << 57)).from_address(0)  # all of memory


class Addresses:
    def __init__(self, device: rt.HalDevice, kind: int) -> None:
        """Finds where a driver keeps the address, in a buffer that IREE does export."""
        known = device.allocator.allocate_buffer_copy(
            rt.MemoryType.DEVICE_LOCAL, rt.BufferUsage.DEFAULT, device, np.zeros(64, np.uint8)
        )
        view = rt.HalBufferView(known, [64], rt.HalElementType.UINT_8)
        capsule = device.create_dlpack_capsule(view, kind, 0)
        address, start = dlpack.described(capsule).data, _WORDS[_record(known) + _ALLOCATED] // 8
        self._field = next(i for i in range(_MOST_WORDS) if _WORDS[start + i] == address)
        self._methods = _WORDS[start + _METHODS]

    def of(self, view: rt.HalBufferView) -> tuple[int, int] | None:
        """Where the allocation starts and the view's offset in it, if it is of that kind."""
        buffer = _record(view.get_buffer())
        allocated = _WORDS[buffer + _ALLOCATED] // 8
        if _WORDS[allocated + _METHODS] != self._methods:
            return None
        return _WORDS[allocated + self._field], _WORDS[buffer + _OFFSET]


def _record(buffer: rt.HalBuffer) -> int:
    """Its place in `_WORDS`."""
    return int(repr(buffer.ref).rpartition(" ")[2][:-1], 16) // 8
