"""Everything that depends on the private parts of IREE's runtime. See docs/iree-releases.md.

IREE refuses to export what comes from its CUDA memory pool, as every result does. So a buffer's
address is read from its record.
"""

import iree.runtime as rt
import numpy as np

from .dlpack import WORDS, described

# In words from the start of `iree_hal_buffer_t`.
_METHODS, _ALLOCATED, _OFFSET = 1, 2, 4
_MOST_WORDS = 24  # of a record


class Addresses:
    def __init__(self, device: rt.HalDevice, kind: int) -> None:
        """Finds the way from a view to its address, in a buffer that IREE does export."""
        known = device.allocator.allocate_buffer_copy(
            rt.MemoryType.DEVICE_LOCAL, rt.BufferUsage.DEFAULT, device, np.zeros(64, np.uint8)
        )
        view = rt.HalBufferView(known, [64], rt.HalElementType.UINT_8)
        capsule = device.create_dlpack_capsule(view, kind, 0)
        allocated = WORDS[_record(known) // 8 + _ALLOCATED]
        self._view = _field(id(view), _record(view))
        self._buffer = _field(_record(view), _record(known))
        self._address = _field(allocated, described(capsule).data)
        self._methods = WORDS[allocated // 8 + _METHODS]

    def of(self, view: rt.HalBufferView) -> tuple[int, int] | None:
        """Where the allocation starts and the view's offset in it, if it is of that kind."""
        buffer = WORDS[WORDS[id(view) // 8 + self._view] // 8 + self._buffer] // 8
        allocated = WORDS[buffer + _ALLOCATED] // 8
        if WORDS[allocated + _METHODS] != self._methods:
            return None
        return WORDS[allocated + self._address], WORDS[buffer + _OFFSET]


def _record(x: rt.HalBuffer | rt.HalBufferView) -> int:
    return int(repr(x.ref).rpartition(" ")[2][:-1], 16)


def _field(record: int, value: int) -> int:
    """Which of a record's words holds a value."""
    return next(i for i in range(_MOST_WORDS) if WORDS[record // 8 + i] == value)
