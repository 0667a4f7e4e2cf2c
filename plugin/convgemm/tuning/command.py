"""The command line of `convgemm tune`."""

import argparse
import importlib.util
import os
import sys
from pathlib import Path

from convgemm_passes import database

from . import TuningError
from .progress import Progress
from .search import Search, Settings
from .tasks import find_tasks
from .workers import LocalWorker, Worker

_INTERRUPTED = 130


def main(words: list[str]) -> int | str:
    parser = _parser()
    arguments, flags = parser.parse_known_args(words)
    if stray := [word for word in flags if not word.startswith("--")]:
        parser.error(f"cannot place {stray[0]!r}: write the compiler's flags as --name=value")
    try:
        _tune(arguments, flags)
    except (TuningError, database.DatabaseError) as error:
        return f"convgemm tune: error: {error}"
    except KeyboardInterrupt:
        print("convgemm tune: interrupted; the same command resumes", file=sys.stderr)
        return _INTERRUPTED
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "convgemm tune",
        description="Measures schedules for each convolution of a model, and records the fastest.",
        epilog="Any other --name=value goes to iree-compile.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("model", type=Path, help="what iree-compile would take")
    add("--target", required=True, help="sm_90, gfx942, or a Vulkan target such as llvmpipe")
    add("--db", required=True, type=Path, help="the database to create or extend")
    add("--trials", type=_count, default=50, help="schedules for each convolution (default: 50)")
    add("--jobs", type=_count, help="builds at once (default: one for each CPU)")
    add("--timeout", type=_count, default=30, help="seconds for one measurement (default: 30)")
    add("--ray", metavar="ADDRESS", help="builds and measures on this Ray cluster")
    return parser


def _count(word: str) -> int:
    if not word.isdecimal() or not 0 < int(word) < 10**9:
        raise argparse.ArgumentTypeError(f"{word!r} is not a positive whole number")
    return int(word)


def target_flags(target: str) -> list[str]:
    if target.startswith("sm_"):
        return ["--iree-hal-target-device=cuda", f"--iree-cuda-target={target}"]
    if target.startswith("gfx"):
        return ["--iree-hal-target-device=hip", f"--iree-rocm-target={target}"]
    return ["--iree-hal-target-device=vulkan", f"--iree-vulkan-target={target}"]


def _tune(arguments: argparse.Namespace, flags: list[str]) -> None:
    if not arguments.model.is_file():
        raise TuningError(f"{arguments.model} is not a file")
    if arguments.ray and not importlib.util.find_spec("ray"):
        raise TuningError("--ray needs Ray: pip install 'convgemm[ray]'")
    with database.updating(arguments.db):
        pass  # A database that cannot be used is refused before any work.
    tasks = find_tasks(arguments.model, [*target_flags(arguments.target), *flags])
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
