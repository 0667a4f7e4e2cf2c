"""How the tuning database spells convolutions, targets and schedules.

Users' files hold these spellings: changing one takes a new format version and a migration.
"""

import dataclasses
import json
import typing
from typing import Any

from .model.conv import Operand, Window
from .model.implicit_gemm import Problem
from .model.program import Program
from .model.schedule import Schedule
from .model.size import Parameter, Size
from .model.target import Target

type Json = dict[str, Any]


def key(problem: Problem, target: Target) -> Json:
    """What a record is for. It names each field, so that no change to a class can change it."""
    return {
        "target": {"backend": target.backend, "arch": target.arch},
        "allows": _allows(problem, target),
        **_layer(problem),
    }


def _layer(problem: Problem) -> Json:
    conv, prologue = problem.conv, problem.prologue
    fused = {
        "prologue": prologue
        and {"extras": list(map(_operand, prologue.extras)), **_program(prologue.program)},
        "addend": problem.addend and _layer(problem.addend),
        "tail": problem.tail and _layer(problem.tail),
        "head": problem.head and _layer(problem.head),
        "outlets": [_layer(x) | {"combiner": x.combiner} for x in problem.outlets],
        "outlets only": not problem.stores_result,
    }
    return {
        "convolution": {
            "direction": conv.direction,
            "batch": _size(conv.batch),
            "groups": _size(conv.groups),
            "channels": _size(conv.channels),
            "filters": _size(conv.filters),
            "windows": [_window(window) for window in conv.windows],
        },
        "tensors": {
            "image": _operand(problem.image),
            "filter": problem.filter and _operand(problem.filter),
            "result": _operand(problem.result),
            "extras": [_operand(extra) for extra in problem.extras],
        },
        "epilogue": _program(problem.epilogue),
        **{name: layer for name, layer in fused.items() if layer},
    }


def _program(program: Program) -> Json:
    return {
        "steps": [[x.op, list(x.operands), x.dtype, x.attributes] for x in program.steps],
        "result": program.result,
    }


def _allows(problem: Problem, target: Target) -> list[str]:
    """The user's permissions that bear on this convolution."""
    taps = [window.taps for window in problem.conv.windows]
    relevant = {
        "tf32": target.allows_tf32 and problem.image.dtype == "f32",
        "winograd": target.allows_winograd and taps.count(3) == 2,
    }
    return [name for name, allowed in relevant.items() if allowed]


def _window(window: Window) -> Json:
    return {
        "size": _size(window.size),
        "taps": _size(window.taps),
        "outputs": _size(window.outputs),
        "stride": window.stride,
        "dilation": window.dilation,
        "pad": _size(window.pad),
        "spacing": window.spacing,
        "flipped": window.flipped,
    } | ({"repeats": window.repeats} if window.repeats > 1 else {})


def _operand(operand: Operand) -> Json:
    stored = {"type": operand.dtype, "layout": list(operand.layout)}
    part = operand.part
    return stored | ({"part": [part.start, part.length, part.pitch]} if part else {})


def _size(size: Size) -> object:
    return f"?{size.index}" if isinstance(size, Parameter) else size


def write_schedule(schedule: Schedule) -> Json:
    """Every field is written, so a default that changes does not change a stored schedule."""
    return typing.cast(Json, json.loads(json.dumps(dataclasses.asdict(schedule))))


def read_schedule(stored: object) -> Schedule:
    """Raises `ValueError`. A field that is younger than the record gets its default."""
    return typing.cast(Schedule, _read(Schedule, stored))


def _read(kind: Any, stored: object) -> Any:
    if isinstance(kind, type) and dataclasses.is_dataclass(kind) and isinstance(stored, dict):
        hints = typing.get_type_hints(kind)
        if unknown := stored.keys() - hints.keys():
            raise ValueError(f"this release has no field {min(unknown)!r}")
        try:
            return kind(**{name: _read(hints[name], x) for name, x in stored.items()})
        except TypeError:
            raise ValueError("a field is missing") from None
    if typing.get_origin(kind) is tuple and isinstance(stored, list):
        return tuple(_read(typing.get_args(kind)[0], x) for x in stored)
    if type(stored) is not kind:
        raise ValueError(f"{stored!r} has the wrong type")
    return stored
