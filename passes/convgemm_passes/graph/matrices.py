"""Reads the matrix instructions that a target lists, with IREE's own lane layouts."""

import re

from iree.compiler.dialects import iree_gpu

from ..model.matrix import AMPERE, COOPERATIVE, MFMA, WMMA, Lanes, Matrix
from ..model.target import Target

# Those that sum in 32 bits, and multiply one block of a type that convolutions have.
_INTRINSIC = re.compile(r"(\w+?)_[FI]32_(\d+)x(\d+)x(\d+)_(F32|F16|BF16|I8)\b")
# IREE's own list has no name for other shapes, such as software Vulkan's.
_WRITTEN_OUT = re.compile(
    r"coop_matrix_props_khr<m_size = (\d+), n_size = (\d+), k_size = (\d+), "
    r"a_type = (f16|i8), b_type = \4, c_type = [fi]32, result_type = [fi]32"
)


def read_matrices(target: Target, description: str) -> tuple[Matrix, ...]:
    if target.backend == "cuda":
        return AMPERE if target.is_ampere_or_later else ()
    listed = list(_INTRINSIC.finditer(" ".join((description, *target.chip.unlisted))))
    if not target.is_spirv:
        return tuple(_with_layouts(x) for x in listed if x[2] == x[3] == "16")
    found = _WRITTEN_OUT.findall(description) or [x.groups()[1:] for x in listed]
    return tuple(
        Matrix(COOPERATIVE, tuple(map(int, shape)), dtype.lower())
        for *shape, dtype in found
        # A fragment's lines must start at multiples of 16 bytes.
        if dtype.lower() == "f16" or (dtype.lower() == "i8" and int(shape[2]) % 16 == 0)
    )


def _with_layouts(intrinsic: re.Match[str]) -> Matrix:
    attribute = iree_gpu.MMAIntrinsicAttr.get(iree_gpu.MMAIntrinsic[intrinsic[0]])
    layouts = (iree_gpu.get_single_subgroup_layout(attribute, operand) for operand in range(3))
    return Matrix(
        MFMA if intrinsic[1] == "MFMA" else WMMA,
        tuple(map(int, intrinsic.groups()[1:4])),
        intrinsic[5].lower(),
        tuple(Lanes(*map(tuple, (x.outer, x.thread, x.tstrides, x.element))) for x in layouts),
    )
