"""Hopper's family: one warpgroup fills a ring of stages, and two multiply them with wgmma."""

from .cost import cycles
from .legality import check, suits
from .memory import pad, promote
from .search import candidates
from .variants import with_variants

__all__ = ["candidates", "check", "cycles", "pad", "promote", "suits", "with_variants"]
