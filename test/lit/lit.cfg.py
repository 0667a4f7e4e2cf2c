"""Runs the FileCheck tests against the tools that are installed beside lit."""

import os
import sysconfig
from pathlib import Path

import lit.formats

here = Path(__file__).parent

config.name = "convgemm"
config.test_format = lit.formats.ShTest()  # lit's own shell, which has `not` built in.
config.suffixes = [".mlir"]
config.excludes = ["Inputs"]
config.test_source_root = str(here)
config.test_exec_root = str(here.parents[1] / "build" / "lit")
config.environment["PATH"] = sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]
for name, device, flag in (
    ("sm_90", "cuda", "cuda-target"),
    ("sm_80", "cuda", "cuda-target"),
    ("gfx942", "hip", "rocm-target"),
    ("llvmpipe", "vulkan", "vulkan-target"),
):
    flags = f"--iree-hal-target-device={device} --iree-{flag}={name}"
    config.substitutions.append((f"%{name}", flags))
config.substitutions.append(
    ("%to_tile", "--convgemm-raise --convgemm-to-implicit-gemm --convgemm-tile")
)
config.substitutions.append(("%from_tile", "--convgemm-promote-shared --convgemm-pad-shared"))
config.substitutions.append((r"\bFileCheck\b", "filecheck"))
