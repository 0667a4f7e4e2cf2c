"""Runs IREE's compiler in this process."""

import os
import tempfile
from collections.abc import Sequence
from contextlib import suppress

from iree.compiler.api import Output, Session, Source

from ..compiling import first_error


def open_session(flags: Sequence[str]) -> tuple[Session, tuple[str, ...]]:
    """Also returns the flags that it took. The rest exist only on iree-compile's command line."""
    session, accepted = Session(), []
    for flag in flags:
        with suppress(ValueError):
            session.set_flags(flag)
            accepted.append(flag)
    return session, tuple(accepted)


def flags_of(session: Session) -> dict[str, str]:
    pairs = (flag.removeprefix("--").partition("=") for flag in session.get_flags())
    return {name: value for name, _, value in pairs}


def compile_text(session: Session, text: str) -> bytes:
    """Raises `RuntimeError` with the first diagnostic. It borrows the process's standard error."""
    session.set_flags("--iree-input-type=none")
    with (
        tempfile.TemporaryFile() as log,
        session.invocation() as invocation,
        Output.open_membuffer() as output,
    ):
        invocation.enable_console_diagnostics()
        console = os.dup(2)
        os.dup2(log.fileno(), 2)
        try:
            source = Source.wrap_buffer(session, text.encode() + b"\0")
            succeeded = invocation.parse_source(source) and invocation.execute()
        finally:
            os.dup2(console, 2)
            os.close(console)
        if not succeeded:
            log.seek(0)
            raise RuntimeError(first_error(log.read().decode(errors="replace")))
        invocation.output_vm_bytecode(output)
        return bytes(output.map_memory())
