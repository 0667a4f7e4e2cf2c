"""The state of one launch. An instruction acts on all of the `active` threads at once."""

import numpy as np

from ptx.memory import WARP, GlobalMemory, SharedMemory
from ptx.syntax import members
from ptx.values import decode, encode

_UNDEFINED = 0x7FFF7FFF  # NaN, as one float or as two halves


class Machine:
    def __init__(self, entry, workgroups, threads, shared_bytes, buffers, constants):
        self.threads, self.count = threads, workgroups * threads
        self.active = np.arange(self.count)
        self.memory = GlobalMemory(buffers)
        self.shared = SharedMemory(workgroups, threads, shared_bytes)
        self.copies = []  # of cp.async, that nothing has waited for
        self.groups = np.zeros(self.count, int)  # of them, that each thread has committed
        self.barriers, self.maps = {}, {}  # Hopper's, by their addresses
        self.has_compared_nan = False
        workgroup, thread = np.divmod(self.active.astype(np.uint64), np.uint64(threads))
        self._registers = {"%tid.x": thread, "%ctaid.x": workgroup, "%laneid": thread % WARP}
        self._symbols = dict(zip(entry.parameters, [*self.memory.starts, *constants], strict=True))
        self._symbols |= dict.fromkeys(entry.shared, 0)

    def bits(self, operand):
        if operand in self._registers:
            return self._registers[operand][self.active]
        if operand.startswith("!"):
            return self.bits(operand[1:]) ^ np.uint64(1)
        return np.full(len(self.active), self._constant(operand) % (1 << 64), np.uint64)

    def get(self, operand, kind):
        return decode(self.bits(operand), kind)

    def set(self, register, numbers, kind):
        if register not in self._registers:
            self._registers[register] = np.full(self.count, _UNDEFINED, np.uint64)
        self._registers[register][self.active] = encode(numbers, kind)

    def gather(self, operand, kind):
        """The bytes of a list of registers, as a row for each thread."""
        columns = [self.bits(x).astype(kind) for x in members(operand)]
        return np.stack(columns, 1).view(np.uint8)

    def address(self, operand):
        base, _, offset = operand.strip("[]").partition("+")
        return self.get(base, "s64") + int(offset or 0)

    def _constant(self, operand):
        if operand in self._symbols:
            return self._symbols[operand]
        if operand.startswith("%r"):
            return _UNDEFINED
        if operand.startswith("%p"):
            return 1
        return int(operand.replace("0f", "0x", operand.startswith("0f")).rstrip("U"), 0)
