"""mbarrier, TMA and wgmma, without clusters.

TMA and wgmma finish at once. The barriers order them, so they skip shared memory's check for races.
"""

from dataclasses import dataclass

import numpy as np

from ptx.memory import WARP, Fault
from ptx.syntax import members
from ptx.warps import ELEMENTS

_WGMMA_SWIZZLES = (16, 128, 64, 32)


@dataclass
class _Barrier:
    count: int
    arrived: int = 0
    awaited_bytes: int = 0
    phase: int = 0

    def update(self, arrivals=0, size=0):
        self.arrived, self.awaited_bytes = self.arrived + arrivals, self.awaited_bytes + size
        if self.arrived > self.count:
            raise Fault("too many threads arrive at a barrier")
        if self.arrived == self.count and not self.awaited_bytes:
            self.arrived, self.phase = 0, self.phase + 1


def _shared_places(machine, operand):
    """For each thread, its workgroup and an address."""
    workgroups = machine.active // machine.threads
    return list(zip(workgroups.tolist(), machine.address(operand).tolist(), strict=True))


def barriers(machine, operand):
    return [machine.barriers[x] for x in _shared_places(machine, operand)]


def has_flipped(machine, op):
    """For each thread at a try_wait, whether the phase of that parity is over."""
    phases = np.array([x.phase for x in barriers(machine, op.operands[1])])
    return phases % 2 != machine.get(op.operands[2], "s32")


def _mbarrier(machine, op):
    if op.modifiers[0] == "init":
        for place in _shared_places(machine, op.operands[0]):
            machine.barriers[place] = _Barrier(int(op.operands[1]))
    elif op.modifiers[0] == "try_wait":
        machine.set(op.operands[0], has_flipped(machine, op), "pred")
    else:
        for barrier in barriers(machine, op.operands[1]):
            barrier.update(1, int(op.operands[2]) if "expect_tx" in op.modifiers else 0)


def _tensor_map(machine, op):
    """A map's fields are kept beside the memory, by its address."""
    if op.modifiers[0] == "replace":
        place, *axis, value = op.operands
        for draft, x in zip(_shared_places(machine, place), machine.get(value, "s64"), strict=True):
            machine.maps.setdefault(draft, {})[op.modifiers[2], *map(int, axis)] = int(x)
    else:
        drafts, places = _shared_places(machine, op.operands[1]), machine.address(op.operands[0])
        machine.maps |= {x: dict(machine.maps[y]) for x, y in zip(places, drafts, strict=True)}


def _swizzled(places, span):
    return places ^ (places >> 7) % (span // 16) << 4


def copy_tensor(machine, op):
    """What lies outside the tensor is zeros."""
    destination, source, corner, *_, barrier = op.operands
    corners = np.stack([machine.get(x, "s32") for x in members(corner)], 1)
    copies = _shared_places(machine, destination), machine.address(source), corners
    for (workgroup, start), place, at, done in zip(
        *copies, barriers(machine, barrier), strict=True
    ):
        fields = machine.maps[place]
        width, span = 1 << fields["elemtype",], 16 << fields["swizzle_mode",]
        sources, inside = np.array(fields["global_address",]), np.array(True)
        for i in reversed(range(fields["rank",] + 1)):
            xs = at[i] + np.arange(0, fields["box_dim", i], fields["element_stride", i])
            sources = np.add.outer(sources, xs * fields.get(("global_stride", i - 1), width))
            inside = np.logical_and.outer(inside, (xs >= 0) & (xs < fields["global_dim", i]))
        if start % 128 or (sources[..., 0] % 16).any() or max(sources.shape) > 256:
            raise Fault("TMA cannot copy this box")
        rows = np.zeros((*sources.shape, width), np.uint8)
        rows[inside] = machine.memory.read(None, sources[inside], width)
        machine.shared.of(workgroup)[_swizzled(start + np.arange(rows.size), span)] = rows.ravel()
        done.update(size=-rows.size)


def _factor(memory, descriptor, rows, kind, turned):
    """32 bytes of K for each of the rows."""
    start, leading, stride = ((descriptor >> x) % (1 << 14) * 16 for x in (0, 16, 32))
    span, row, byte = _WGMMA_SWIZZLES[descriptor >> 62], rows[:, None], np.arange(32)
    line, along = (byte // 2, 2 * row + byte % 2) if turned else (row, byte)
    if turned and span == 16:
        leading, stride = stride, leading
    places = start + line // 8 * stride + line % 8 * span + along // span * leading + along % span
    return memory[_swizzled(places, span)].view(ELEMENTS[kind]).astype(np.float64)


def _wgmma(machine, op):
    """Each warp has 16 of the 64 rows."""
    if op.modifiers[0] != "mma_async":
        return
    (sums, *descriptors), (kind, *kinds) = op.operands[:3], op.modifiers[-3:]
    sums, turned, products = members(sums), [x == "1" for x in op.operands[6:] or "00"], []
    leaders = (x[::WARP].tolist() for x in (machine.active, *map(machine.bits, descriptors)))
    for thread, *pair in zip(*leaders, strict=True):
        memory, top = machine.shared.of(thread // machine.threads), thread // WARP % 4 * 16
        rows = top + np.arange(16), np.arange(2 * len(sums))
        a, b = (_factor(memory, *x) for x in zip(pair, rows, kinds, turned, strict=True))
        products.append((a @ b.T).reshape(2, 8, -1, 4, 2).transpose(1, 3, 2, 0, 4))
    for register, product in zip(sums, np.reshape(products, (-1, len(sums))).T, strict=True):
        total = machine.get(register, kind)
        machine.set(register, total + product.astype(total.dtype), kind)


def _elect(machine, op):
    machine.set(op.operands[0].removeprefix("_|"), machine.active % WARP == 0, "pred")


def _nothing(machine, op):
    pass


WHOLE_WARPS = {"elect": _elect, "wgmma": _wgmma}
INSTRUCTIONS = {"mbarrier": _mbarrier, "tensormap": _tensor_map}
INSTRUCTIONS |= dict.fromkeys(("fence", "prefetch", "setmaxnreg"), _nothing)
