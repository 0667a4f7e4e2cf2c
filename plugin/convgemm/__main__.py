"""usage: python -m convgemm {iree-compile,iree-opt} ARGUMENTS..."""

import importlib
import sys

from . import _host, _tools


def main(arguments: list[str]) -> int | str:
    if not arguments or arguments[0] not in _host.TOOL_MAINS:
        return __doc__
    tool, *rest = arguments
    importlib.import_module("iree.compiler")
    try:
        _host.release()
    except _host.UnsupportedIreeError as error:
        return f"{tool}: error: {error}"
    return _tools.run(tool, rest)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
