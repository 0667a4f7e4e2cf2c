"""Builds a layer or a model both ways, and has a worker check and time each."""

import re
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from convgemm_passes.model.schedule import Schedule

from .. import compiling, devices, sources
from ..errors import Error
from ..sources import Model
from ..survey import Convolution
from ..tuning import build, measure
from ..tuning.reference import CPU
from ..tuning.tasks import Task, list_candidates
from ..tuning.workers import ERROR, Failure, Worker
from . import runs, stock

type Outcome = float | Failure  # Microseconds, if it is right.

# For whole models, in which each layer's rounding reaches the next.
_F32_TOLERANCE, _COARSE_TOLERANCE = 1e-3, {"bf16": 1e-1, "other": 3e-2}


def stock_target(target: str) -> str:
    """Stock IREE cannot compile for these, but they run sm_80's PTX."""
    return "sm_80" if re.fullmatch("sm_(90|100)a?", target) else target


def tolerance(convolutions: Sequence[Convolution]) -> float:
    types = {x.problem.image.dtype for x in convolutions}
    target = convolutions[0].plan.target
    if types == {"f32"} and not (target.allows_tf32 or target.allows_winograd):
        return _F32_TOLERANCE
    return _COARSE_TOLERANCE["bf16" if "bf16" in types else "other"]


@dataclass(frozen=True)
class Comparison:
    target: str
    flags: Sequence[str]  # the user's
    worker: Worker
    timeout: float

    def layer(self, task: Task, schedule: Schedule) -> tuple[Outcome, Outcome]:
        """convgemm's, and stock IREE's."""
        call, repeats = self.worker.call, list_candidates(task, 1).repeats

        def ours() -> float:
            vmfb = call(build.build, task, schedule, repeats, False)
            call(measure.prepare, task)
            return call(runs.our_layer, task, vmfb, repeats, seconds=self.timeout)

        def theirs() -> float:
            alone, flags = stock.alone(task), [*self._stock_flags, "--iree-input-type=none"]
            repeating = [*flags, f"--iree-hal-benchmark-dispatch-repeat-count={repeats}"]
            with sources.opened(stock.module_text(alone)) as model, ThreadPoolExecutor() as pool:
                both = [x for x, _ in pool.map(compiling.to_bytes, [model] * 2, (flags, repeating))]
            call(measure.prepare, alone)
            return call(runs.stock_layer, alone, *both, repeats, seconds=self.timeout)

        return _outcome(ours), _outcome(theirs)

    def model(
        self, model: Model, function: str, inputs: runs.Arrays, allowed: float
    ) -> tuple[Outcome, Outcome]:
        """The CPU's module has the plugin's repairs of the front ends, but none of its kernels."""
        ours = [compiling.PLUGIN, *devices.target_flags(self.target), *self.flags]
        on_cpu = [compiling.PLUGIN, *CPU, *self._plain_flags]
        with ThreadPoolExecutor() as pool:
            reference, *both = (
                pool.submit(compiling.to_bytes, model, x) for x in (on_cpu, ours, self._stock_flags)
            )
        try:
            expected = self.worker.call(runs.results, reference.result()[0], function, inputs)
        except (Error, Failure) as error:
            cause = error.detail if isinstance(error, Failure) else error
            raise Error(f"IREE's CPU back end gives no reference for the model: {cause}") from None

        def run(side: int) -> float:
            arguments = both[side].result()[0], function, inputs, expected, allowed
            return self.worker.call(runs.model, *arguments, seconds=self.timeout)

        return _outcome(lambda: run(0)), _outcome(lambda: run(1))

    @property
    def _plain_flags(self) -> list[str]:
        return [x for x in self.flags if not x.startswith("--convgemm-") and x != compiling.PLUGIN]

    @property
    def _stock_flags(self) -> list[str]:
        return [*devices.target_flags(stock_target(self.target)), *self._plain_flags]


def _outcome(action: Callable[[], float]) -> Outcome:
    try:
        return action()
    except Error as error:
        return Failure(ERROR, str(error).rpartition("error: ")[2])
    except Failure as failure:
        return failure
