"""`convgemm.load`: a thin layer on `iree.runtime`."""

import functools
import os
import re
import threading
from collections.abc import Callable, Sequence
from typing import Any

import iree.runtime as rt
import numpy.typing as npt

from . import cuda, devices, runtime, sharing
from .errors import Error

# A module has no record of its device but the message with which it would refuse another.
_DEVICE = re.compile(
    rb'not found or unavailable: [^\0]*?#hal\.device\.target<"(\w+)"(?:[^\0]*?arch = "(\w+)")?'
)
_STATUS = re.compile(r"[A-Z_]{5,}; (.*?)(?:; while |\n|$)")


def load(module: bytes | str | os.PathLike[str]) -> "Module":
    """Loads a compiled module, or its file, on the GPU that it was compiled for."""
    if not isinstance(module, bytes | str | os.PathLike):
        raise Error(f"load takes a module's bytes or its path, not {type(module).__name__}")
    name = "the module" if isinstance(module, bytes) else os.fspath(module)
    if not isinstance(module, bytes) and not os.path.isfile(name):
        raise Error(f"{name[:200]!r} is not a file")
    try:
        if isinstance(module, bytes):
            code = rt.VmModule.copy_buffer(rt.VmInstance(), module)
        else:
            code = rt.VmModule.mmap(rt.VmInstance(), name)
    except (OSError, ValueError, RuntimeError, IndexError) as error:
        raise Error(f"{name} is not a whole compiled module: {_cause(error)}") from None
    found = _DEVICE.search(code.stashed_flatbuffer_blob)
    driver, target = (x.decode() for x in found.groups(b"")) if found else ("local", "")
    if driver == "local":
        device = devices.Device("the CPU", "", "local-task")
    else:
        try:
            device = devices.suitable(target, driver)
        except Error as error:
            raise Error(f"cannot load {name}: {error}") from None
    try:
        return Module(code, device)
    except (ValueError, RuntimeError) as error:
        raise Error(
            f"cannot load {name}, which is for {target or driver}, on {device.name}, "
            f"whose target is {device.target}: {_cause(error)}"
        ) from None


class Module:
    """Calling it calls `main`, or its only function. `module["name"]` is any of them.

    NumPy arrays give NumPy arrays. If an argument is on the GPU, the results stay there: they are
    arrays of its library, be that PyTorch, CuPy, JAX or `iree.runtime`. A call returns when its
    results are complete. Calls from several threads take turns.
    """

    def __init__(self, code: rt.VmModule, device: devices.Device) -> None:
        self.device = device
        self.functions = tuple(x for x in code.function_names if not re.match(r"__|.*\$async$", x))
        self._config = runtime.config(device.driver)
        self._enter = cuda.first_gpu().enter if device.driver == "cuda" else lambda: None
        self._enter()
        self._sharing = (
            sharing.Sharing(device.driver) if device.driver == sharing.SAME_MEMORY[1] else None
        )
        bound = rt.load_vm_module(code, self._config)
        self._invokers = {name: bound[name] for name in self.functions}
        self._default = self.functions[0] if len(self.functions) == 1 else "main"
        self._lock = threading.Lock()

    def __call__(self, *arguments: Any) -> Any:
        return self._call(self._known(self._default), *arguments)

    def __getitem__(self, name: str) -> Callable[..., Any]:
        return functools.partial(self._call, self._known(name))

    def __repr__(self) -> str:
        return f"<convgemm.Module with {', '.join(self.functions)} on {self.device.name}>"

    def to_device(self, array: npt.ArrayLike) -> rt.DeviceArray:
        """Copies an array to the module's GPU, where it can serve many calls."""
        self._enter()
        try:
            host = sharing.to_numpy(array) if sharing.is_tensor(array) else array
            return runtime.to_device(host, self.device.driver)
        except (TypeError, ValueError, RuntimeError) as error:
            raise Error(f"cannot copy this {type(array).__name__} to the GPU: {error}") from None

    def to_host(self, array: rt.DeviceArray) -> npt.NDArray[Any]:
        self._enter()
        return runtime.to_host(array)

    def _known(self, name: str) -> str:
        if name not in self._invokers:
            has = f"choose from {list(self.functions)}" if self.functions else "it has none"
            raise Error(f"the module has no function {name!r}: {has}")
        return name

    def _call(self, name: str, *arguments: Any) -> Any:
        self._enter()
        inputs, shared, like, stay = [], self._sharing, None, False
        held: sharing.Held = {}
        for x in arguments:
            if isinstance(x, rt.DeviceArray):
                if x._device is not self._config.device:
                    raise Error("an argument is on another device: use this module's to_device")
                stay = True
            elif shared and (borrowed := shared.borrow(x, held)) is not None:
                like, x = x if like is None else like, borrowed
            elif type(x) not in (int, float, bool):
                x = self.to_device(x)
            inputs.append(x)
        try:
            with self._lock:
                results = self._invokers[name](*inputs)
        except (ValueError, RuntimeError, IndexError) as error:
            raise Error(f"{name}({_described(inputs)}) failed: {_cause(error)}") from None
        if shared and not shared.keeps_pool:
            _each(results, shared.keep_pool)
        if shared and like is not None:
            return _each(results, lambda y: shared.lend(y, like, held))
        return results if stay else _each(results, runtime.to_host)


def _each(results: Any, convert: Callable[[rt.DeviceArray], Any]) -> Any:
    if isinstance(results, tuple):
        return tuple(_each(x, convert) for x in results)
    return convert(results) if isinstance(results, rt.DeviceArray) else results


def _described(inputs: Sequence[Any]) -> str:
    return ", ".join(
        f"{x.dtype}{list(x.shape)}" if isinstance(x, rt.DeviceArray) else repr(x) for x in inputs
    )


def _cause(error: Exception) -> str:
    """IREE's message, without its source line and its stack."""
    found = _STATUS.search(str(error))
    if not found and "vm/list.c" in str(error):
        return "it takes a tensor where it was given a number, or the reverse"
    return found[1] if found else str(error)
