"""What the cost model and the legality check know of a GPU."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from .matrix import Matrix
from .size import ceil_div

_IN_ORDER = tuple(range(32))


def _lanes(*runs: int) -> tuple[int, ...]:
    """Runs of four lanes, by their first."""
    return tuple(first + i for first in runs for i in range(4))


@dataclass(frozen=True)
class Chip:
    """What IREE's target attribute lacks. Rates are per cycle of one compute unit."""

    units: int
    dram_bytes: float
    cache_bytes: float
    fma_lanes: int
    matrix_products: int = 512  # of 16-bit floats
    registers: int = 512  # for each lane of one of a unit's four schedulers
    unrolled: int = 1400  # multiply-adds that a thread may have in a row
    shared_bytes: int = 65536  # of a unit. No workgroup gets more, whatever IREE says.
    cache_size: float = 4e6  # bytes that stay in the last cache from one layer to the next
    banks: int = 32
    read_order: tuple[int, ...] = _IN_ORDER  # in which lanes' 16-byte reads are served
    shared_cost: float = 1  # of an access, over that of one to the first cache
    unlisted: tuple[str, ...] = ()  # matrix instructions that IREE leaves out
    wgmma: bool = False


_A100 = Chip(108, 11.0, 32, 64, 1024, shared_bytes=167936, cache_size=24e6)
_RTX = Chip(84, 6.0, 24, 128, 256, shared_bytes=102400)
_H100 = Chip(132, 13.0, 42, 128, 1300, shared_bytes=233472, cache_size=30e6)
_CDNA = Chip(110, 8.5, 24, 64, read_order=_lanes(0, 20, 4, 16, 8, 28, 12, 24))
_RDNA = Chip(48, 8.0, 32, 128, registers=1024, shared_bytes=131072)
_PHONE = Chip(8, 6.0, 16, 64, registers=256, unrolled=200, shared_bytes=32768, banks=16)

# By a pattern for the `arch` of IREE's target attribute; the first that matches. Each record
# describes the best-known card of its kind.
CHIPS = {
    "sm_90a": replace(_H100, wgmma=True),
    "sm_10.a?": replace(_H100, units=148, dram_bytes=26.0),
    "sm_80": _A100,
    "sm_8.": _RTX,
    "sm_12.": replace(_RTX, units=170, dram_bytes=4.5),
    "gfx908": replace(_CDNA, units=120, registers=256, unlisted=("MFMA_F32_16x16x8_BF16",)),
    "gfx90a": _CDNA,
    "gfx94.": replace(_CDNA, units=304, dram_bytes=7.0, matrix_products=1024),
    "gfx950": Chip(
        256,
        12.0,
        32,
        64,
        2048,
        shared_bytes=163840,
        banks=64,
        read_order=_lanes(0, 12, 20, 24, 4, 8, 16, 28),
    ),
    "gfx11..|rdna[23]": _RDNA,
    "gfx120.|rdna4": replace(_RDNA, units=32, matrix_products=1024),
    "adreno": _PHONE,
    "valhall.": replace(_PHONE, shared_cost=3),  # Its shared memory is only its cache.
    "llvmpipe": Chip(4, 2.0, 2, 8, 16, unrolled=200),
}
UNKNOWN_CHIP = Chip(48, 6.0, 24, 128, unrolled=600)

# What NVIDIA's Vulkan driver gives a workgroup. IREE's description has CUDA's limit.
_NVIDIA_VULKAN_BYTES = 49152
_RESERVED_BYTES = 1024  # that CUDA keeps for each workgroup


def chip_of(arch: str) -> Chip:
    return next((x for pattern, x in CHIPS.items() if re.fullmatch(pattern, arch)), UNKNOWN_CHIP)


def usable_shared_bytes(arch: str, backend: str, stated: int) -> int:
    if backend == "cuda" and chip_of(arch) is not UNKNOWN_CHIP:
        return min(stated, chip_of(arch).shared_bytes - _RESERVED_BYTES)
    return (
        min(stated, _NVIDIA_VULKAN_BYTES) if re.match("sm_", arch) and backend != "cuda" else stated
    )


@dataclass(frozen=True)
class Target:
    """The defaults are what every Vulkan device offers."""

    arch: str = "unknown"
    backend: str = "vulkan-spirv"
    shared_bytes: int = 16384
    threads: int = 128
    workgroups: int = 65535
    subgroup: int = 32
    storage_bits: tuple[int, ...] = (8, 16, 32, 64)
    matrices: tuple[Matrix, ...] = ()
    # What the user allows.
    allows_tf32: bool = False
    allows_winograd: bool = False

    @cached_property
    def chip(self) -> Chip:
        return chip_of(self.arch)

    @property
    def is_spirv(self) -> bool:
        return self.backend.endswith("spirv")

    @cached_property
    def is_ampere_or_later(self) -> bool:
        """Whether it has cp.async, ldmatrix and mma.sync for both 16-bit types."""
        version = re.match(r"sm_(\d+)", self.arch)
        return self.backend == "cuda" and version is not None and int(version[1]) >= 80

    @property
    def vector_limit(self) -> int:
        """The most elements in a vector."""
        return 4 if self.is_spirv else 16

    def matrix_for(self, dtypes: Iterable[str]) -> Matrix | None:
        """Of the instructions for these factors, the nearest to 16 by 16, and then the deepest."""
        wanted = set(dtypes)
        usable = [x for x in self.matrices if all(map(x.multiplies, wanted))]
        return min(
            usable, key=lambda x: (abs(x.shape[0] * x.shape[1] - 256), -x.shape[2]), default=None
        )

    def occupancy(self, threads: Any, registers: Any, shared_bytes: Any) -> Any:
        """How many workgroups a compute unit runs at once. Takes integers or arrays."""
        subgroups = 4 * np.minimum(self.chip.registers // registers, 16)
        reserved = _RESERVED_BYTES * (self.backend == "cuda")
        room = max(self.chip.shared_bytes, self.shared_bytes + reserved)
        by_threads = subgroups // ceil_div(threads, max(self.subgroup, 32))
        return np.minimum(np.minimum(by_threads, room // (shared_bytes + reserved)), 16)
