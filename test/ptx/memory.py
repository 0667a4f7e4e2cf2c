"""Global and shared memory, which refuse what a GPU would trap on or get wrong by chance."""

import numpy as np

WARP = 32
_GAP = 1 << 16  # between buffers


class Fault(Exception):
    """A kernel has done what PTX leaves undefined."""


def _bytes_at(starts, size):
    if (starts % size).any():
        raise Fault("a misaligned access")
    return starts[:, None] + np.arange(size)


class GlobalMemory:
    def __init__(self, buffers):
        self._buffers, self.starts, end = buffers, [], 0
        for buffer in buffers:
            self.starts.append(end // _GAP * _GAP + 2 * _GAP)
            end = self.starts[-1] + buffer.nbytes
        self._bytes, self._mapped = np.zeros(end, np.uint8), np.zeros(end, bool)
        for start, buffer in zip(self.starts, buffers, strict=True):
            self._bytes[start : start + buffer.nbytes] = buffer.reshape(-1).view(np.uint8)
            self._mapped[start : start + buffer.nbytes] = True

    def read(self, threads, starts, size):
        return self._bytes[self._places(starts, size)]

    def write(self, threads, starts, rows):
        self._bytes[self._places(starts, rows.shape[1])] = rows

    def contents(self):
        """Each buffer as it is now."""
        pairs = zip(self.starts, self._buffers, strict=True)
        return [self._bytes[at : at + x.nbytes].view(x.dtype).reshape(x.shape) for at, x in pairs]

    def _places(self, starts, size):
        places = _bytes_at(starts, size)
        if ((places < 0) | (places >= self._bytes.size)).any() or not self._mapped[places].all():
            raise Fault("an access outside every buffer")
        return places


class SharedMemory:
    """Of all workgroups. It starts as NaN in every type.

    Threads run in step here, so a missing barrier would do no harm. Instead, each byte knows the
    last warp to read it and to write it since its workgroup's last barrier.
    """

    def __init__(self, workgroups, threads, size):
        self._threads, self._size = threads, size
        self._bytes = np.full(workgroups * size, 0xFF, np.uint8)
        self._readers, self._writers = np.full((2, workgroups * size), -1, np.int8)

    def read(self, threads, starts, size):
        places, warps = self._places(threads, starts, size)
        self._exclude(self._writers[places], warps, "reads what another has written")
        self._readers[places] = warps
        return self._bytes[places]

    def write(self, threads, starts, rows):
        places, warps = self._places(threads, starts, rows.shape[1])
        self._exclude(self._readers[places], warps, "overwrites what another has read")
        self._writers[places] = warps
        self._bytes[places] = rows

    def of(self, workgroup):
        """Its bytes, with no check for races."""
        return self._bytes[workgroup * self._size :][: self._size]

    def pass_barrier(self):
        self._readers[:] = self._writers[:] = -1

    def _places(self, threads, starts, size):
        workgroups, own = np.divmod(threads, self._threads)
        starts = starts & 0xFFFFFFFF
        if (starts + size > self._size).any():
            raise Fault("an access outside the shared memory")
        return _bytes_at(starts, size) + workgroups[:, None] * self._size, own[:, None] // WARP

    @staticmethod
    def _exclude(earlier, warps, deed):
        if ((earlier >= 0) & (earlier != warps)).any():
            raise Fault(f"with no barrier in between, a warp {deed}")
