"""Runs one pass so that it either completes or leaves the module as it was."""

import traceback
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from iree.compiler import ir

from .diagnostics import CompileError
from .options import Options


@dataclass(frozen=True)
class Pass:
    name: str
    function: Callable[[ir.Operation, Options], None]
    summary: str
    # Where IREE runs it: ahead of input conversion, or at the end of preprocessing.
    hook: Literal["input", "preprocessing"] = "preprocessing"

    def run(self, module: ir.Operation, options: Options) -> bool:
        """Returns whether the pass succeeded. A failure is reported as a diagnostic."""
        with module.context, module.location:
            backup = module.clone(ip=False).operation
            try:
                self.function(module, options)
            except BaseException as error:
                self._report(error, module)
                _restore(module, backup)
                return False
            finally:
                backup.erase()
        return True

    def _report(self, error: BaseException, module: ir.Operation) -> None:
        if isinstance(error, CompileError):
            error.location.emit_error(str(error))
        else:
            module.location.emit_error(f"{self.name} failed:\n{traceback.format_exc()}")


def _restore(module: ir.Operation, backup: ir.Operation) -> None:
    body = module.regions[0].blocks[0]
    for op in reversed(list(body)):
        op.operation.erase()
    for op in list(backup.regions[0].blocks[0]):
        body.append(op)
    for name in backup.attributes:
        module.attributes[name] = backup.attributes[name]
