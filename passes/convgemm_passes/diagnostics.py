"""How a pass fails, and how it says that it left something alone."""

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
    op.location.emit_remark(f"convgemm left this convolution to IREE: {reason}")
