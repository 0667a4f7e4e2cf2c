"""The command-line flags that the passes read."""

from collections.abc import Mapping
from dataclasses import dataclass

# Name: (default, help). A bool default makes a switch, a string a flag with a value.
FLAGS: dict[str, tuple[bool | str, str]] = {
    "convgemm-strict": (False, "Fails on a convolution that convgemm would leave to IREE"),
    "convgemm-allow-tf32": (False, "Lets f32 factors be rounded to TF32 for the matrix units"),
    "convgemm-allow-winograd": (False, "Lets 3x3 layers use Winograd's less exact method"),
    "convgemm-separate-layers": (False, "Gives each convolution a kernel of its own"),
    "convgemm-tuning-db": ("", "Takes schedules from a file that `convgemm tune` wrote"),
}


@dataclass(frozen=True)
class Options:
    strict: bool = False
    allow_tf32: bool = False
    allow_winograd: bool = False
    separate_layers: bool = False
    tuning_db: str = ""
    cuda_target: str = ""
    cuda_features: str = ""

    @classmethod
    def from_flags(cls, flags: Mapping[str, str]) -> "Options":
        """Reads a session's flags, ours and IREE's, spelled as IREE prints them."""
        return cls(
            strict=flags.get("convgemm-strict") == "true",
            allow_tf32=flags.get("convgemm-allow-tf32") == "true",
            allow_winograd=flags.get("convgemm-allow-winograd") == "true",
            separate_layers=flags.get("convgemm-separate-layers") == "true",
            tuning_db=flags.get("convgemm-tuning-db", ""),
            cuda_target=flags.get("iree-cuda-target", ""),
            cuda_features=flags.get("iree-cuda-target-features", ""),
        )
