"""The parts of convgemm bench. test_manual.py runs the command."""

from dataclasses import replace

import numpy as np
import pytest

import convgemm
import support
from convgemm.bench import runs, stock
from convgemm.bench.command import Table
from convgemm.bench.comparison import stock_target
from convgemm.bench.inputs import inputs
from convgemm.tuning import compiler, measure
from convgemm.tuning.reference import CPU
from convgemm.tuning.tasks import find_tasks
from convgemm.tuning.workers import ERROR, WRONG, Failure
from convgemm_passes.model.conv import Part
from layer import Layer
from linalg_module import linalg_module

AXES = (7, 6), (3, 2), (2, 3), (1, 2), ((3, 0), (-1, 1))
LAYERS = (
    Layer(2, 6, 4, 2, *AXES, direction="dgrad", dtype="f32", layout="nchw", dynamic_batch=True),
    Layer(3, 4, 4, 4, *AXES, direction="wgrad", dtype="f16"),
    Layer(1, 4, 2, 1, *AXES, dtype="i8", requantised=True),
)


def test_stock_irees_form_of_a_layer_is_right_on_the_cpu(tmp_path):
    model = tmp_path / "layers.mlir"
    model.write_text(
        "\n".join(linalg_module(x).replace("@main", f"@f{i}") for i, x in enumerate(LAYERS))
    )
    tasks = find_tasks(model, support.target_flags())
    assert len(tasks) == len(LAYERS)
    in_part = replace(tasks[2].problem.result, part=Part(16, 2, 32))
    tasks[2] = replace(tasks[2], problem=replace(tasks[2].problem, result=in_part))
    for task in map(stock.alone, tasks):
        session, _ = compiler.open_session(CPU)
        module = convgemm.load(compiler.compile_text(session, stock.module_text(task)))
        reference = measure.reference(task)
        arguments = map(np.reshape, reference.inputs, stock.shapes(task))
        assert reference.results[0].mistake(module(*arguments)) is None


def test_a_wrong_model_gets_no_time(vmfb, module):
    data = inputs("main", ["tensor<2x18x18x16xf32>", "tensor<3x3x16x32xf32>"], [])
    expected = module(*data)
    expected[1, 2, 3, 4] += 0.1
    with pytest.raises(Failure, match="it differs from the CPU by"):
        runs.model(vmfb, "main", data, [expected], 1e-3)


@pytest.mark.parametrize(
    ("actual", "expected", "error"),
    [
        ([3, -2], [2, -2], 0.25),
        ([np.nan, 1], [1, 1], np.inf),
        ([1, 1], [np.inf, 1], np.inf),
        ([np.nan, 0], [np.nan, 0], 0),
    ],
)
def test_error_of_a_model(actual, expected, error):
    assert runs.error(np.array(actual), np.array(expected)) == error


def test_the_table_says_who_failed(capsys):
    table = Table(["first", "second"])
    table.add("first", 2, 10.0, Failure(ERROR, "padding must be non-negative"))
    table.add("second", 1, Failure(WRONG, "3 outputs"), 5.0)
    rows = [line.split() for line in capsys.readouterr().out.splitlines()[1:]]
    assert rows == [["first", "2", "10.0", "fails", "-"], ["second", "1", "wrong", "5.0", "-"]]
    assert table.their_failures == ["first: stock IREE: fails: padding must be non-negative"]
    assert table.our_failures == ["second: convgemm: wrong: 3 outputs"]


def test_stock_iree_runs_as_sm_80_on_hopper():
    assert list(map(stock_target, ["sm_90", "sm_89", "gfx90a"])) == ["sm_80", "sm_89", "gfx90a"]
