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
        kind, driver = sharing.SAME_MEMORY
        self._sharing = sharing.of(driver, kind) if device.driver == driver else None
        bound = rt.load_vm_module(code, self._config)
        self._invoke = bound._context.vm_context.invoke
        self._functions = {name: bound[name].vm_function for name in self.functions}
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
        if name not in self._functions:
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
        if shared and held:
            shared.await_writes(held)
        results = self._run(name, inputs)
        for i, y in enumerate(results):
            if not isinstance(y, rt.HalBufferView):
                continue
            if shared and not shared.keeps_pool:
                shared.keep_pool(y)
            if shared and held:
                results[i] = shared.lend(y, like, held)
            else:
                array = rt.DeviceArray(self._config.device, y, implicit_host_transfer=True)
                results[i] = array if stay else runtime.to_host(array)
        return results[0] if len(results) == 1 else tuple(results) or None

    def _run(self, name: str, inputs: Sequence[Any]) -> list[Any]:
        """IREE's own invoker would take as long as all the rest of a call's Python."""
        packed, results = rt.VmVariantList(len(inputs)), rt.VmVariantList(1)
        try:
            for x in inputs:
                if isinstance(x, rt.DeviceArray):
                    packed.push_ref(x._buffer_view)
                else:
                    (packed.push_float if isinstance(x, float) else packed.push_int)(x)
            with self._lock:
                self._invoke(self._functions[name], packed, results)
        except (TypeError, ValueError, RuntimeError, IndexError) as error:
            raise Error(f"{name}({_described(inputs)}) failed: {_cause(error)}") from None
        returned = []
        for i in range(len(results)):
            y = results.get_variant(i)
            returned.append((type(y) is rt.VmRef and y.deref(rt.HalBufferView, True)) or y)
        return returned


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
