"""Checks and times a candidate on the device. It runs in a worker, which it may take down."""

import time
from functools import lru_cache
from typing import Any

from .. import runtime
from .reference import Reference
from .tasks import Task
from .workers import WRONG, Failure

_SECONDS = 0.01  # of calls, for one time


def open_device(driver: str) -> None:
    runtime.config(driver)


def prepare(task: Task) -> None:
    """The slow part of a task's first measurement."""
    _arguments(task)


def measure(task: Task, vmfb: bytes, repeats: int, check: bool) -> float:
    """Microseconds: what a call gains from one more run of the candidate's dispatches."""
    module, arguments = _load(vmfb, task.driver), _arguments(task)
    if check and (
        mistake := _reference(task).mistake(runtime.to_host(module.poisoned(*arguments)))
    ):
        _arguments.cache_clear()  # It may have written over them.
        raise Failure(WRONG, mistake)
    once, repeated = module.once, module.repeated
    short: list[float] = []
    long: list[float] = []
    while len(long) < 2 or sum(long) < _SECONDS:
        long.append(_seconds(repeated, arguments))
        short.append(_seconds(once, arguments))
    gain = min(long) - min(short)
    return 1e6 * (gain / (repeats - 1) if gain > 0 else min(long) / repeats)


def _seconds(function: Any, arguments: list[Any]) -> float:
    start = time.perf_counter()
    result = function(*arguments)
    seconds = time.perf_counter() - start
    del result  # Freeing it is not part of the time.
    return seconds


_load = lru_cache(maxsize=8)(runtime.load)
_reference = lru_cache(maxsize=1)(Reference)


@lru_cache(maxsize=1)
def _arguments(task: Task) -> list[Any]:
    return [runtime.to_device(x, task.driver) for x in _reference(task).inputs]
