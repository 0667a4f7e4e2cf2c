"""Everything that depends on IREE's private parts. See docs/iree-releases.md."""

import ctypes
import importlib
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from . import _elf

if TYPE_CHECKING:
    from iree.compiler import ir


@dataclass(frozen=True)
class Release:
    name: str
    abi_hash: int


# By `iree.compiler.version.VERSION`, which names the nightly build that became the release.
RELEASES = {"3.14.0rc20261115": Release("3.14.0", abi_hash=0x7D741BBCEF443127)}

# Hidden, then exported: the order of host::Functions in native/host.h.
HIDDEN_FUNCTIONS = (
    "_ZN4mlir13iree_compiler15PluginRegistrar14registerPluginESt10unique_ptrINS0_26AbstractPluginRegistrationESt14default_deleteIS3_EE",
    "_ZN4mlir12registerPassERKSt8functionIFSt10unique_ptrINS_4PassESt14default_deleteIS2_EEvEE",
    "_ZN4llvm2cl14OptionCategory16registerCategoryEv",
    "_ZN4mlir13iree_compiler13OptionsBinder3optIbbJN4llvm2cl4descENS4_3catEEEEvNS3_9StringRefERT0_DpT1_",
    "_ZN4mlir13iree_compiler13OptionsBinder3optINSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEES8_JN4llvm2cl4descENSA_3catEEEEvNS9_9StringRefERT0_DpT1_",
    "_ZN4mlir13iree_compiler13OptionsBinder14printArgumentsB5cxx11Eb",
)
EXPORTED_FUNCTIONS = (
    "mlirCreateExternalPass",
    "mlirOpPassManagerAddOwnedPass",
    "mlirExternalPassSignalFailure",
    "mlirOperationGetContext",
)

TOOL_MAINS = {"iree-compile": "ireeCompilerRunMain", "iree-opt": "ireeOptRunMain"}

_OPERATION_CAPSULE = b"iree.compiler.ir.Operation._CAPIPtr"
_new_capsule = ctypes.PYFUNCTYPE(
    ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p
)(("PyCapsule_New", ctypes.pythonapi))


class UnsupportedIreeError(RuntimeError):
    """The installed IREE is not one that the plugin can be loaded into."""


@dataclass(frozen=True)
class Host:
    abi_hash: int
    functions: tuple[int, ...]  # Their addresses in this process.


def find() -> Host:
    """Checks the installed compiler's version and locates its functions, without starting it."""
    known = release()
    path = library_path()
    try:
        offsets = _elf.symbol_offsets(path, HIDDEN_FUNCTIONS)
    except (OSError, LookupError) as error:
        raise UnsupportedIreeError(
            f"convgemm needs the stock wheel of IREE {known.name}: {error}"
        ) from None
    library = ctypes.CDLL(str(path))
    exported = [ctypes.c_size_t.from_buffer(library[name]).value for name in EXPORTED_FUNCTIONS]
    base = _elf.load_address(exported[0])
    return Host(known.abi_hash, (*(base + offset for offset in offsets), *exported))


def release() -> Release:
    """The version check."""
    try:
        version = importlib.import_module("iree.compiler.version").VERSION
    except (ImportError, AttributeError):
        version = "of an unknown version"
    if version not in RELEASES:
        supported = ", ".join(known.name for known in RELEASES.values())
        raise UnsupportedIreeError(
            f"convgemm supports IREE {supported}, but iree-base-compiler is {version}"
        )
    return RELEASES[version]


def library_path() -> Path:
    return Path(sys.modules["iree.compiler"].__path__[0], "_mlir_libs", "libIREECompiler.so")


@contextmanager
def loading_plugin(library: str) -> Iterator[None]:
    """Makes a compiler that starts in this block load `library`. Later children do not see it."""
    others = os.environ.get("IREE_LOAD_PLUGINS")
    os.environ["IREE_LOAD_PLUGINS"] = f"{others},{library}" if others else library
    try:
        yield
    finally:
        del os.environ["IREE_LOAD_PLUGINS"]
        if others is not None:
            os.environ["IREE_LOAD_PLUGINS"] = others


def call_main(tool: str, arguments: list[str]) -> int:
    """Runs the tool's native `main`, which works once in a process."""
    words = [os.fsencode(word) for word in (tool, *arguments)]
    argv = (ctypes.c_char_p * (len(words) + 1))(*words)
    return int(ctypes.CDLL(str(library_path()))[TOOL_MAINS[tool]](len(words), argv))


def replace_script_main(tool: str, main: Callable[[], int]) -> None:
    """Makes the console script call `main` where it would start the native binary."""
    name = f"iree.compiler.tools.scripts.{tool.replace('-', '_')}.__main__"
    script: Any = importlib.import_module(name)
    script.main = main


def redirect_compile_functions(rewrite: Callable[[list[str]], list[str]]) -> None:
    """Passes the command that `compile_str` or `compile_file` is about to run through `rewrite`."""
    core: Any = importlib.import_module("iree.compiler.tools.core")
    build = core.build_compile_command_line
    core.build_compile_command_line = lambda *args, **kwargs: rewrite(build(*args, **kwargs))


def declare_dialect() -> None:
    """The bindings try to import a dialect's module whenever they wrap one of its operations.

    They remember only a success, and the failures would take a third of the passes' time.
    """
    name = "iree.compiler.dialects.convgemm"
    sys.modules[name] = ModuleType(name)


def borrow_operation(pointer: int) -> "ir.Operation":
    """Wraps the compiler's operation without taking ownership of its context."""
    from iree.compiler import ir

    op = ir.Operation._CAPICreate(_new_capsule(pointer, _OPERATION_CAPSULE, None))
    if sys.getrefcount(op.context) <= 2:
        # Only `op` holds this wrapper, which would destroy the context when collected.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(op.context))
    return op
