"""`convgemm.compile`. The compiler runs in a child process, which shares no state with threads."""

import os
import re
import signal
import subprocess
import tempfile
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, overload

from iree.compiler.tools.binaries import find_tool

from . import _tools, devices, files, sources
from .errors import Error, Remark
from .sources import Model

PLUGIN = "--iree-plugin=convgemm"
# The compiler writes its input's path into the module. Under this name, that is always the same.
INPUT = "/dev/stdin"

_REMARK = re.compile(
    r'^(.*?):? ?remark: \[Missed\] (.*) \| Category:convgemm \| Remark="?(.*?)"?(?:, RemarkId.*)?$',
    re.MULTILINE,
)
_UNKNOWN_TARGET = re.compile("Unknown (ROCM|Vulkan) target|no description of its GPU")
_TARGET_FLAG = re.compile("--iree-(?:cuda|rocm|vulkan)-target=(.*)")


@dataclass(frozen=True)
class Note:
    """One of convgemm's remarks."""

    location: str
    title: str
    reason: str

    def __str__(self) -> str:
        return f"{self.location}: {self.title}: {self.reason}"


@overload
def compile(
    source: Any,
    example_inputs: Sequence[Any] | None = None,
    *,
    target: str | None = None,
    flags: Sequence[str] = (),
    output: None = None,
) -> bytes: ...


@overload
def compile(
    source: Any,
    example_inputs: Sequence[Any] | None = None,
    *,
    target: str | None = None,
    flags: Sequence[str] = (),
    output: str | os.PathLike[str],
) -> Path: ...


def compile(
    source: Any,
    example_inputs: Sequence[Any] | None = None,
    *,
    target: str | None = None,
    flags: Sequence[str] = (),
    output: str | os.PathLike[str] | None = None,
) -> bytes | Path:
    """Compiles a model with convgemm, for `convgemm.load` or the stock IREE runtime.

    Args:
        source: the path of an MLIR or ONNX file, MLIR text or bytecode, a `torch.nn.Module` or a
            `torch.export.ExportedProgram`.
        example_inputs: for a `torch.nn.Module`, a tensor for each argument.
        target: such as "sm_90", "gfx942" or "llvmpipe". By default, this machine's GPU.
        flags: more of iree-compile's flags, such as "--convgemm-strict".
        output: a file to write. Its path is then returned in place of the module's bytes.

    Raises `convgemm.Error`. Each convolution that is left to IREE gives a `convgemm.Remark`.
    """
    if isinstance(flags, str):
        raise Error(f"flags must be a list, such as [{flags!r}]")
    flags = [
        PLUGIN,
        *devices.target_flags(devices.best().target if target is None else target),
        *flags,
    ]
    result: bytes | Path
    with sources.opened(source, example_inputs) as model:
        if output is None:
            result, notes = to_bytes(model, flags)
        else:
            with files.replacing(result := Path(output), model) as draft:
                notes = run(model, flags, draft)
    for note in notes:
        warnings.warn(str(note), Remark, stacklevel=2)
    return result


def to_bytes(model: Model, flags: Sequence[str]) -> tuple[bytes, list[Note]]:
    with tempfile.TemporaryDirectory() as folder:
        notes = run(model, flags, Path(folder, "module"))
        return Path(folder, "module").read_bytes(), notes


def ir_before(name: str, model: Model, flags: Sequence[str]) -> tuple[str, list[Note]]:
    """The module as one of convgemm's passes meets it, with its locations.

    It has its weights: a flag that elides them would also keep the passes from folding them.
    """
    with tempfile.TemporaryDirectory() as folder:
        dump = (f"--mlir-print-ir-before={name}", f"--mlir-print-ir-tree-dir={folder}")
        stop = ("--compile-to=preprocessing", "--mlir-print-debuginfo")
        notes = run(model, [PLUGIN, *flags, *dump, *stop], Path(os.devnull))
        return "".join(x.read_text() for x in Path(folder).rglob("*.mlir")), notes


def run(model: Model, flags: Sequence[str], output: Path) -> list[Note]:
    """Runs iree-compile. It has the plugin only if the flags ask for it."""
    command = _tools.through_python([find_tool("iree-compile"), INPUT, *flags, f"-o={output}"])
    with model.path.open("rb") as source:
        quick_crash = os.environ | {"LLVM_DISABLE_SYMBOLIZATION": "1"}
        finished = subprocess.run(command, stdin=source, capture_output=True, env=quick_crash)
    log = finished.stderr.decode(errors="replace")
    named = [found[1] for flag in flags if (found := _TARGET_FLAG.fullmatch(flag))]
    if named and _UNKNOWN_TARGET.search(log):
        raise Error(
            f"unknown target {named[-1]!r}: name an architecture such as sm_90 or gfx942, "
            "or a Vulkan target such as ampere or llvmpipe"
        )
    if "outer module does not contain a vm.module" in log:
        raise Error(f"{model.name} has no public function")
    if finished.returncode:
        cause = first_error(log).replace(INPUT, model.name)
        if finished.returncode < 0 and "error: " not in cause:
            cause = f"the compiler was ended by a signal: {signal.strsignal(-finished.returncode)}"
        error = Error(f"cannot compile {model.name}: {cause}")
        error.__cause__ = RuntimeError(log.replace(INPUT, model.name)[:10_000])
        raise error
    notes = (found.groups() for found in _REMARK.finditer(log))
    return [Note(place.replace(INPUT, model.name), *rest) for place, *rest in notes]


def first_error(log: str) -> str:
    found = re.search(r".*\berror: .*", log) or re.search(r"\S.*", log)
    return found[0] if found else "the compiler gave no reason"
