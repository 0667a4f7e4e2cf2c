"""What the commands that take a model have in common."""

import argparse
import os
import shlex
import signal
import sys
from collections.abc import Callable
from pathlib import Path

from convgemm_passes.database import DatabaseError

from . import devices, sources
from .errors import Error
from .sources import Model


class _Parser(argparse.ArgumentParser):
    def convert_arg_line_to_args(self, arg_line: str) -> list[str]:
        return shlex.split(arg_line)


def parser(name: str, description: str) -> argparse.ArgumentParser:
    result = _Parser(
        f"convgemm {name}",
        description=description,
        epilog="Any other --name=value goes to iree-compile. @FILE reads arguments from a file.",
        allow_abbrev=False,
        fromfile_prefix_chars="@",
    )
    result.add_argument(
        "model", help="MLIR text or bytecode, an .onnx file, or - for standard input"
    )
    result.add_argument(
        "--target",
        help="sm_90, gfx942, or a Vulkan target such as llvmpipe (default: this machine's GPU)",
    )
    return result


def count(word: str) -> int:
    if not word.isdecimal() or not 0 < int(word) < 10**9:
        raise argparse.ArgumentTypeError(f"{word!r} is not a positive whole number")
    return int(word)


def execute(
    parser: argparse.ArgumentParser,
    words: list[str],
    action: Callable[[argparse.Namespace, Model, list[str]], None],
    interrupted: str = "interrupted",
) -> int | str:
    """Gives `action` the model and the user's compiler flags. Returns what `sys.exit` takes."""
    try:
        arguments, flags = parser.parse_known_args(words)
    except (ValueError, RecursionError) as error:
        parser.error(f"cannot read a file of arguments: {error}")
    if stray := [word for word in flags if not word.startswith("--")]:
        parser.error(f"cannot place {stray[0]!r}: write the compiler's flags as --name=value")
    try:
        source = sys.stdin.buffer.read() if arguments.model == "-" else Path(arguments.model)
        with sources.opened(source) as model:
            if arguments.target is None:
                arguments.target = devices.best().target
            action(arguments, model, flags)
        sys.stdout.flush()
    except (Error, DatabaseError) as error:
        return f"{parser.prog}: error: {error}"
    except KeyboardInterrupt:
        print(f"{parser.prog}: {interrupted}", file=sys.stderr)
        return 128 + signal.SIGINT
    except BrokenPipeError:  # The reader has left, as `head` does.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    return 0
