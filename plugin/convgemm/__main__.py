"""usage: convgemm COMMAND [--help] ARGUMENTS...

compile       compiles a model for a GPU
explain       shows what convgemm makes of each convolution
bench         times and checks a model, with and without convgemm
tune          measures schedules on this machine's GPU
doctor        checks the installation and the devices
iree-compile  IREE's own tools, with the plugin loaded
iree-opt"""

import importlib
import sys

from . import _host, _tools

_COMMANDS = {
    "compile": "compile_command",
    "explain": "explain.command",
    "bench": "bench.command",
    "tune": "tuning.command",
    "doctor": "doctor",
}


def main(arguments: list[str] | None = None) -> int | str:
    tool, *rest = (sys.argv[1:] if arguments is None else arguments) or [""]
    if tool in ("-h", "--help"):
        print(__doc__)
        return 0
    if tool not in (*_COMMANDS, *_host.TOOL_MAINS):
        return f"convgemm: error: there is no command {tool!r}\n{__doc__}" if tool else __doc__
    if tool != "doctor":  # It has more to say of a broken IREE.
        importlib.import_module("iree.compiler")
        try:
            _host.release()
        except _host.UnsupportedIreeError as error:
            return f"{tool}: error: {error}"
    if tool in _host.TOOL_MAINS:
        return _tools.run(tool, rest)
    status: int | str = importlib.import_module(f"convgemm.{_COMMANDS[tool]}").main(rest)
    return status


if __name__ == "__main__":
    sys.exit(main())
