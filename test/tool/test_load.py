"""convgemm.load, and calls."""

import re
from concurrent.futures import ThreadPoolExecutor

import iree.compiler
import iree.runtime
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch

import convgemm
import support
from convgemm import dlpack, sharing
from convgemm.tuning.reference import CPU

IMAGE, FILTER = (2, 18, 18, 16), (3, 3, 16, 32)
TWO_FUNCTIONS = """
func.func @twice(%x: tensor<?x3xbf16>) -> (tensor<?x3xbf16>, tensor<?x3xbf16>) {
  %y = arith.addf %x, %x : tensor<?x3xbf16>
  return %y, %x : tensor<?x3xbf16>, tensor<?x3xbf16>
}
func.func @next(%n: i32) -> i32 {
  %one = arith.constant 1 : i32
  %m = arith.addi %n, %one : i32
  return %m : i32
}"""


def case(seed):
    random = np.random.default_rng(seed)
    x, w = (random.standard_normal(shape, np.float32) for shape in (IMAGE, FILTER))
    image, filter_ = torch.tensor(x).permute(0, 3, 1, 2), torch.tensor(w).permute(3, 2, 0, 1)
    return x, w, torch.conv2d(image.double(), filter_.double()).relu().permute(0, 2, 3, 1).numpy()


@pytest.fixture(scope="module")
def on_cpu():
    flags = ["--iree-llvmcpu-target-cpu=generic"]
    vmfb = iree.compiler.compile_str(TWO_FUNCTIONS, target_backends=["llvm-cpu"], extra_args=flags)
    return convgemm.load(vmfb)


def test_threads_call_one_module(module):
    cases = [case(seed) for seed in range(12)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda each: module(*each[:2]), cases))
    for result, (_, _, expected) in zip(results, cases, strict=True):
        assert type(result) is np.ndarray
        support.assert_close(result, expected)


def test_an_argument_on_the_device_keeps_the_result_there(module):
    x, w, expected = case(0)
    result = module(torch.tensor(x, requires_grad=True), module.to_device(np.asfortranarray(w)))
    assert isinstance(result, iree.runtime.DeviceArray)
    support.assert_close(module.to_host(result), expected)


@pytest.mark.parametrize(
    ("image", "message"),
    [
        (np.zeros((2, 18, 17, 16), "f4"), "expected shape `2x18x18x16`, actual shape `2x18x17x16`"),
        (np.zeros(IMAGE), "main(float64[2, 18, 18, 16], float32[3, 3, 16, 32]) failed: input0"),
        (torch.zeros(IMAGE).bfloat16(), "main(bfloat16[2, 18, 18, 16], "),
        (3, "it takes a tensor where it was given a number"),
        ("text", "cannot copy this str to the GPU"),
    ],
)
def test_a_bad_argument_gets_one_line(module, image, message):
    with pytest.raises(convgemm.Error, match=re.escape(message)) as raised:
        module(image, np.zeros(FILTER, "f4"))
    assert "\n" not in str(raised.value)


def test_a_missing_argument_or_one_of_another_device_harms_nothing(module, on_cpu):
    x, w, expected = case(2)
    with pytest.raises(convgemm.Error, match="expected 2 arguments but passed 1"):
        module(x)
    with pytest.raises(convgemm.Error, match="an argument is on another device"):
        module(x, on_cpu.to_device(w))
    support.assert_close(module(x, w), expected)


def test_functions_are_chosen_by_name(on_cpu):
    assert on_cpu["next"](41) == 42
    with pytest.raises(convgemm.Error, match=r"no function 'main': choose from \['twice', 'next'"):
        on_cpu(41)


@pytest.fixture
def in_same_memory(monkeypatch):
    """The CPU stands in for CUDA."""
    monkeypatch.setattr(sharing, "SAME_MEMORY", (dlpack.CPU, "local-task"))
    return convgemm.load(iree.compiler.compile_str(TWO_FUNCTIONS, extra_args=CPU))


@pytest.mark.parametrize("rows", [slice(None), slice(1, None), slice(None, None, 2), slice(0)])
def test_tensors_in_the_devices_memory_give_tensors(in_same_memory, rows):
    x = torch.randn(9, 3).bfloat16()[rows]
    twice, same = in_same_memory["twice"](x)
    in_same_memory["twice"](-x)  # It must not take their memory.
    torch.testing.assert_close((twice, same), (x + x, x), rtol=0, atol=0)
    assert not x.numel() or same.data_ptr() != x.data_ptr()


def test_another_librarys_arrays_give_its_arrays(in_same_memory):
    x = jnp.arange(12, dtype=jnp.bfloat16, device=jax.devices("cpu")[0]).reshape(4, 3)
    twice, _ = in_same_memory["twice"](x)
    assert isinstance(twice, jax.Array)
    np.testing.assert_array_equal(twice, x + x)


def test_memory_is_lent_both_ways_and_not_copied(in_same_memory):
    shared, x = sharing.of("local-task", dlpack.CPU), torch.zeros(5, 3).bfloat16()
    borrowed = shared.borrow(x, {})
    x += 7
    assert (in_same_memory.to_host(borrowed) == 7).all()

    whole = in_same_memory.to_device(np.arange(64, dtype=np.float32))
    lent = shared.lend(whole._buffer_view, x, {})
    lent += 1
    np.testing.assert_array_equal(in_same_memory.to_host(whole), np.arange(64) + 1)


def test_results_that_share_an_allocation(in_same_memory):
    source = """func.func @main(%x: tensor<40xf32>) -> (tensor<40xf32>, tensor<40xf32>) {
      %a = arith.addf %x, %x : tensor<40xf32>
      %b = arith.mulf %a, %x : tensor<40xf32>
      return %a, %b : tensor<40xf32>, tensor<40xf32> }"""
    x = torch.arange(40.0)
    results = convgemm.load(iree.compiler.compile_str(source, extra_args=CPU))(x)
    torch.testing.assert_close(results, (2 * x, 2 * x * x), rtol=0, atol=0)


@pytest.mark.parametrize("kept", [0, 0.02, 0.5])
def test_a_cut_module_is_refused(vmfb, tmp_path, kept):
    path = tmp_path / "cut.vmfb"
    path.write_bytes(vmfb[: int(kept * len(vmfb))])
    for module in (path, path.read_bytes()):
        with pytest.raises(convgemm.Error, match="is not a whole compiled module"):
            convgemm.load(module)


@pytest.mark.skipif(support.ON_GPU, reason="it may be that GPU")
@pytest.mark.parametrize(("target", "driver"), [("sm_75", "cuda"), ("adreno", "vulkan")])
def test_a_module_for_another_device_names_both(target, driver):
    source = TWO_FUNCTIONS.replace("bf16", "f32")
    message = f"no {driver} device for {target}: it has llvmpipe, whose target is llvmpipe"
    with pytest.raises(convgemm.Error, match=message):
        convgemm.load(support.build(source, target))
