"""The family for subgroup matrix instructions: every thread copies, and every subgroup multiplies.

It serves AMD's MFMA and WMMA, NVIDIA's mma.sync, and Vulkan's cooperative matrices.
"""

from .cost import cycles
from .legality import check, suits
from .memory import pad, promote
from .search import candidates

__all__ = ["candidates", "check", "cycles", "pad", "promote", "suits"]
