"""These tests use the installed package, each from a process of its own."""

import importlib.util
import os
import subprocess
import sys
import sysconfig
import textwrap
from pathlib import Path

import pytest

ADD = """\
func.func @add(%a: tensor<1024xf32>, %b: tensor<1024xf32>) -> tensor<1024xf32> {
  %sum = arith.addf %a, %b : tensor<1024xf32>
  return %sum : tensor<1024xf32>
}
"""

CONV = """\
func.func @conv(%x: tensor<1x6x6x4xf32>, %w: tensor<3x3x4x8xf32>) -> tensor<1x4x4x8xf32> {
  %zero = arith.constant dense<0.0> : tensor<1x4x4x8xf32>
  %y = linalg.conv_2d_nhwc_hwcf ins(%x, %w : tensor<1x6x6x4xf32>, tensor<3x3x4x8xf32>)
                                outs(%zero : tensor<1x4x4x8xf32>) -> tensor<1x4x4x8xf32>
  return %y : tensor<1x4x4x8xf32>
}
"""


class Shell:
    """Runs the installed programs in a folder that holds add.mlir and conv.mlir."""

    def __init__(self, folder):
        self.folder = folder
        self.environment = dict(os.environ)
        self.compiler = Path(importlib.util.find_spec("iree.compiler").origin).parent

    def run(self, program, *arguments, stdin=None, status=0):
        result = subprocess.run(
            [Path(sysconfig.get_path("scripts"), program), *arguments],
            input=stdin,
            capture_output=True,
            encoding="latin-1",
            cwd=self.folder,
            env=self.environment,
        )
        assert result.returncode == status, result.stderr
        return result

    def python(self, code, *arguments, status=0):
        return self.run(sys.executable, "-c", textwrap.dedent(code), *arguments, status=status)

    def native(self, tool, *arguments):
        """IREE's own binary, which has no Python and therefore no convgemm."""
        return self.run(self.compiler / "_mlir_libs" / tool, *arguments)

    def use_iree_version(self, version):
        """From now on, the installed compiler calls itself `version`."""
        package = self.folder / "site" / "iree" / "compiler"
        package.mkdir(parents=True)
        for entry in self.compiler.iterdir():
            if entry.name not in ("version.py", "__pycache__"):
                (package / entry.name).symlink_to(entry)
        (package / "version.py").write_text(f"VERSION = {version!r}\n")
        self.environment["PYTHONPATH"] = str(self.folder / "site")


@pytest.fixture
def shell(tmp_path):
    (tmp_path / "add.mlir").write_text(ADD)
    (tmp_path / "conv.mlir").write_text(CONV)
    return Shell(tmp_path)
