"""What the tuner prints."""

import sys
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

from .history import History
from .tasks import Task

_CLEAR_LINE = "\r\033[K"


class Progress:
    """A row for each finished task. On a terminal, a counter runs below the rows."""

    def __init__(self, tasks: list[Task]) -> None:
        self._total, self._done, self._phase = len(tasks), 0, ""
        self._width = max(len(task.name) for task in tasks)
        self._seconds: defaultdict[str, float] = defaultdict(float)
        self._before = self._after = 0.0
        self._row("", "convolution", "uses", "before µs", "after µs", "speed-up", "trials")

    @contextmanager
    def phase(self, name: str) -> Iterator[None]:
        self._phase, start = name, time.monotonic()
        try:
            yield
        finally:
            self._seconds[name] += time.monotonic() - start
            self._status("")

    def count(self, done: int, total: int) -> None:
        self._status(f"{self._done + 1}/{self._total}: {self._phase} {done + 1} of {total}")

    def finished(self, task: Task, history: History) -> None:
        self._done += 1
        failures = Counter(trial["status"] for trial in history.failures().values())
        trials = ", ".join(f"{n} {x}" for x, n in {"ok": len(history.times()), **failures}.items())
        choice = history.choice if history.chosen and history.choice else {}
        before, after = choice.get("default_microseconds"), choice.get("microseconds")
        if before and after:
            self._before += task.count * before
            self._after += task.count * after
        place = f"{self._done}/{self._total}"
        self._row(place, task.name, str(task.count), *_figures(before, after), trials)

    def summarise(self) -> None:
        spent = ", ".join(f"{seconds:.0f} s {name}" for name, seconds in self._seconds.items())
        self._row("", "all uses", "", *_figures(self._before, self._after), f"({spent})")

    def _row(self, *cells: str) -> None:
        print(f"{{:>7}}  {{:{self._width}}}{{:>6}}{{:>11}}{{:>11}}{{:>10}}  {{}}".format(*cells))
        sys.stdout.flush()

    def _status(self, text: str) -> None:
        if sys.stderr.isatty():
            print(_CLEAR_LINE + text, end="", file=sys.stderr, flush=True)


def _figures(before: float | None, after: float | None) -> list[str]:
    ratio = f"{before / after:.2f}x" if before and after else "-"
    return [*(f"{time:.1f}" if time else "-" for time in (before, after)), ratio]
