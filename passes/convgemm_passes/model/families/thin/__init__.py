"""The families for thin layers: a workgroup holds a slice of the filter, and pixels stream past."""

from .block import PACKED, WINDOW
from .cost import cycles
from .geometry import pooled_in_parts
from .legality import check, suits
from .memory import pad, promote
from .search import candidates

__all__ = [
    "PACKED",
    "WINDOW",
    "candidates",
    "check",
    "cycles",
    "pad",
    "pooled_in_parts",
    "promote",
    "suits",
]
