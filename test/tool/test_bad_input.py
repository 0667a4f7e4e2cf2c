"""Each command answers with one line, and leaves its output file as it was."""

import io
from pathlib import Path

import numpy as np
import onnx
import pytest

import convgemm
from convgemm.bench.inputs import inputs

COMMANDS = {
    "compile": ["-o", "out"],
    "explain": ["--html", "out"],
    "bench": [],
    "tune": ["--db", "tuned.json"],
}
ONNX = onnx.parser.parse_model(
    '<ir_version: 10, opset_import: ["" : 21]> g (float[2] x) => (float[2] y) { y = Relu (x) }'
).SerializeToString()


@pytest.fixture
def refusal(command):
    def run(name, *words):
        Path("out").write_text("before")
        (line,) = command(name, *COMMANDS[name], *words, fails=True).splitlines()
        assert line.startswith(f"convgemm {name}: error: ")
        assert Path("out").read_text() == "before"
        assert not [x for x in Path().iterdir() if x.is_dir()]
        return line

    return run


@pytest.mark.parametrize("name", COMMANDS)
@pytest.mark.parametrize(
    ("file", "contents", "cause"),
    [
        ("a b.mlir", None, "'a b.mlir' is not a file"),
        ("é.mlir", b"", "é.mlir is empty"),
        ("cut.onnx", ONNX[:-9], "cannot import cut.onnx as ONNX"),
    ],
    ids=["missing", "empty", "cut"],
)
def test_a_missing_empty_or_cut_model(refusal, name, file, contents, cause):
    if contents is not None:
        Path(file).write_bytes(contents)
    assert cause in refusal(name, file)


def test_cut_text_on_standard_input(refusal, sample, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(sample.read_bytes()[:300])))
    assert "cannot compile <input>: <input>:8:" in refusal("compile", "-")


@pytest.mark.parametrize(
    ("name", "word", "cause"),
    [
        ("compile", "--target=h100", "unknown target 'h100'"),
        ("explain", "--target=sm_99", "unknown target 'sm_99'"),
        ("bench", "--convgemm-strict=maybe", "'maybe' is invalid value"),
        ("compile", "--output=no/such/folder", "cannot write no/such/folder: No such file"),
        ("compile", "--output=.", "cannot write .: it is a folder"),
    ],
)
def test_a_bad_option_in_a_flag_file(refusal, sample, name, word, cause):
    Path("flags").write_text(f"'{sample}' {word}\n")
    assert cause in refusal(name, "@flags")


def test_the_model_is_not_overwritten(refusal):
    assert "cannot write out: it is the model" in refusal("compile", "out")


def test_an_unknown_command(command):
    assert command("explian", fails=True).startswith("convgemm: error: there is no command")


@pytest.mark.parametrize(
    ("kind", "arrays", "cause"),
    [
        ("tensor<?x3xf16>", [], "give each input as --input"),
        ("tensor<?x3xf16>", [np.ones((2, 4))], r"has the shape \[2, 4\], but f takes tensor<\?x3"),
        ("tensor<3xf16>", [np.ones(3)] * 2, "f takes 1 inputs, but --input gives 2"),
        ("tensor<1xf16>", [np.array(["a"])], "holds <U1, not real numbers"),
        ("tensor<1xf16>", [np.array([None])], "cannot read .* as a .npy file"),
        ("!util.list<?>", [], "cannot make an input of type"),
    ],
)
def test_inputs_that_bench_cannot_use(tmp_path, kind, arrays, cause):
    files = [tmp_path / f"{i}.npy" for i in range(len(arrays))]
    for file, array in zip(files, arrays, strict=True):
        np.save(file, array)
    with pytest.raises(convgemm.Error, match=cause):
        inputs("f", [kind], files)
