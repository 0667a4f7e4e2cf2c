"""Stand-ins for what the search runs in workers. A candidate's module is its script."""

import os
import signal
import time
from dataclasses import replace

from convgemm.tuning.tasks import Candidates
from convgemm.tuning.workers import WRONG, Failure

# The default comes first. A number is a time.
SCRIPTS = ("10", "wrong", "refused", "crash in build", "crash", "hang", "wrong later", "8", "9")
_measured = set()


def scripted(schedule):
    """Legal and distinct: nothing reads the limit of a schedule that is alone in its kernel."""
    return {script: replace(schedule, most_tiles=i) for i, script in enumerate(SCRIPTS)}


def list_candidates(schedules, task, most):
    return Candidates(schedules[:most], repeats=2)


def build(task, schedule, *_):
    script = SCRIPTS[schedule.most_tiles]
    if script == "refused":
        raise RuntimeError("too many registers")
    if script == "crash in build":
        os.kill(os.getpid(), signal.SIGKILL)
    return script


def prepare(task):
    pass


def measure(task, script, *_):
    if script == "crash":
        os.kill(os.getpid(), signal.SIGKILL)
    while script == "hang":
        time.sleep(1)
    if script == "wrong" or (script == "wrong later" and script in _measured):
        raise Failure(WRONG, "")
    _measured.add(script)
    return 1.0 if script == "wrong later" else float(script)
