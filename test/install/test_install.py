"""Installs the last commit into empty environments, and runs a sample outside the checkout.

`make test-install` runs it. Needs git and micromamba.
"""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def run(*command, cwd=None):
    return subprocess.run(command, cwd=cwd, check=True, stdout=subprocess.PIPE, text=True).stdout


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    folder, url = tmp_path_factory.mktemp("wheel"), f"git+{ROOT.as_uri()}"
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", folder, url)
    return {"wheel": next(folder.glob("convgemm-*.whl")), "git": url}


@pytest.fixture(scope="module", params=["3.14", "3.15"])
def python(request, tmp_path_factory):
    prefix = tmp_path_factory.mktemp("conda") / "python"
    wanted = ["--channel", "conda-forge", f"python={request.param}"]
    run("micromamba", "create", "--yes", "--prefix", prefix, *wanted)
    return prefix / "bin/python"


@pytest.mark.parametrize("source", ["wheel", "git"])
@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_it_installs_and_runs(python, sources, source, installer, tmp_path):
    programs, uv = tmp_path / "venv/bin", (sys.executable, "-m", "uv")
    if installer == "pip":
        run(python, "-m", "venv", programs.parent)
        run(programs / "pip", "install", sources[source])
    else:
        run(*uv, "venv", "--python", python, programs.parent)
        run(*uv, "pip", "install", "--python", programs / "python", sources[source])
    for name in ("from_mlir.py", "convolution.mlir"):
        shutil.copy(ROOT / "samples" / name, tmp_path)

    assert "agrees with NumPy" in run(programs / "python", "from_mlir.py", cwd=tmp_path)
    flags = ["--iree-plugin=convgemm", "--iree-hal-target-device=cuda", "--iree-cuda-target=sm_90"]
    run(programs / "iree-compile", *flags, "convolution.mlir", "-o", "model.vmfb", cwd=tmp_path)
    assert b"convgemm_conv" in (tmp_path / "model.vmfb").read_bytes()
    shutil.rmtree(programs.parent)  # Each is several hundred megabytes.
