"""Whether cp.async should pass through the first cache."""

from .contraction import Access
from .target import Target

LINE_BYTES = 128


def is_cached(access: Access, line_bytes: int, target: Target) -> bool:
    """`line_bytes` lie together both in the tensor and in the shared tile.

    Past the cache, each short line takes shared memory a turn of its own. Through it, few
    loads can be under way, which slows a tensor that streams from memory.
    """
    return line_bytes < LINE_BYTES and access.bytes < 0.8 * target.chip.cache_size
