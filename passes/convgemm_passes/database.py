"""The tuning database: one JSON file, which several processes may read and update at once.

Records stay as the JSON that they were read as, so a rewrite keeps what it does not understand.
"""

import fcntl
import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .records import Json

FORMAT, VERSION = "convgemm-tuning", 1
OK = "ok"  # The status of a trial that gave the right result.

_UNFOLDED = 4  # levels: the file, its records, a record, and its key, choice and trials


class DatabaseError(Exception):
    """The file cannot be used. The message names it."""


def read(path: Path) -> Json:
    try:
        document = json.loads(path.read_bytes())  # From bytes, it takes any byte order mark.
    except OSError as error:
        raise DatabaseError(f"cannot read the tuning database {path}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise DatabaseError(f"{path} is damaged, or is not a tuning database: {error}") from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise DatabaseError(f"{path} is not a convgemm tuning database")
    match document:
        case {"version": int(version)} if version > VERSION:
            raise DatabaseError(
                f"{path} has format version {version}, and this release reads up to version "
                f"{VERSION}: upgrade convgemm"
            )
        case {"version": 1, "records": list(records)}:
            for number, record in enumerate(records, 1):
                if not _is_record(record):
                    raise DatabaseError(f"{path} is damaged: record {number} is malformed")
            return document
    raise DatabaseError(f"{path} is damaged: it needs a version and a list of records")


def find(document: Json, key: Json) -> Json:
    """The record for a key. An empty one is added to the document if it has none."""
    records: list[Json] = document["records"]
    for record in records:
        if record["key"] == key:
            return record
    records.append({"key": key, "choice": None, "trials": []})
    return records[-1]


@contextmanager
def updating(path: Path) -> Iterator[Json]:
    """Yields the newest contents, and then replaces the file in one step. It may be missing."""
    real = Path(os.path.realpath(path))
    try:
        with open(f"{real}.lock", "a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            empty = {"format": FORMAT, "version": VERSION, "records": []}
            document = read(path) if real.exists() else empty
            yield document
            _replace(real, _text(document) + "\n")
    except OSError as error:
        raise DatabaseError(f"cannot write the tuning database {path}: {error.strerror}") from None


def _replace(path: Path, text: str) -> None:
    draft = Path(f"{path}.draft")
    with draft.open("w") as file:
        file.write(text)
        file.flush()
        os.fsync(file.fileno())
    if path.exists():
        shutil.copymode(path, draft)
    draft.replace(path)


def _text(value: object, depth: int = 0) -> str:
    """JSON with a line for each trial."""
    if depth == _UNFOLDED or not value or not isinstance(value, dict | list):
        return json.dumps(value)
    if isinstance(value, dict):
        ends, lines = "{}", [f"{json.dumps(k)}: {_text(v, depth + 1)}" for k, v in value.items()]
    else:
        ends, lines = "[]", [_text(item, depth + 1) for item in value]
    indent = "\n" + "  " * depth
    return ends[0] + ",".join(f"{indent}  {line}" for line in lines) + indent + ends[1]


def _is_record(record: object) -> bool:
    match record:
        case {"key": dict(), "trials": list(trials), **rest}:
            choice = rest.get("choice")
            return all(map(_is_trial, trials)) and (choice is None or _is_choice(choice))
    return False


def _is_choice(choice: object) -> bool:
    match choice:
        case {"schedule": dict(), "microseconds": int() | float(), **rest}:
            return isinstance(rest.get("default_microseconds"), int | float | None)
    return False


def _is_trial(trial: object) -> bool:
    match trial:
        case {"schedule": dict(), "status": str(status), **rest}:
            return status != OK or isinstance(rest.get("microseconds"), int | float)
    return False
