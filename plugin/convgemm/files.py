"""Output files that are either complete or untouched."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .errors import Error
from .sources import Model


@contextmanager
def replacing(path: Path, model: Model) -> Iterator[Path]:
    """Yields a draft, which takes the place of `path` if the block succeeds."""
    if os.path.isdir(path):
        raise Error(f"cannot write {path}: it is a folder")
    if os.path.realpath(path) == os.path.realpath(model.name):
        raise Error(f"cannot write {path}: it is the model")
    is_stream = os.path.exists(path) and not os.path.isfile(path)  # Such as /dev/stdout.
    real = Path(os.path.realpath(path))
    try:
        with tempfile.TemporaryDirectory(dir=None if is_stream else real.parent) as folder:
            draft = Path(folder, "draft")
            yield draft
            if is_stream:
                with draft.open("rb") as source, path.open("wb") as stream:
                    shutil.copyfileobj(source, stream)
            else:
                draft.replace(real)
    except OSError as error:
        raise Error(f"cannot write {path}: {error.strerror}") from None
