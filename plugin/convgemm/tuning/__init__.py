"""`convgemm tune`: measures schedules, and records the fastest. See docs/tuning.md."""

from ..errors import Error


class TuningError(Error):
    """Ends the command with a message."""
