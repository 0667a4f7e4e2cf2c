"""ldmatrix, stmatrix, shfl and mma.sync, which whole warps run together.

A register of a warp is a matrix of 8 rows of 16 bytes, and each four lanes hold a row.
"""

import numpy as np

from ptx.memory import WARP
from ptx.syntax import members
from ptx.values import FLOATS

ELEMENTS = FLOATS | {"tf32": np.float32, "s8": np.int8, "u8": np.uint8}


def _load_matrices(machine, op):
    """Each eight lanes give the places of one matrix's rows."""
    results = members(op.operands[0])
    threads, starts = (
        x.reshape(-1, 4, 8)[:, : len(results)].ravel()
        for x in (machine.active, machine.address(op.operands[1]))
    )
    rows = machine.shared.read(threads, starts, 16).view(np.uint16)
    matrices = rows.reshape(-1, len(results), 8, 8)
    if "trans" in op.modifiers:
        matrices = matrices.swapaxes(2, 3)
    for i, result in enumerate(results):
        machine.set(result, matrices[:, i].flatten().view(np.uint32), "b32")


def _store_matrices(machine, op):
    """Four of them."""
    rows = machine.gather(op.operands[1], "u4").reshape(-1, 8, 4, 4, 4).transpose(0, 3, 1, 2, 4)
    machine.shared.write(machine.active, machine.address(op.operands[0]), rows.reshape(-1, 16))


def _shuffle(machine, op):
    """From one lane to all."""
    result, source, lane = op.operands[:3]
    machine.set(result, machine.bits(source)[int(lane) :: WARP].repeat(WARP), "b32")


def _multiply(machine, op):
    """m16n8. A's registers go down its rows and then along K. B's hold its columns as rows."""
    kind, a_kind, b_kind, _ = op.modifiers[-4:]
    results, a, b, sums = map(members, op.operands)
    warps = len(machine.active) // WARP

    def along_k(registers, kind):
        mask = np.uint32(0xFFFFE000 if kind == "tf32" else 0xFFFFFFFF)
        rows = ((machine.bits(x).astype("u4") & mask).view(ELEMENTS[kind]) for x in registers)
        return np.concatenate([x.reshape(warps, 8, -1) for x in rows], 2).astype(np.float64)

    columns, totals = along_k(b, b_kind), [machine.get(x, kind) for x in sums]
    halves = [np.einsum("wmk,wnk->wmn", along_k(a[i::2], a_kind), columns) for i in (0, 1)]
    products = [half.reshape(-1, 2)[:, i] for half in halves for i in (0, 1)]
    for result, total, product in zip(results, totals, products, strict=True):
        machine.set(result, total + product.astype(total.dtype), kind)


INSTRUCTIONS = {
    "ldmatrix": _load_matrices,
    "mma": _multiply,
    "shfl": _shuffle,
    "stmatrix": _store_matrices,
}
