"""Loads, stores and cp.async."""

from dataclasses import dataclass

import numpy as np

from ptx import hopper
from ptx.syntax import members
from ptx.values import width


def _space(machine, op):
    return machine.shared if "shared" in op.modifiers else machine.memory


def _load(machine, op):
    results, place, kind = members(op.operands[0]), op.operands[1], op.modifiers[-1]
    if op.modifiers[0].startswith("param"):
        machine.set(results[0], machine.address(place), "b64")
        return
    size = width(kind) // 8
    rows = _space(machine, op).read(machine.active, machine.address(place), size * len(results))
    columns = rows.view(f"{'i' if kind.startswith('s') else 'u'}{size}").T
    for result, column in zip(results, columns, strict=True):
        machine.set(result, column, "b64")


def _store(machine, op):
    place, sources = op.operands
    rows = machine.gather(sources, f"u{width(op.modifiers[-1]) // 8}")
    _space(machine, op).write(machine.active, machine.address(place), rows)


@dataclass(frozen=True)
class _Copy:
    """Each field has a row for each thread."""

    threads: np.ndarray
    groups: np.ndarray
    starts: np.ndarray
    rows: np.ndarray

    def only(self, chosen):
        return _Copy(*(field[chosen] for field in vars(self).values()))


def _copy_asynchronously(machine, op):
    """A copy spoils its destination at once, and arrives only when its thread waits for it."""
    match op.modifiers[1]:
        case "commit_group":
            machine.groups[machine.active] += 1
        case "wait_group":
            _wait(machine, int(op.operands[0]))
        case "wait_all":
            _wait(machine, -1)
        case "mbarrier":
            _wait(machine, -1)
            for barrier in hopper.barriers(machine, op.operands[0]):
                barrier.update(1)
        case "bulk":  # The other forms only fetch into L2, or wait for nothing.
            if "tensor" in op.modifiers:
                hopper.copy_tensor(machine, op)
        case _:
            _start(machine, *op.operands)


def _start(machine, destination, source, size, extent):
    """`extent` is the number of bytes to read, or a predicate that says to read none."""
    threads, size, starts = machine.active, int(size), machine.address(destination)
    if extent.lstrip("!").startswith("%p"):
        counts = np.where(machine.get(extent, "pred"), 0, size)
    else:
        counts = machine.get(extent, "s32")
    rows, reads = np.zeros((len(threads), size), np.uint8), counts > 0
    rows[reads] = machine.memory.read(threads[reads], machine.address(source)[reads], size)
    rows *= np.arange(size) < counts[:, None]
    machine.shared.write(threads, starts, np.full_like(rows, 0xFF))
    machine.copies.append(_Copy(threads, machine.groups[threads], starts, rows))


def _wait(machine, pending):
    """For all but the last `pending` groups."""
    first_pending = np.zeros(machine.count, int)
    first_pending[machine.active] = machine.groups[machine.active] - pending
    copies, machine.copies = machine.copies, []
    for copy in copies:
        due = copy.groups < first_pending[copy.threads]
        machine.shared.write(copy.threads[due], copy.starts[due], copy.rows[due])
        if not due.all():
            machine.copies.append(copy.only(~due))


INSTRUCTIONS = {"cp": _copy_asynchronously, "ld": _load, "st": _store}
