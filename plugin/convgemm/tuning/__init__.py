"""`convgemm tune`: measures schedules, and records the fastest. See docs/tuning.md."""


class TuningError(Exception):
    """Ends the command with a message."""
