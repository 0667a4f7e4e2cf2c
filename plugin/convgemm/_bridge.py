"""Declares the flags and passes to the native shim, and runs a pass when the compiler asks."""

import ctypes
import functools
import importlib.util
import os
import threading
import traceback
from typing import TYPE_CHECKING, Any

from convgemm_passes.options import FLAGS, Options

from . import _host

if TYPE_CHECKING:
    from convgemm_passes.runner import Pass

_ActivateCallback = ctypes.CFUNCTYPE(ctypes.c_bool)
_RunCallback = ctypes.CFUNCTYPE(
    ctypes.c_bool,
    ctypes.c_char_p,
    ctypes.c_void_p,
    ctypes.POINTER(ctypes.c_char_p),
    ctypes.c_size_t,
)

_passes: "dict[str, Pass]" = {}
_passes_lock = threading.Lock()


def connect(host: _host.Host) -> str:
    """Prepares the shim for the compiler, and returns the name under which it is loaded."""
    shim = _shim()
    functions = (ctypes.c_void_p * len(host.functions))(*host.functions)
    shim.convgemm_connect(ctypes.c_uint64(host.abi_hash), functions, *_CALLBACKS)
    for name, (default, text) in FLAGS.items():
        if isinstance(default, bool):
            shim.convgemm_add_switch(name.encode(), text.encode(), default)
        else:
            shim.convgemm_add_string(name.encode(), text.encode(), default.encode())
    return os.path.basename(shim._name)  # Unlike a path, it cannot hold IREE's list separator.


def register_passes() -> None:
    """Makes the passes known to the compiler.

    They import `iree.compiler`, so this has to wait until the compiler has started.
    """
    from convgemm_passes.pipeline import PASSES

    with _passes_lock:
        for each in PASSES:
            if each.name not in _passes:
                _passes[each.name] = each
                _shim().convgemm_add_pass(
                    each.name.encode(), each.summary.encode(), each.hook == "input"
                )


@functools.cache
def _shim() -> ctypes.CDLL:
    spec: Any = importlib.util.find_spec("convgemm._convgemm_shim")
    return ctypes.CDLL(spec.origin)


# The callbacks catch everything: ctypes answers an exception with an undefined result.


def _activate() -> bool:
    try:
        register_passes()
    except BaseException:
        traceback.print_exc()
        return False
    return True


def _run_pass(name: bytes, op: int, words: Any, count: int) -> bool:
    try:
        module = _host.borrow_operation(op)
        pairs = (os.fsdecode(word).removeprefix("--").partition("=") for word in words[:count])
        try:
            options = Options.from_flags({flag: value for flag, _, value in pairs})
        except ValueError as error:
            module.location.emit_error(f"invalid convgemm flag: {error}")
            return False
        return _passes[name.decode()].run(module, options)
    except BaseException:
        traceback.print_exc()
        return False


_CALLBACKS = _ActivateCallback(_activate), _RunCallback(_run_pass)  # The shim points at these.
