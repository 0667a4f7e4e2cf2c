"""The search. Each GPU takes a task; their candidates are all built, and then all measured."""

import math
import queue
import statistics
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from convgemm_passes.model.schedule import Schedule

from . import TuningError
from .build import build
from .history import History
from .measure import measure, open_device, prepare
from .progress import Progress
from .tasks import Candidates, Task, list_candidates
from .workers import Failure, Worker

_FINALISTS, _ROUNDS = 4, 7
_MARGIN = 0.99  # A winner takes less than this much of the default's time in all rounds but one.
_BUILD_SECONDS = 300


@dataclass(frozen=True)
class Settings:
    database: Path
    trials: int
    timeout: float
    preload: bool  # The builders share the measurer's GPU and the driver's cache.


class Search:
    """Owns its workers: leaving its `with` block ends them."""

    def __init__(
        self,
        settings: Settings,
        builders: Sequence[Worker],
        measurers: Sequence[Worker],
        progress: Progress,
    ) -> None:
        self._settings, self._progress = settings, progress
        self._builders, self._measurers = builders, measurers
        self._idle: queue.LifoQueue[Worker] = queue.LifoQueue()
        for builder in builders:
            self._idle.put(builder)
        self._building = ThreadPoolExecutor(len(builders))
        self._measuring = ThreadPoolExecutor(len(measurers))

    def __enter__(self) -> "Search":
        return self

    def __exit__(self, *_: object) -> None:
        for worker in (*self._builders, *self._measurers):
            worker.close()
        for threads in (self._building, self._measuring):
            threads.shutdown(cancel_futures=True)

    def run(self, tasks: Sequence[Task]) -> Iterator[tuple[Task, History]]:
        """Yields each task as it is finished."""
        driver, width = tasks[0].driver, len(self._measurers)
        opened = [self._measuring.submit(x.call, open_device, driver) for x in self._measurers]
        listed = [self._on_builder(list_candidates, x, self._settings.trials) for x in tasks]
        for device in opened:
            _required(device.result, f"cannot open a {driver} device")
        spaces = [_required(x.result, "cannot list schedules") for x in listed]
        for start in range(0, len(tasks), width):
            batch = zip(tasks[start:], spaces[start:], self._measurers, strict=False)
            jobs = [_Job(*each, self._settings, self._progress) for each in batch]
            with self._progress.phase("building"):
                self._build(jobs)
            with self._progress.phase("measuring"):
                list(self._measuring.map(_Job.run, jobs))
            yield from ((job.task, job.history) for job in jobs)

    def _build(self, jobs: list["_Job"]) -> None:
        prepared = [self._measuring.submit(job.prepare) for job in jobs if job.needed]
        builds = [
            (job, x, self._on_builder(build, job.task, x, job.repeats, self._settings.preload))
            for job in jobs
            for x in job.needed
        ]
        for done, (job, schedule, module) in enumerate(builds):
            self._progress.count(done, len(builds))
            try:
                job.modules[schedule] = module.result()
            except Failure as failure:
                job.history.add(schedule, Failure(failure.status, f"building: {failure.detail}"))
        for each in prepared:
            each.result()

    def _on_builder[T](self, function: Callable[..., T], *arguments: object) -> Future[T]:
        def call() -> T:
            builder = self._idle.get()
            try:
                return builder.call(function, *arguments, seconds=_BUILD_SECONDS)
            finally:
                self._idle.put(builder)

        return self._building.submit(call)


class _Job:
    """What is left to do for one task. All its times come from one device."""

    def __init__(
        self,
        task: Task,
        space: Candidates,
        measurer: Worker,
        settings: Settings,
        progress: Progress,
    ) -> None:
        self.task, self.repeats, self._default = task, space.repeats, space.default
        self._measurer, self._timeout, self._progress = measurer, settings.timeout, progress
        self.history = History(settings.database, task)
        tried = self.history.tried()
        self._new = [x for x in space.schedules if x not in tried]
        done = not self._new and self.history.is_settled
        self.needed = [] if done else self._new + self._finalists()
        self.modules: dict[Schedule, bytes] = {}

    def prepare(self) -> None:
        _required(
            lambda: self._measurer.call(prepare, self.task),
            f"cannot prepare the data for {self.task.name}",
        )

    def run(self) -> None:
        for done, schedule in enumerate(self._new):
            self._progress.count(done, len(self._new))
            if schedule in self.modules and (time := self._time(schedule, check=True)):
                self.history.add(schedule, time)
        while finalists := [x for x in self._finalists() if x in self.modules]:
            if rounds := self._compare(finalists):
                best, medians = winner(rounds, self._default), _medians(rounds)
                self.history.choose(best, medians[best], medians.get(self._default))
                return

    def _compare(self, finalists: list[Schedule]) -> dict[Schedule, list[float]]:
        """Times them in turn, so that a drift reaches them all. One that fails drops out."""
        rounds: dict[Schedule, list[float]] = {x: [] for x in finalists}
        for turn in range(_ROUNDS):
            for schedule in list(rounds):
                if time := self._time(schedule, check=turn == 0):
                    rounds[schedule].append(time)
                else:
                    del rounds[schedule]
        return rounds

    def _finalists(self) -> list[Schedule]:
        times = self.history.times()
        fastest = sorted(times, key=times.__getitem__)[:_FINALISTS]
        entrants = (self._default, self.history.chosen, *fastest)
        return [x for x in dict.fromkeys(entrants) if x and x in times]

    def _time(self, schedule: Schedule, check: bool) -> float | None:
        """Records a failure, and then gives None."""
        self.prepare()  # The worker may be new, and this is not the candidate's time.
        call = (measure, self.task, self.modules[schedule], self.repeats, check)
        try:
            return self._measurer.call(*call, seconds=self._timeout)
        except Failure as failure:
            self.history.add(schedule, failure)
            return None


def winner(rounds: dict[Schedule, list[float]], default: Schedule) -> Schedule:
    """The fastest of those that beat the default by more than noise could, or else the default."""

    def beats_default(times: list[float]) -> bool:
        rivals = rounds.get(default, [math.inf] * len(times))
        return sum(x >= _MARGIN * y for x, y in zip(times, rivals, strict=True)) <= 1

    medians = _medians({x: times for x, times in rounds.items() if beats_default(times)})
    return min(medians, key=medians.__getitem__, default=default)


def _medians(rounds: dict[Schedule, list[float]]) -> dict[Schedule, float]:
    return {x: statistics.median(times) for x, times in rounds.items()}


def _required[T](action: Callable[[], T], message: str) -> T:
    try:
        return action()
    except Failure as failure:
        raise TuningError(f"{message}: {failure.detail}") from None
