"""The command line of `convgemm tune`."""

import argparse
import os
from pathlib import Path

from convgemm_passes import database

from .. import commands
from ..devices import target_flags
from ..errors import require_extra
from ..sources import Model
from . import TuningError
from .progress import Progress
from .search import Search, Settings
from .tasks import find_tasks
from .workers import LocalWorker, Worker


def main(words: list[str]) -> int | str:
    parser = commands.parser(
        "tune", "Measures schedules for each convolution of a model, and records the fastest."
    )
    add, count = parser.add_argument, commands.count
    add("--db", required=True, type=Path, help="the database to create or extend")
    add("--trials", type=count, default=50, help="schedules for each convolution (default: 50)")
    add("--jobs", type=count, help="builds at once (default: one for each CPU)")
    add("--timeout", type=count, default=30, help="seconds for one measurement (default: 30)")
    add("--ray", metavar="ADDRESS", help="builds and measures on this Ray cluster")
    return commands.execute(parser, words, _tune, "interrupted; the same command resumes")


def _tune(arguments: argparse.Namespace, model: Model, flags: list[str]) -> None:
    if arguments.ray:
        require_extra("ray", "ray", "--ray")
    with database.updating(arguments.db):
        pass  # A database that cannot be used is refused before any work.
    tasks = find_tasks(model.path, [*target_flags(arguments.target), *flags], model.name)
    driver = tasks[0].driver
    # Only CUDA's driver gains by it. An open device of software Vulkan even keeps a core busy.
    preload = driver == "cuda" and not arguments.ray
    settings = Settings(arguments.db, arguments.trials, arguments.timeout, preload)
    workers, progress, hopeless = _workers(arguments, driver), Progress(tasks), []
    with Search(settings, *workers, progress) as search:
        for task, history in search.run(tasks):
            progress.finished(task, history)
            if not history.chosen:
                cause = next((x.get("detail") for x in history.failures().values()), "")
                hopeless.append(f"no schedule works for {task.name}: {cause}")
    progress.summarise()
    if hopeless:
        raise TuningError(hopeless[0])
    print(f"Compile with --iree-plugin=convgemm --convgemm-tuning-db={arguments.db}")


def _workers(arguments: argparse.Namespace, driver: str) -> tuple[list[Worker], list[Worker]]:
    """The builders and the measurers."""
    if arguments.ray:
        from . import cluster

        return cluster.connect(arguments.ray, driver, arguments.jobs)
    jobs = arguments.jobs or len(os.sched_getaffinity(0))
    return [LocalWorker() for _ in range(jobs)], [LocalWorker()]
