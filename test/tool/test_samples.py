"""Each sample checks its own result against its framework's."""

import runpy

import pytest

from convgemm_passes import database


@pytest.fixture
def run(root, monkeypatch, capsys):
    def run_sample(name, *words):
        monkeypatch.syspath_prepend(root / "samples")
        monkeypatch.setattr("sys.argv", [name, *words])
        runpy.run_path(str(root / "samples" / name), run_name="__main__")
        return capsys.readouterr().out

    return run_sample


@pytest.mark.filterwarnings("error::convgemm.Remark")
@pytest.mark.parametrize(
    ("name", "peer"),
    [("from_mlir.py", "NumPy"), ("from_pytorch.py", "PyTorch"), ("from_onnx.py", "ONNX")],
)
def test_sample(run, name, peer):
    assert f"with {peer}" in run(name)


@pytest.mark.filterwarnings("error::convgemm.Remark")
def test_tuning(run, tmp_path):
    assert "agrees with NumPy" in run("tune.py", f"--db={tmp_path}/db", "--trials=1")
    (record,) = database.read(tmp_path / "db")["records"]
    assert record["choice"]["microseconds"] > 0
