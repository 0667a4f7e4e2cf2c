"""The module's target: completing IREE's description of it, and reading it."""

import re
from collections.abc import Iterator
from dataclasses import replace

from iree.compiler import ir

from ..model.target import Target, usable_shared_bytes
from ..options import Options
from .matrices import read_matrices

# What IREE writes for an architecture that is missing from its tables.
_UNDESCRIBED_CUDA = '#hal.executable.target<"cuda", "cuda-nvptx-fb">'

_DESCRIPTION = """#hal.executable.target<"cuda", "cuda-nvptx-fb", {
  iree_codegen.target_info = #iree_gpu.target<arch = "%s", features = %s, wgp = <
    compute = fp64|fp32|fp16|int64|int32|int16|int8, storage = b64|b32|b16|b8,
    subgroup = shuffle|arithmetic, dot = dp4xi8toi32,
    mma = [<NV_MMA_SYNC_F32_16x8x16_F16>, <NV_MMA_SYNC_F16_16x8x16_F16>,
           <NV_MMA_SYNC_F32_16x8x16_BF16>, <NV_WMMA_F32_16x16x16_F16>, <NV_WMMA_F16_16x16x16_F16>],
    subgroup_size_choices = [32], max_workgroup_sizes = [1024, 1024, 1024],
    max_thread_count_per_workgroup = 1024, max_workgroup_memory_bytes = 232448,
    max_workgroup_counts = [2147483647, 65535, 65535]>>}>"""

# The architecture that each of these is compiled for.
_MISSING = {"sm_90": "sm_90a", "sm_90a": "sm_90a", "sm_100": "sm_100", "sm_100a": "sm_100a"}
# The first PTX version that knows sm_100, and in which a kernel can build a tensor map.
_LEAST_PTX = 86


def describe_targets(module: ir.Operation, options: Options) -> None:
    """Fills in sm_90 and sm_100, without which IREE compiles nothing for them."""
    if options.cuda_target not in _MISSING:
        return
    features = re.sub(
        r"(?<=\+ptx)\d+",
        lambda version: str(max(int(version[0]), _LEAST_PTX)),
        options.cuda_features or f"+ptx{_LEAST_PTX}",
    )
    described = _DESCRIPTION % (_MISSING[options.cuda_target], ir.StringAttr.get(features))
    for op, name in _device_attributes(module):
        text = str(op.attributes[name])  # HAL attributes have no Python accessors.
        if _UNDESCRIBED_CUDA in text:
            op.attributes[name] = ir.Attribute.parse(text.replace(_UNDESCRIBED_CUDA, described))


def _device_attributes(module: ir.Operation) -> Iterator[tuple[ir.Operation, str]]:
    if "hal.device.targets" in module.attributes:
        yield module, "hal.device.targets"
    for view in module.regions[0].blocks[0]:
        op = view.operation
        is_device = op.name == "util.global" and str(op.attributes["type"]) == "!hal.device"
        if is_device and "initial_value" in op.attributes:
            yield op, "initial_value"


class NoTarget(Exception):
    """The module is not for exactly one GPU that convgemm can write kernels for."""


def read_target(module: ir.Operation) -> Target:
    """A module that names no device, as under `iree-opt`, gets the least that any GPU has."""
    text = " ".join(str(op.attributes[name]) for op, name in _device_attributes(module))
    backends = re.findall(r'#hal\.executable\.target<"([^"]*)"', text)
    if not backends:
        return Target()
    if others := set(backends) - {"cuda", "rocm", "vulkan-spirv"}:
        raise NoTarget(
            f"it is compiled for {min(others)}, and convgemm is for CUDA, HIP and Vulkan"
        )
    found = [x for x in text.split("#hal.executable.target<") if "#iree_gpu.target<" in x]
    if len(found) < len(backends):
        raise NoTarget("IREE has no description of its GPU")
    targets = {_described(backend, x) for backend, x in zip(backends, found, strict=False)}
    if len(targets) > 1:
        raise NoTarget("it is compiled for several different GPUs at once")
    return targets.pop()


def _described(backend: str, description: str) -> Target:
    def field(name: str) -> str:
        found = re.search(rf'\b{name} = +["\[]?([\w|-]+)', description)
        return found[1] if found else ""

    target = Target(
        arch=field("arch"),
        backend=backend,
        shared_bytes=usable_shared_bytes(
            field("arch"), backend, int(field("max_workgroup_memory_bytes"))
        ),
        threads=min(
            int(field("max_thread_count_per_workgroup")), int(field("max_workgroup_sizes"))
        ),
        workgroups=int(field("max_workgroup_counts")),
        subgroup=int(field("subgroup_size_choices")),
        storage_bits=tuple(map(int, re.findall(r"\d+", field("storage")))),
    )
    return replace(target, matrices=read_matrices(target, description))
