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
    remark(op, "left to IREE", reason)


def remark(op: ir.Operation, title: str, message: str) -> None:
    if not op.context.remarks_enabled:
        op.context.enable_remarks(missed_filter="convgemm")
    op.location.emit_remark(ir.RemarkKind.MISSED, title, category="convgemm", message=message)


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
