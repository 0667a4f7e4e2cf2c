"""Chooses where the sample runs: an NVIDIA GPU if there is one, or else software Vulkan."""

import ctypes
from dataclasses import dataclass

import iree.runtime

_CUDA_TARGETS = (60, 61, 62, 70, 72, 75, 80, 86, 87, 89, 90)
_CAPABILITY_MAJOR, _CAPABILITY_MINOR = 75, 76  # From CUdevice_attribute.


@dataclass(frozen=True)
class Device:
    description: str
    driver: str
    flags: tuple[str, ...]


def choose() -> Device:
    if gpus := _devices("cuda"):
        target = cuda_target(_compute_capability())
        flags = ("--iree-hal-target-device=cuda", f"--iree-cuda-target={target}")
        return Device(f"the GPU, {gpus[0]['name']} (CUDA, {target})", "cuda", flags)
    for device in _devices("vulkan"):
        if device["name"].startswith("llvmpipe"):
            flags = ("--iree-hal-target-device=vulkan", "--iree-vulkan-target=llvmpipe")
            description = "software Vulkan (llvmpipe), as there is no CUDA GPU"
            return Device(description, f"vulkan://{device['path']}", flags)
    raise SystemExit("Found neither a CUDA GPU nor software Vulkan: install mesa-vulkan-drivers.")


def cuda_target(capability: int) -> str:
    """The GPU's own target, or sm_80, whose PTX the driver compiles for any later GPU."""
    if capability < _CUDA_TARGETS[0]:
        raise SystemExit(f"IREE has no target for compute capability {capability / 10}.")
    return f"sm_{capability}" if capability in _CUDA_TARGETS else "sm_80"


def _devices(driver: str) -> list[dict[str, str]]:
    try:
        return iree.runtime.get_driver(driver).query_available_devices()
    except (RuntimeError, ValueError):  # Its system library is not installed.
        return []


def _compute_capability() -> int:
    """Of the first GPU, as 90 for 9.0. IREE has initialised CUDA by now."""
    cuda = ctypes.CDLL("libcuda.so.1")
    device, major, minor = ctypes.c_int(), ctypes.c_int(), ctypes.c_int()
    cuda.cuDeviceGet(ctypes.byref(device), 0)
    cuda.cuDeviceGetAttribute(ctypes.byref(major), _CAPABILITY_MAJOR, device)
    cuda.cuDeviceGetAttribute(ctypes.byref(minor), _CAPABILITY_MINOR, device)
    return major.value * 10 + minor.value
