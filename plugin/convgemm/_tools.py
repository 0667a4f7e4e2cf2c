"""Runs iree-compile and iree-opt inside Python, since their native binaries have no interpreter."""

import os
import re
import signal
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from . import _bridge, _host

_REQUEST = re.compile(
    r"""
      (^|\s) --?iree-plugin [=\s] convgemm (\s|$)
    | (^|\s) --?convgemm-                       # One of our flags or passes.
    | ([(,] | -pipeline[=\s]) \s* convgemm-     # One of our passes in a pipeline.
    """,
    re.VERBOSE,
)


def asks_for_plugin(arguments: Iterable[str]) -> bool:
    """Whether a command line needs convgemm. A path that merely holds the name does not count."""
    return _REQUEST.search(" ".join(_words(arguments))) is not None


def _words(arguments: Iterable[str], open_files: frozenset[str] = frozenset()) -> Iterator[str]:
    """The arguments without their quotes, and with each `@file` replaced by what it holds."""
    for argument in arguments:
        word = re.sub("['\"]", "", argument)
        path = word[1:]
        if word.startswith("@") and os.path.isfile(path) and path not in open_files:
            yield from _words(os.fsdecode(Path(path).read_bytes()).split(), open_files | {path})
        else:
            yield word


def script_that_asks_for_plugin() -> str | None:
    """The name of this process, if it is one of IREE's console scripts and needs convgemm."""
    tool = os.path.basename(sys.argv[0]) if sys.argv else ""
    return tool if tool in _host.TOOL_MAINS and asks_for_plugin(sys.argv[1:]) else None


def through_python(command: list[str]) -> list[str]:
    """Turns a command for the native iree-compile into one that has convgemm, if it needs it."""
    if not asks_for_plugin(command[1:]):
        return command
    return [sys.executable, "-P", "-m", "convgemm", "iree-compile", *command[1:]]


def run(tool: str, arguments: list[str]) -> int:
    """Turns this process into `tool`, and returns its exit status."""
    _bridge.register_passes()
    if tool == "iree-opt":  # Between passes, a convolution is an unregistered op.
        arguments = ["--allow-unregistered-dialect", "--remarks-filter-missed=convgemm", *arguments]
    for number in (signal.SIGINT, signal.SIGPIPE):  # Python's handlers never run in native code.
        signal.signal(number, signal.SIG_DFL)
    return _host.call_main(tool, arguments)
