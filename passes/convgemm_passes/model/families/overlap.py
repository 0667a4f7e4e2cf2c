"""How the cost models add up times."""

from typing import Any


def overlapped(sharpness: float, *times: Any) -> Any:
    """The time of activities that overlap: the sharper, the nearer to the longest of them."""
    return sum((1.0 * time) ** sharpness for time in times) ** (1 / sharpness)
