"""The command line of `convgemm explain`."""

import argparse
import dataclasses
import json
from pathlib import Path

from .. import commands, devices, files
from ..sources import Model
from ..survey import survey
from . import facts, page, text


def main(words: list[str]) -> int | str:
    parser = commands.parser("explain", "Shows what convgemm makes of each convolution.")
    parser.add_argument("--json", action="store_true", help="prints JSON in place of text")
    parser.add_argument("--html", type=Path, metavar="FILE", help="writes a page with pictures too")
    return commands.execute(parser, words, _explain)


def _explain(arguments: argparse.Namespace, model: Model, flags: list[str]) -> None:
    found = survey(model, [*devices.target_flags(arguments.target), *flags])
    report = facts.report(model.name, arguments.target, found)
    if arguments.html:
        with files.replacing(arguments.html, model) as draft:
            draft.write_text(page.page(report), "utf-8", "backslashreplace")
    if arguments.json:
        print(json.dumps(dataclasses.asdict(report, dict_factory=_without_pictures), indent=2))
    else:
        print(text.text(report))


def _without_pictures(fields: list[tuple[str, object]]) -> dict[str, object]:
    return {name: value for name, value in fields if name not in ("picture", "first_read")}
