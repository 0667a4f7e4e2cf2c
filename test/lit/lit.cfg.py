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
config.substitutions.append((r"\bFileCheck\b", "filecheck"))
