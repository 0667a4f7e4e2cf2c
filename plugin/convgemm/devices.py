"""The GPUs of this machine, and how to compile for each."""

import functools
import re
import subprocess
import sys
from dataclasses import dataclass

import iree.runtime as rt

from . import cuda
from .errors import Error

SOFTWARE = "llvmpipe"
DRIVERS = ("cuda", "hip", "vulkan")
REMEDY = "install your GPU's driver, or mesa-vulkan-drivers for software Vulkan"

_NEWEST_CUDA = 90  # Later GPUs get sm_80, whose PTX their driver compiles.
# By a pattern for the name that Vulkan gives a device.
_VULKAN_TARGETS = {
    SOFTWARE: SOFTWARE,
    r"NVIDIA.*(RTX [345]0[5-9]0|RTX A\d|Ada|\b[ABHL]\d+)": "ampere",
    r"NVIDIA.*(RTX|\bT4)": "turing",
    r"NAVI3\d|GFX11|RX 7\d00": "rdna3",
    r"NAVI2\d|GFX103|RX 6\d00": "rdna2",
}
_ANY_VULKAN = "vp_android_baseline_2022"  # IREE's default.


@dataclass(frozen=True)
class Device:
    name: str
    target: str
    driver: str  # for `convgemm.runtime`


def target_flags(target: str) -> list[str]:
    device = driver_of(target)
    kind = "rocm" if device == "hip" else device
    return [f"--iree-hal-target-device={device}", f"--iree-{kind}-target={target}"]


def driver_of(target: str) -> str:
    return "cuda" if target.startswith("sm_") else "hip" if target.startswith("gfx") else "vulkan"


def best() -> Device:
    """The first GPU of CUDA, of HIP or of Vulkan, or else software Vulkan."""
    for driver in DRIVERS:
        if found := of_driver(driver):
            return found[0]
    raise Error(f"found no GPU: name a target, or {REMEDY}")


def suitable(target: str, driver: str) -> Device:
    """Where a module for `target` is to run. Software Vulkan stands in for no GPU."""
    for device in of_driver(driver):
        if target == _ANY_VULKAN or (target == SOFTWARE) == (device.target == SOFTWARE):
            return device
    others = [f"{x.name}, whose target is {x.target}" for each in DRIVERS for x in of_driver(each)]
    has = f"it has {' and '.join(others)}" if others else REMEDY
    raise Error(f"this machine has no {driver} device for {target}: {has}")


@functools.cache
def of_driver(driver: str) -> tuple[Device, ...]:
    """Software comes last. Of CUDA's and HIP's GPUs, only the first visible one is used."""
    try:
        listed = rt.get_driver(driver).query_available_devices()
    except (RuntimeError, ValueError):  # Its system library is not installed.
        return ()
    if driver != "vulkan":
        target = _cuda_target if driver == "cuda" else _hip_target
        return tuple(Device(x["name"], target(), driver) for x in listed[:1])
    uri = "vulkan://{path}" if len(listed) > 1 else "vulkan"
    found = [
        Device(x["name"].split(" (")[0], vulkan_target(x["name"]), uri.format(**x)) for x in listed
    ]
    return tuple(sorted(found, key=lambda x: x.target == SOFTWARE))


def vulkan_target(name: str) -> str:
    return next((y for x, y in _VULKAN_TARGETS.items() if re.search(x, name)), _ANY_VULKAN)


def _cuda_target() -> str:
    capability = cuda.first_gpu().capability
    return f"sm_{capability}" if capability <= _NEWEST_CUDA else "sm_80"


def _hip_target() -> str:
    """The Python bindings do not tell a device's architecture."""
    tool = [sys.executable, "-P", "-m", "iree._runtime.scripts.iree_run_module"]
    dump = subprocess.run([*tool, "--dump_devices=hip"], capture_output=True, text=True).stdout
    found = re.search(r"gpu-arch-name: (gfx\w+)", dump)
    if not found:
        raise Error("iree-run-module --dump_devices=hip does not name the GPU's architecture")
    return found[1]
