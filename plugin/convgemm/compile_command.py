"""The command line of `convgemm compile`."""

import argparse
import sys
from pathlib import Path

from . import commands, compiling, devices, files
from .sources import Model


def main(words: list[str]) -> int | str:
    parser = commands.parser("compile", "Compiles a model with convgemm.")
    parser.add_argument("-o", "--output", required=True, type=Path, help="the module to write")
    return commands.execute(parser, words, _compile)


def _compile(arguments: argparse.Namespace, model: Model, flags: list[str]) -> None:
    flags = [compiling.PLUGIN, *devices.target_flags(arguments.target), *flags]
    with files.replacing(arguments.output, model) as draft:
        for note in compiling.run(model, flags, draft):
            print(note, file=sys.stderr)
