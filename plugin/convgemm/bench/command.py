"""The command line of `convgemm bench`."""

import argparse
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from .. import commands, devices
from ..errors import Error
from ..sources import Model
from ..survey import survey
from ..tuning.tasks import find_tasks
from ..tuning.workers import ERROR, Failure, LocalWorker
from .comparison import Comparison, Outcome, stock_target, tolerance
from .inputs import inputs


def main(words: list[str]) -> int | str:
    parser = commands.parser("bench", "Times and checks a model, with and without convgemm.")
    add = parser.add_argument
    add("--function", help="the function to run (default: main, or the only one)")
    add(
        "--input",
        type=Path,
        action="append",
        default=[],
        metavar="FILE.npy",
        help="one for each argument (default: random numbers)",
    )
    add(
        "--timeout",
        type=commands.count,
        default=60,
        help="seconds for one measurement (default: 60)",
    )
    return commands.execute(parser, words, _bench)


def _bench(arguments: argparse.Namespace, model: Model, flags: list[str]) -> None:
    target = arguments.target
    # Stock IREE has nothing to set beside fused layers. The whole model has them.
    compiler_flags = [*devices.target_flags(target), *flags, "--convgemm-separate-layers"]
    found = survey(model, compiler_flags)
    device = devices.suitable(target, devices.driver_of(target))
    names = list(found.arguments)
    function = arguments.function or (names[0] if len(names) == 1 else "main")
    if function not in names:
        raise Error(f"{model.name} has no function {function!r}: give --function one of {names}")
    data = inputs(function, found.arguments[function], arguments.input)
    tasks = find_tasks(model.path, compiler_flags, model.name)
    schedules = {(x.problem, x.gemm): x.plan.schedule for x in found.convolutions}

    print(f"{model.name} on {device.name}")
    print(f"convgemm compiles for {target}, and stock IREE for {stock_target(target)}\n")
    table = Table([task.name for task in tasks])
    with closing(LocalWorker()) as worker:
        comparison = Comparison(target, flags, worker, arguments.timeout)
        for task in tasks:
            outcomes = comparison.layer(task, schedules[task.problem, task.gemm])
            table.add(task.name, task.count, *outcomes)
        allowed = tolerance(found.convolutions)
        table.add("whole model", "", *comparison.model(model, function, data, allowed))
    print("\nEach time is of a result that agrees with the CPU's.")
    for line in (*found.notes, *table.their_failures, *table.our_failures[1:]):
        print(line)
    if table.our_failures:
        raise Error(table.our_failures[0])


class Table:
    """Prints each row as it comes."""

    def __init__(self, names: Sequence[str]) -> None:
        self._width = max(map(len, names))
        self.our_failures: list[str] = []
        self.their_failures: list[str] = []
        self._print("convolution", "uses", "convgemm µs", "stock µs", "speed-up")

    def add(self, name: str, uses: object, ours: Outcome, theirs: Outcome) -> None:
        sides = ("convgemm", ours, self.our_failures), ("stock IREE", theirs, self.their_failures)
        for who, outcome, failures in sides:
            if isinstance(outcome, Failure):
                failures.append(f"{name}: {who}: {_cell(outcome)}: {outcome.detail}")
        ratio = (
            "-"
            if isinstance(ours, Failure) or isinstance(theirs, Failure)
            else f"{theirs / ours:.2f}x"
        )
        self._print(name, str(uses), _cell(ours), _cell(theirs), ratio)

    def _print(self, *cells: str) -> None:
        print(f"{{:{self._width}}}{{:>6}}{{:>13}}{{:>13}}{{:>10}}".format(*cells), flush=True)


def _cell(outcome: Outcome) -> str:
    if isinstance(outcome, Failure):
        return "fails" if outcome.status == ERROR else outcome.status
    return f"{outcome:.1f}"
