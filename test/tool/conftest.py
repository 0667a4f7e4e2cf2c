from pathlib import Path

import pytest

import convgemm
import support
from convgemm.__main__ import main


@pytest.fixture(scope="session")
def root():
    return Path(__file__).parents[2]


@pytest.fixture(scope="session")
def sample(root):
    return root / "samples" / "convolution.mlir"


@pytest.fixture(scope="session")
def vmfb(sample):
    return support.build(sample.read_text())


@pytest.fixture(scope="session")
def module(vmfb):
    return convgemm.load(vmfb)


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    """Runs `convgemm` in this process, in an empty folder. Gives its output, or else its error."""
    monkeypatch.chdir(tmp_path)

    def run(*words, fails=False):
        status = main(list(map(str, words)))
        assert isinstance(status, str) if fails else status == 0, status
        return status if fails else capsys.readouterr().out

    return run
