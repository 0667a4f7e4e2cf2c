"""What the database holds about one task."""

from contextlib import suppress
from pathlib import Path

from convgemm_passes import database, records
from convgemm_passes.graph.tuned import legal_schedule
from convgemm_passes.model.schedule import Schedule, ScheduleError
from convgemm_passes.records import Json

from .tasks import Task
from .workers import WRONG, Failure


class History:
    """Each change is in the file when its method returns, merged with those of other tuners."""

    def __init__(self, path: Path, task: Task) -> None:
        self._path, self._task, self._problem = path, task, task.contraction
        self._known: dict[str, Schedule | None] = {}
        self._record = database.find(database.read(path), task.key)

    @property
    def choice(self) -> Json | None:
        return self._record.get("choice")

    @property
    def chosen(self) -> Schedule | None:
        """The choice, if it is still legal and no trial has failed with it."""
        schedule = self._legal(self.choice["schedule"]) if self.choice else None
        return schedule if schedule in self.times() else None

    @property
    def is_settled(self) -> bool:
        """Whether the choice was made in view of every trial."""
        current = self.choice and self.choice.get("trials") == len(self._record["trials"])
        return bool(current and self.chosen)

    def tried(self) -> set[Schedule]:
        """Where nothing has worked, the machine may be to blame: only a wrong result counts."""
        outcomes, works = self._outcomes(), bool(self.times())
        return {x for x, trial in outcomes.items() if works or trial["status"] == WRONG}

    def times(self) -> dict[Schedule, float]:
        return {x: t["microseconds"] for x, t in self._outcomes().items() if _is_ok(t)}

    def failures(self) -> dict[Schedule, Json]:
        return {x: trial for x, trial in self._outcomes().items() if not _is_ok(trial)}

    def add(self, schedule: Schedule, outcome: float | Failure) -> None:
        trial: Json
        if isinstance(outcome, Failure):
            trial = {"status": outcome.status, "detail": outcome.detail}
        else:
            trial = {"status": database.OK, "microseconds": round(outcome, 3)}
        trial["schedule"] = records.write_schedule(schedule)
        with database.updating(self._path) as document:
            self._record = database.find(document, self._task.key)
            self._record["trials"].append(trial)
            if not _is_ok(trial) and self.choice and not self.chosen:
                self._record["choice"] = None

    def choose(self, schedule: Schedule, time: float, default_time: float | None) -> None:
        choice = {
            "microseconds": round(time, 3),
            "default_microseconds": default_time and round(default_time, 3),
            "trials": len(self._record["trials"]),
            "schedule": records.write_schedule(schedule),
        }
        with database.updating(self._path) as document:
            self._record = database.find(document, self._task.key)
            if schedule not in self.failures():  # Another tuner may have seen it fail.
                self._record["choice"] = (self.choice or {}) | choice

    def _outcomes(self) -> dict[Schedule, Json]:
        """The last trial of each schedule that is still legal. A wrong result is final."""
        outcomes: dict[Schedule, Json] = {}
        for trial in self._record["trials"]:
            schedule = self._legal(trial["schedule"])
            if schedule and outcomes.get(schedule, {}).get("status") != WRONG:
                outcomes[schedule] = trial
        return outcomes

    def _legal(self, stored: Json) -> Schedule | None:
        if (text := str(stored)) not in self._known:
            self._known[text] = None
            with suppress(ScheduleError):
                self._known[text] = legal_schedule(stored, self._problem, self._task.target)
        return self._known[text]


def _is_ok(trial: Json) -> bool:
    return bool(trial["status"] == database.OK)
