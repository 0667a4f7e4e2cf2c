"""What runs on a device. It does so in a worker, which a faulty kernel may take down."""

import statistics
from typing import Any

import numpy as np
import numpy.typing as npt

from .. import runtime
from ..loading import load
from ..tuning import measure
from ..tuning.tasks import Task
from ..tuning.workers import WRONG, Failure
from . import stock

type Arrays = list[npt.NDArray[Any]]

_SECONDS, _FEWEST_CALLS = 0.2, 3


def our_layer(task: Task, vmfb: bytes, repeats: int) -> float:
    return measure.measure(task, vmfb, repeats, check=True, span=_SECONDS)


def stock_layer(task: Task, once: bytes, repeated: bytes, repeats: int) -> float:
    """Checks and times it as the tuner does a candidate."""
    pairs = zip(measure.reference(task).inputs, stock.shapes(task), strict=True)
    arguments = [runtime.to_device(x.reshape(shape), task.driver) for x, shape in pairs]
    first, second = (runtime.load(vmfb, task.driver).main for vmfb in (once, repeated))
    measure.verify(task, first(*arguments))
    return measure.gain(first, second, arguments, repeats, _SECONDS)


def results(vmfb: bytes, function: str, inputs: Arrays) -> Arrays:
    return _listed(load(vmfb)[function](*inputs))


def model(vmfb: bytes, function: str, inputs: Arrays, expected: Arrays, tolerance: float) -> float:
    """The median microseconds of a call whose inputs are on the device."""
    module = load(vmfb)
    call = module[function]
    worst = max(map(error, _listed(call(*inputs)), expected), default=0)
    if worst > tolerance:
        raise Failure(WRONG, f"it differs from the CPU by {worst:.1e}; {tolerance:g} is allowed")
    arguments = list(map(module.to_device, inputs))
    times: list[float] = []
    while len(times) < _FEWEST_CALLS or sum(times) < _SECONDS:
        times.append(measure.seconds(call, arguments))
    return 1e6 * statistics.median(times)


def error(actual: npt.NDArray[Any], expected: npt.NDArray[Any]) -> float:
    """The largest, over an element's own magnitude plus the tensor's RMS."""
    actual, expected = actual.astype(np.float64), expected.astype(np.float64)
    finite = np.isfinite(expected)
    if not np.array_equal(actual[~finite], expected[~finite], equal_nan=True):
        return np.inf
    actual, expected = actual[finite], expected[finite]
    scale = abs(expected) + np.sqrt(expected @ expected / max(expected.size, 1))
    errors = abs(actual - expected) / np.maximum(scale, np.finfo(np.float32).tiny)
    return float(np.nan_to_num(errors, nan=np.inf).max(initial=0))


def _listed(returned: Any) -> Arrays:
    several = returned if isinstance(returned, tuple) else (returned,)
    return [np.asarray(x) for x in several if x is not None]
