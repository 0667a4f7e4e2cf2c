"""Branches and barriers. The threads that are furthest behind run next, so that warps rejoin."""

import numpy as np

from ptx import arithmetic, hopper, transfers, warps
from ptx.memory import WARP, Fault

_WHOLE_WARPS = warps.INSTRUCTIONS | hopper.WHOLE_WARPS
_INSTRUCTIONS = (
    arithmetic.INSTRUCTIONS | transfers.INSTRUCTIONS | hopper.INSTRUCTIONS | _WHOLE_WARPS
)
_RUNNING, _AWAITING_WARP, _AWAITING_PHASE, _AT_BARRIER, _DONE = range(5)


def execute(entry, machine):
    """Runs every thread to its end."""
    places, states = np.zeros(machine.count, int), np.full(machine.count, _RUNNING)
    phases = 0  # that had passed when the waiting threads last tried
    with np.errstate(all="ignore"):
        while (states != _DONE).any():
            if (states == _RUNNING).any():
                _advance(entry, machine, places, states)
            elif phases < (phases := sum(x.phase for x in machine.barriers.values())):
                states[states == _AWAITING_PHASE] = _RUNNING
            elif (states == _AWAITING_WARP).any():
                op = entry.instructions[places[states == _AWAITING_WARP][0]]
                raise Fault(f"only a part of a warp reaches {op.text}")
            elif (states == _AT_BARRIER).any():
                states[states == _AT_BARRIER] = _RUNNING
                machine.shared.pass_barrier()
            else:
                raise Fault("threads wait for a phase that never ends")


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
        stopped, state = threads[:0], _AWAITING_WARP
        if syncs_warp or op.name in _WHOLE_WARPS:
            stopped = _split(machine)
        elif "try_wait" in op.modifiers:
            stopped, state = threads[~hopper.has_flipped(machine, op)], _AWAITING_PHASE
        if stopped.size:
            places[stopped], states[stopped] = place, state
            threads = np.setdiff1d(threads, stopped)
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
