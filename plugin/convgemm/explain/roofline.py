"""The least time that a layer's arithmetic and its memory traffic allow."""

import math
from dataclasses import dataclass

from convgemm_passes.model import families
from convgemm_passes.model.conv import Conv
from convgemm_passes.model.families.matrix.geometry import products_per_cycle
from convgemm_passes.model.size import typical
from convgemm_passes.model.types import BYTES

from ..survey import Convolution

# Measured on an H100, in f16: operations and bytes in a microsecond.
_HOPPER_OPERATIONS, _HOPPER_BYTES = 772e6, 3.02e6


@dataclass(frozen=True)
class Floor:
    """Times are in microseconds for `sm_90`, whose peaks were measured, and else in cycles."""

    operations: int
    bytes: int
    unit: str
    peak_operations: float  # in a unit of time
    peak_bytes: float
    time: float
    bound: str
    estimate: float  # of the kernel's time, by the cost model


def _operations(conv: Conv) -> int:
    sizes = map(typical, (conv.batch, conv.groups, conv.channels, conv.filters))
    windows = (typical(x.outputs) * typical(x.taps) / x.spacing for x in conv.windows)
    return round(2 * math.prod(sizes) * math.prod(windows))


def floor(layer: Convolution) -> Floor:
    plan, target, chip = layer.plan, layer.plan.target, layer.plan.target.chip
    operations = sum(_operations(x.conv) for x in layer.problem.layers)

    instruction = plan.instruction
    products = products_per_cycle(instruction, target) if instruction else chip.fma_lanes
    clock = _HOPPER_BYTES / (chip.dram_bytes * chip.units) if chip.wgmma else 1
    peak, bandwidth = 2 * products * chip.units * clock, chip.dram_bytes * chip.units * clock
    if chip.wgmma and BYTES[plan.problem.a.dtype] <= 2:
        peak = _HOPPER_OPERATIONS * 2 / BYTES[plan.problem.a.dtype]
    touched = plan.problem.touched_bytes
    time, bound = max((operations / peak, "arithmetic"), (touched / bandwidth, "memory"))
    unit = "µs" if chip.wgmma else "cycles"
    return Floor(
        operations, touched, unit, peak, bandwidth, time, bound, families.cycles(plan) / clock
    )
