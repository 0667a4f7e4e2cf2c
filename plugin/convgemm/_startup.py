"""What happens around `import iree.compiler`: the plugin loads, or requests for it are refused."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from . import _bridge, _host, _tools


@contextmanager
def plugin_attached() -> Iterator[None]:
    """Wraps the execution of the `iree.compiler` package."""
    script = _tools.script_that_asks_for_plugin()
    try:
        host = _host.find()
    except _host.UnsupportedIreeError as error:
        if script:
            raise SystemExit(f"{script}: error: {error}") from None
        refusal = str(error)
    else:
        with _host.loading_plugin(_bridge.connect(host)):
            yield
        _host.declare_dialect()
        _host.redirect_compile_functions(_tools.through_python)
        if script:
            _host.replace_script_main(script, lambda: _tools.run(script, sys.argv[1:]))
        return
    yield
    _refuse_in_python_api(refusal)


def _refuse_in_python_api(message: str) -> None:
    """Replaces IREE's "plugin is not registered" with the reason, where its API allows."""

    def checked(arguments: list[str]) -> list[str]:
        if _tools.asks_for_plugin(arguments):
            raise _host.UnsupportedIreeError(message)
        return arguments

    with suppress(ImportError, AttributeError):
        _host.redirect_compile_functions(checked)
    with suppress(ImportError, AttributeError):
        from iree.compiler.api import Session

        set_flags = Session.set_flags

        def set_checked_flags(session: Any, *flags: str) -> Any:
            return set_flags(session, *checked(list(flags)))

        Session.set_flags = set_checked_flags
