"""The passes, in order."""

from .graph.targets import describe_targets
from .runner import Pass

PASSES = (
    Pass("convgemm-describe-targets", describe_targets, "Describes the GPUs that IREE lacks"),
)
