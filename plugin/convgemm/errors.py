"""What the Python API raises and warns of. A command prints either as one line."""

import importlib.util


class Error(Exception):
    """Something that the user can mend. The message names the cause."""


class Remark(UserWarning):
    """The compiler left a convolution to IREE, or could not use its tuned schedule."""


def require_extra(extra: str, module: str, purpose: str) -> None:
    if not importlib.util.find_spec(module.partition(".")[0]) or not importlib.util.find_spec(
        module
    ):
        raise Error(f"{purpose} needs {module}: pip install 'convgemm[{extra}]'")
