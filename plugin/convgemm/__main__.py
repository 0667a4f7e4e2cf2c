"""usage: convgemm {tune,iree-compile,iree-opt} ARGUMENTS..."""

import importlib
import sys

from . import _host, _tools


def main(arguments: list[str] | None = None) -> int | str:
    tool, *rest = (sys.argv[1:] if arguments is None else arguments) or [""]
    if tool in ("-h", "--help"):
        print(__doc__)
        return 0
    if tool not in ("tune", *_host.TOOL_MAINS):
        return __doc__
    importlib.import_module("iree.compiler")
    try:
        _host.release()
    except _host.UnsupportedIreeError as error:
        return f"{tool}: error: {error}"
    if tool == "tune":
        from .tuning import command

        return command.main(rest)
    return _tools.run(tool, rest)


if __name__ == "__main__":
    sys.exit(main())
