"""What the cost model and the legality check know of a GPU."""

import re
from dataclasses import dataclass


@dataclass(frozen=True)
class Chip:
    """What IREE's target attribute lacks. Rates are per cycle of one compute unit."""

    units: int
    dram_bytes: float
    cache_bytes: float
    fma_lanes: int
    banks: int = 32
    wgmma: bool = False


# By the `arch` of IREE's target attribute. Each record describes the family's best-known card.
CHIPS = {
    "sm_90a": Chip(132, dram_bytes=13.0, cache_bytes=42, fma_lanes=128, wgmma=True),
    "sm_80": Chip(108, dram_bytes=11.0, cache_bytes=32, fma_lanes=64),
    "gfx942": Chip(304, dram_bytes=7.0, cache_bytes=24, fma_lanes=64),
    "llvmpipe": Chip(4, dram_bytes=2.0, cache_bytes=2, fma_lanes=8),
}
UNKNOWN_CHIP = Chip(48, dram_bytes=6.0, cache_bytes=24, fma_lanes=128)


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

    @property
    def chip(self) -> Chip:
        return CHIPS.get(self.arch, UNKNOWN_CHIP)

    @property
    def is_spirv(self) -> bool:
        return self.backend.endswith("spirv")

    @property
    def is_ampere_or_later(self) -> bool:
        """Whether it has cp.async, ldmatrix and mma.sync for both 16-bit types."""
        version = re.match(r"sm_(\d+)", self.arch)
        return self.backend == "cuda" and version is not None and int(version[1]) >= 80

    @property
    def vector_limit(self) -> int:
        """The most elements in a vector."""
        return 4 if self.is_spirv else 16
