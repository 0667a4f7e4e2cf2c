"""The check of a candidate's result, on software Vulkan."""

from dataclasses import replace

import pytest

import support
from convgemm.tuning import build, compiler, measure
from convgemm.tuning.tasks import find_tasks, list_candidates
from convgemm.tuning.workers import Failure, LocalWorker
from convgemm_passes.graph import edit
from layer import Layer
from linalg_module import linalg_module

AXES = (7, 6), (3, 2), (2, 3), (1, 2), ((1, 0), (2, 1))
LAYERS = (
    Layer(2, 6, 4, 2, *AXES, direction="dgrad", dtype="f32", layout="nchw", dynamic_batch=True),
    Layer(3, 4, 4, 4, *AXES, direction="wgrad", dtype="f16"),
    Layer(1, 4, 4, 4, *AXES, dtype="i8", requantised=True),
)


@pytest.fixture(scope="module")
def layers(tmp_path_factory):
    model = tmp_path_factory.mktemp("layers") / "layers.mlir"
    texts = (linalg_module(x).replace("@main", f"@f{i}") for i, x in enumerate(LAYERS))
    model.write_text("\n".join(texts))
    return find_tasks(model, support.target_flags("llvmpipe"))


@pytest.fixture(scope="module")
def check():
    """In a worker, because an open device would keep one of this process's threads spinning."""
    worker = LocalWorker()
    yield lambda task, vmfb: worker.call(measure.measure, task, vmfb, 2, True)
    worker.close()


def built(task):
    return build.build(task, list_candidates(task, 1).default, 2, preload=False)


@pytest.mark.parametrize("index", range(len(LAYERS)))
def test_a_right_kernel_agrees_with_the_reference(layers, check, index):
    assert check(layers[index], built(layers[index])) > 0


def test_a_product_that_writes_into_a_concatenation_is_checked_there(check, tmp_path):
    (tmp_path / "joined.mlir").write_text("""
    !x = tensor<9x8xf32>
    func.func @main(%x: !x, %w: tensor<8x8xf32>) -> tensor<9x16xf32> {
      %y = linalg.matmul ins(%x, %w : !x, tensor<8x8xf32>) outs(%x : !x) -> !x
      %both = tensor.concat dim(1) %x, %y : (!x, !x) -> tensor<9x16xf32>
      return %both : tensor<9x16xf32>
    }""")
    (task,) = find_tasks(tmp_path / "joined.mlir", support.target_flags("llvmpipe"))
    assert task.key["tensors"]["result"]["part"] == [8, 8, 16]
    assert check(task, built(task)) > 0


def test_a_shifted_window_is_wrong(layers, check):
    task = layers[2]
    first, second = task.problem.conv.windows
    conv = replace(task.problem.conv, windows=(replace(first, pad=2), second))
    shifted = replace(task, problem=replace(task.problem, conv=conv))
    with pytest.raises(Failure, match="outputs are wrong"):
        check(task, built(shifted))


def test_an_unwritten_output_is_poison(layers, check, monkeypatch):
    def emit_no_dispatch(module, options, emit=build.emit_kernels):
        emit(module, options)
        for dispatch in edit.operations(edit.operations(module, "util.func")[0], "flow.dispatch"):
            (destination,) = (
                x for x in dispatch.operands if edit.producer(x, "flow.tensor.alloca")
            )
            dispatch.results[0].replace_all_uses_with(destination)
            dispatch.erase()

    monkeypatch.setattr(build, "emit_kernels", emit_no_dispatch)
    with pytest.raises(Failure, match=r"24 of 24 outputs are wrong: output 0 is nan"):
        check(layers[1], built(layers[1]))


def test_a_refusal_carries_the_compilers_diagnostic():
    with pytest.raises(RuntimeError, match="error: custom op 'nonsense' is unknown"):
        compiler.compile_text(compiler.open_session([])[0], "nonsense")
