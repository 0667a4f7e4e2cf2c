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


def measure(task: Task, vmfb: bytes, repeats: int, check: bool, span: float = _SECONDS) -> float:
    """Microseconds: what a call gains from one more run of the candidate's dispatches."""
    module, arguments = _load(vmfb, task.driver), _arguments(task)
    if check:
        verify(task, module.poisoned(*arguments))
    return gain(module.once, module.repeated, arguments, repeats, span)


def verify(task: Task, returned: Any) -> None:
    results = returned if isinstance(returned, tuple) else (returned,)
    for result, expected in zip(results, reference(task).results, strict=True):
        if mistake := expected.mistake(runtime.staged(result, _staging)):
            _arguments.cache_clear()  # It may have written over them.
            raise Failure(WRONG, mistake)


def gain(once: Any, repeated: Any, arguments: list[Any], repeats: int, span: float) -> float:
    """`span` is the seconds for which `repeated` is called."""
    short: list[float] = []
    long: list[float] = []
    while len(long) < 2 or sum(long) < span:
        long.append(seconds(repeated, arguments))
        short.append(seconds(once, arguments))
    more = min(long) - min(short)
    return 1e6 * (more / (repeats - 1) if more > 0 else min(long) / repeats)


def seconds(function: Any, arguments: list[Any]) -> float:
    start = time.perf_counter()
    result = function(*arguments)
    seconds = time.perf_counter() - start
    del result  # Freeing it is not part of the time.
    return seconds


_load = lru_cache(maxsize=8)(runtime.load)
_staging = lru_cache(maxsize=3)(runtime.staging_buffer)  # To pin memory takes longer than a copy.
reference = lru_cache(maxsize=1)(Reference)


@lru_cache(maxsize=1)
def _arguments(task: Task) -> list[Any]:
    return [runtime.to_device(x, task.driver) for x in reference(task).inputs]
