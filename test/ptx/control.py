"""Branches and barriers. The threads that are furthest behind run next, so that warps rejoin."""

import numpy as np

from ptx import arithmetic, transfers, warps
from ptx.memory import WARP, Fault

_INSTRUCTIONS = arithmetic.INSTRUCTIONS | transfers.INSTRUCTIONS | warps.INSTRUCTIONS
_RUNNING, _AWAITING_WARP, _AT_BARRIER, _DONE = range(4)


def execute(entry, machine):
    """Runs every thread to its end."""
    places, states = np.zeros(machine.count, int), np.full(machine.count, _RUNNING)
    with np.errstate(all="ignore"):
        while (states != _DONE).any():
            if (states == _RUNNING).any():
                _advance(entry, machine, places, states)
            elif (states == _AWAITING_WARP).any():
                op = entry.instructions[places[states == _AWAITING_WARP][0]]
                raise Fault(f"only a part of a warp reaches {op.text}")
            else:
                states[states == _AT_BARRIER] = _RUNNING
                machine.shared.pass_barrier()


def _advance(entry, machine, places, states):
    """Runs some threads until they branch, wait, or catch up with others."""
    place = places[states == _RUNNING].min()
    movable = states <= _AWAITING_WARP
    threads, others = np.flatnonzero(movable & (places == place)), set(np.unique(places[movable]))
    states[threads] = _RUNNING
    while True:
        op, machine.active = entry.instructions[place], threads
        if op.guard:
            machine.active = threads[machine.get(op.guard, "pred") == 1]
        syncs_warp = op.modifiers[:1] == ("warp",)
        if (syncs_warp or op.name in warps.INSTRUCTIONS) and (split := _split(machine)).size:
            places[split], states[split] = place, _AWAITING_WARP
            threads = np.setdiff1d(threads, split)
            if not threads.size:
                return
            continue
        place += 1
        if op.name in ("bra", "ret", "bar", "barrier") and not syncs_warp:
            break
        if machine.active.size and not syncs_warp:
            _run(machine, op)
        if place in others:
            places[threads] = place
            return
    places[threads] = place
    if op.name == "bra":
        places[machine.active] = entry.labels[op.operands[0]]
    else:
        states[machine.active] = _DONE if op.name == "ret" else _AT_BARRIER


def _split(machine):
    """The active threads whose warps are not wholly active."""
    warp = machine.active - machine.active % machine.threads % WARP
    return machine.active[np.bincount(warp)[warp] < WARP]


def _run(machine, op):
    try:
        _INSTRUCTIONS[op.name](machine, op)
    except Exception as error:
        error.add_note(f"in {op.text}")
        raise
