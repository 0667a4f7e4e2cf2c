"""How a pass fails, and how it says that it left something alone."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from iree.compiler import ir

from .options import Options


class CompileError(Exception):
    """Ends the compilation with a message at `location`."""

    def __init__(self, location: ir.Location, message: str) -> None:
        super().__init__(message)
        self.location = location


def leave(op: ir.Operation, reason: str, options: Options) -> None:
    """Reports a convolution that stays as it is, for IREE to compile."""
    if options.strict:
        raise CompileError(
            op.location,
            f"convgemm cannot take this convolution: {reason} "
            "(without --convgemm-strict it is left to IREE)",
        )
    if not op.context.remarks_enabled:
        op.context.enable_remarks(missed_filter="convgemm")
    op.location.emit_remark(
        ir.RemarkKind.MISSED, "left to IREE", category="convgemm", message=reason
    )


@contextmanager
def located(op: ir.Operation) -> Iterator[None]:
    """Reports any fault in the body at the operation that it was working on."""
    location = op.location
    try:
        yield
    except CompileError:
        raise
    except Exception:
        raise CompileError(location, f"convgemm failed here:\n{traceback.format_exc()}") from None
