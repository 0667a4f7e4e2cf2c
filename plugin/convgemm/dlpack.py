"""DLPack's records, and the capsules that hold them."""

import ctypes
import functools
import threading
from typing import Any

import iree.runtime as rt
import ml_dtypes
import numpy as np

CPU, CUDA = 1, 2  # kinds of device
_CODES, _BFLOAT = {"i": 0, "u": 1, "f": 2, "c": 5, "b": 6}, 4  # of types, by NumPy's kinds
_NAME = b"dltensor"

# All of memory. A call reads and writes records through it, which is quicker than through ctypes.
WORDS = memoryview((ctypes.c_char * (1 << 60)).from_address(0)).cast("B").cast("Q")


class Tensor(ctypes.Structure):
    """`DLTensor`."""

    _fields_ = (
        ("data", ctypes.c_uint64),
        ("kind", ctypes.c_int32),
        ("device", ctypes.c_int32),
        ("rank", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("offset", ctypes.c_uint64),
    )

    @property
    def is_row_major(self) -> bool:
        expected = 1
        for axis in reversed(range(self.rank if self.strides else 0)):
            if self.shape[axis] != 1 and self.strides[axis] != expected:
                return False
            expected *= self.shape[axis]
        return True


def _function(library: Any, name: str, result: Any, *arguments: Any) -> Any:
    return ctypes.PYFUNCTYPE(result, *arguments)((name, library))


_pointer = ctypes.c_void_p
_contents = _function(
    ctypes.pythonapi, "PyCapsule_GetPointer", _pointer, ctypes.py_object, ctypes.c_char_p
)
_capsule = _function(
    ctypes.pythonapi, "PyCapsule_New", ctypes.py_object, _pointer, ctypes.c_char_p, _pointer
)
# One of IREE's threads may release a buffer last. The lender's deleter would make that thread wait
# for the interpreter's lock, so IREE gets this record instead. It has no deleter, and is never
# freed: IREE reads the tensor's description at once, but the deleter only at the release.
_record = _function(ctypes.CDLL(None), "calloc", _pointer, ctypes.c_size_t, ctypes.c_size_t)(
    1, ctypes.sizeof(Tensor) + 16
)
_record_lock = threading.Lock()


def described(capsule: object) -> Tensor:
    """It is valid for as long as the capsule."""
    return Tensor.from_address(_contents(capsule, _NAME))


def imported(tensor: Tensor, device: rt.HalDevice) -> rt.DeviceArray:
    """The same memory, which must be row-major. The caller keeps it alive while IREE uses it."""
    with _record_lock:
        ctypes.memmove(_record, ctypes.addressof(tensor), ctypes.sizeof(Tensor))
        copy = Tensor.from_address(_record)
        copy.data, copy.offset, copy.strides = tensor.data + tensor.offset, 0, None
        return rt.DeviceArray(device, device.from_dlpack_capsule(_capsule(_record, _NAME, None)))


class Memory(np.ndarray[Any, Any]):
    """Any library's `from_dlpack` takes it, and then keeps it alive.

    It is an empty array, so that NumPy writes the capsule and its deleter. `tensor` then takes the
    place of the array's own description.
    """

    __slots__ = ("tensor",)
    tensor: memoryview

    def __dlpack__(self, **_: object) -> Any:
        capsule = np.ndarray.__dlpack__(self)
        start = _contents(capsule, _NAME) // 8
        WORDS[start : start + len(self.tensor)] = self.tensor
        return capsule

    def __dlpack_device__(self) -> tuple[Any, Any]:
        return Tensor.from_buffer(self.tensor).kind, 0


@functools.lru_cache(maxsize=1024)
def describe(kind: int, address: int, element_type: int, *shape: int) -> memoryview:
    """The words of a `Tensor` for row-major memory, with one of IREE's types."""
    dtype = np.dtype(rt.HalElementType.map_to_dtype(element_type))
    code = _BFLOAT if dtype.type is ml_dtypes.bfloat16 else _CODES[dtype.kind]
    sizes = (ctypes.c_int64 * len(shape))(*shape)
    tensor = Tensor(address, kind, 0, len(shape), code, 8 * dtype.itemsize, 1, sizes)
    return memoryview(tensor).cast("B").cast("Q")
