"""convgemm.load with PyTorch's CUDA tensors. Set CONVGEMM_TEST_TARGET=sm_90 or sm_80."""

import os
import resource
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch

import convgemm
import support
from convgemm import cuda, dlpack

pytestmark = pytest.mark.skipif(support.DRIVER != "cuda", reason="needs a CUDA GPU")
SAMPLE = Path(__file__).parents[2] / "samples/convolution.mlir"


@pytest.fixture(scope="module")
def module():
    return convgemm.load(convgemm.compile(SAMPLE))


def random_inputs():
    return torch.randn(2, 18, 18, 16, device="cuda"), torch.randn(3, 3, 16, 32, device="cuda")


def check(result, x, w):
    assert result.is_cuda
    image, filter_ = x.permute(0, 3, 1, 2).cpu().double(), w.permute(3, 2, 0, 1).cpu().double()
    expected = torch.conv2d(image, filter_).relu().permute(0, 2, 3, 1)
    support.assert_close(result.cpu().numpy(), expected.numpy())


@pytest.mark.parametrize("on_default_stream", [True, False])
def test_a_call_follows_the_work_in_the_current_stream(module, on_default_stream):
    (x, w), late = random_inputs(), torch.zeros(2, 18, 18, 16, device="cuda")
    module(late, w)
    with torch.cuda.stream(None if on_default_stream else torch.cuda.Stream()):
        torch.cuda._sleep(200_000_000)
        late.copy_(x)
        check(module(late, w), x, w)


def test_strided_and_misaligned_tensors(module):
    x, w = random_inputs()
    strided = x.permute(0, 3, 1, 2).contiguous().permute(0, 2, 3, 1)
    misaligned = torch.cat([w.new_zeros(1), w.flatten()])[1:].view(w.shape)
    check(module(strided, misaligned), x, w)


def test_nothing_is_copied(module):
    x, w = random_inputs()
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        result = module(x, w)
    check(result, x, w)
    names = [event.name for event in profile.events() if event.device_type.name == "CUDA"]
    assert names
    assert not [name for name in names if "Memcpy" in name]


def test_a_result_outlives_the_work_that_reads_it(module, monkeypatch):
    monkeypatch.setattr(cuda.first_gpu(), "_most_retired", 0)  # Each is freed once it is dropped.
    (x, w), other = random_inputs(), random_inputs()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda.synchronize()
        result = module(x, w)
        torch.cuda._sleep(200_000_000)
        copied, address = result.clone(), result.data_ptr()
        del result
    later = [module(*other) for _ in range(80)]
    assert address in [each.data_ptr() for each in later]
    torch.cuda.synchronize()
    check(copied, x, w)


@pytest.mark.parametrize("library", ["cupy", "jax.numpy"])
def test_another_librarys_arrays(module, library):
    namespace, (x, w) = pytest.importorskip(library), random_inputs()
    image, filter_ = (namespace.asarray(each.cpu().numpy()) for each in (x, w))
    if image.__dlpack_device__()[0] != dlpack.CUDA:
        pytest.skip("it is built for the CPU")
    result = module(image[::-1], filter_)
    assert type(result) is type(image)
    check(torch.from_dlpack(result), x.flip(0), w)


@pytest.mark.parametrize("ending", ["del y", "pass"])
def test_a_program_may_end_at_any_time(ending):
    program = f"""if True:
        import convgemm, torch
        module = convgemm.load(convgemm.compile({str(SAMPLE)!r}))
        y = module(torch.ones(2, 18, 18, 16).cuda(), torch.ones(3, 3, 16, 32).cuda())
        {ending}"""
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


def test_threads_call_one_module(module):
    cases = [random_inputs() for _ in range(32)]
    with ThreadPoolExecutor(4) as pool:
        on_gpu = list(pool.map(lambda each: module(*each), cases))
        on_host = list(pool.map(lambda each: module(*(x.cpu().numpy() for x in each)), cases))
    for tensor, array, inputs in zip(on_gpu, on_host, cases, strict=True):
        check(tensor, *inputs)
        assert torch.equal(tensor.cpu(), torch.from_numpy(array))


def device_bytes():
    """This process's, since other tests share the GPU. In a container, those of all processes."""
    query = ["nvidia-smi", "--query-compute-apps=pid,used_memory", "--format=csv,noheader,nounits"]
    lines = subprocess.check_output(query, text=True).splitlines()
    megabytes = dict(map(int, line.split(",")) for line in lines)
    return megabytes.get(os.getpid(), sum(megabytes.values())) << 20


def test_many_calls_leak_nothing_and_give_the_same_bits(module):
    inputs = random_inputs()
    first = module(*inputs)
    check(first, *inputs)

    def bytes_after(calls):
        for _ in range(calls):
            assert torch.equal(module(*inputs).view(torch.int32), first.view(torch.int32))
        host = int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()
        return host, device_bytes()

    for before, after in zip(bytes_after(2000), bytes_after(100_000), strict=True):
        assert after - before < 4e6  # 40 bytes a call
