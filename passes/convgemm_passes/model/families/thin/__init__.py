"""The families for thin layers: a workgroup holds a slice of the filter, and pixels stream past."""

from .block import PACKED, WINDOW
from .cost import cycles
from .legality import check, suits
from .memory import pad, promote
from .search import candidates

__all__ = ["PACKED", "WINDOW", "candidates", "check", "cycles", "pad", "promote", "suits"]
