from pathlib import Path

import pytest

import support
from convgemm.tuning import command
from convgemm.tuning.tasks import find_tasks


@pytest.fixture(scope="session")
def model():
    return Path(__file__).with_name("model.mlir")


@pytest.fixture(scope="session")
def tasks(model):
    return find_tasks(model, support.target_flags("llvmpipe"))


@pytest.fixture
def db(tmp_path):
    return tmp_path / "tuned.json"


@pytest.fixture
def tune(model, db):
    """Runs the command in this process, and gives its exit status or its error."""

    def run(*words, model=model):
        return command.main([str(model), f"--db={db}", "--target=llvmpipe", "--jobs=1", *words])

    return run
