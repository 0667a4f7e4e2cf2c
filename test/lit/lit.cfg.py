"""Runs the FileCheck tests against the tools that are installed beside lit."""

import os
import sysconfig
from pathlib import Path

import lit.formats
import lit.TestingConfig

here = Path(__file__).parent

config.name = "convgemm"
config.test_format = lit.formats.ShTest()  # lit's own shell, which has `not` built in.
config.suffixes = [".mlir"]
config.excludes = ["Inputs"]
config.test_source_root = str(here)
config.test_exec_root = str(here.parents[1] / "build" / "lit")
config.environment["PATH"] = sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]
for names, device, flag in (
    (r"sm_\d+", "cuda", "cuda-target"),
    (r"gfx\w+", "hip", "rocm-target"),
    ("llvmpipe|ampere|adreno|valhall4", "vulkan", "vulkan-target"),
):
    flags = rf"--iree-hal-target-device={device} --iree-{flag}=\1"
    config.substitutions.append((f"%({names})", lit.TestingConfig.SubstituteCaptures(flags)))
config.substitutions.append(
    ("%to_tile", "--convgemm-raise --convgemm-to-implicit-gemm --convgemm-tile")
)
config.substitutions.append(("%from_tile", "--convgemm-promote-shared --convgemm-pad-shared"))
config.substitutions.append((r"\bFileCheck\b", "filecheck"))
