"""Compiles and runs modules on the test device, and compares results.

The device is software Vulkan, unless CONVGEMM_TEST_TARGET names a GPU: sm_80 or sm_90 for CUDA,
gfx942 for HIP, ampere for Vulkan. CONVGEMM_TEST_DRAWS scales the random tests.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import iree.compiler
import ml_dtypes
import numpy as np
from iree.compiler.api import Output, Session, Source

from convgemm import devices, runtime
from linalg_module import linalg_module

TARGET = os.environ.get("CONVGEMM_TEST_TARGET", "llvmpipe")
DRIVER = devices.driver_of(TARGET)
ON_GPU = not TARGET.startswith("llvmpipe")
_USUAL_DRAWS = 64
DRAWS = int(os.environ.get("CONVGEMM_TEST_DRAWS", _USUAL_DRAWS))
TOLERANCES = {"float32": 1e-4, "float16": 1e-3, "bfloat16": 8e-3}


def seeds(usual):
    """As many as `usual`, in proportion to CONVGEMM_TEST_DRAWS."""
    return range(-(-usual * DRAWS // _USUAL_DRAWS))


def target_flags(target=TARGET):
    if (written_out := Path(__file__).parent / "targets" / f"{target}.txt").exists():
        return [f"--iree-hal-target-device={' '.join(written_out.read_text().split())}"]
    return devices.target_flags(target)


def compile_to(phase, source, target=TARGET):
    """The module's text after one of IREE's phases."""
    flags = ["--iree-plugin=convgemm", f"--compile-to={phase}", *target_flags(target)]
    return iree.compiler.compile_str(source, extra_args=flags).decode()


def dispatches(source):
    """Their kinds. IREE's own are called main."""
    return re.findall(r'flow\.dispatch @"?(?:convgemm_)?([a-z]+)', compile_to("flow", source))


def launch_of(executable):
    """The workgroups, threads and bytes of shared memory that an executable's source asks for."""
    arrays = re.findall(r"memref\.alloc\(.*memref<(\d+)x(?:vector<(\d+)x)?\D+(\d+)", executable)
    sizes = (int(count) * int(length or 1) * int(bits) // 8 for count, length, bits in arrays)
    return (
        int(re.search(r"arith\.constant (\d+) : index", executable)[1]),
        int(re.search(r"workgroup_size = \[(\d+)", executable)[1]),
        sum(-(-size // 16) * 16 for size in sizes),
    )


def run_passes(source, *names):
    command = [
        sys.executable,
        "-m",
        "convgemm",
        "iree-opt",
        *(f"--convgemm-{name}" for name in names),
    ]
    return subprocess.run(
        command, input=source, stdout=subprocess.PIPE, text=True, check=True
    ).stdout


def build(source, target=TARGET, strict=True, flags=()):
    """Returns the compiled module. Under `strict`, no convolution may be left to IREE."""
    session = Session()
    ours = ["--iree-plugin=convgemm", f"--convgemm-strict={str(strict).lower()}"]
    session.set_flags(*ours, *target_flags(target), *flags)
    text = source.encode() if isinstance(source, str) else source
    with session.invocation() as invocation, Output.open_membuffer() as output:
        invocation.enable_console_diagnostics()
        assert invocation.parse_source(
            Source.wrap_buffer(session, text + b"\0" * (text[:2] != b"ML"))
        )
        assert invocation.execute(), "the compiler failed: see its standard error"
        invocation.output_vm_bytecode(output)
        return bytes(output.map_memory())


def call(vmfb, *arrays, function="main"):
    module = runtime.load(vmfb, DRIVER)
    results = module[function](*(runtime.to_device(array, DRIVER) for array in arrays))
    return [
        runtime.to_host(x) for x in (results if isinstance(results, tuple | list) else [results])
    ]


def run(source, *arrays, function="main", strict=True, kernel="conv"):
    vmfb = build(source, strict=strict)
    if strict and kernel:
        assert f"convgemm_{kernel}".encode() in vmfb or 0 in [x.size for x in arrays]
    return call(vmfb, *arrays, function=function)


def assert_close(actual, expected, dtype=None):
    """Every element is within a type's tolerance times its own magnitude plus the tensor's RMS."""
    expected = np.asarray(expected)
    assert actual.shape == expected.shape
    tolerance = TOLERANCES.get(np.dtype(dtype or actual.dtype).name)
    if tolerance is None or expected.size == 0:
        np.testing.assert_array_equal(actual, expected)
        return
    finite = expected[np.isfinite(expected)].astype(np.float64)
    rms = np.sqrt(np.mean(finite**2)) if finite.size else 0
    np.testing.assert_allclose(actual.astype(np.float64), expected, tolerance, tolerance * rms)


def stored(layer, role, tensor):
    """A PyTorch tensor as a NumPy array in the layer's layout."""
    tensor = tensor.permute(layer.order(role)).contiguous().cpu()
    if str(tensor.dtype) == "torch.bfloat16":
        return tensor.float().numpy().astype(ml_dtypes.bfloat16)
    return tensor.numpy()


def check_layer(layer, source=None, inputs=None, run=run):
    """Runs a layer on random data, and compares it with PyTorch in float64."""
    inputs = inputs or layer.random_inputs()
    arrays = [stored(layer, role, x) for role, x in zip(layer.roles, inputs, strict=False)]
    (actual,) = run(source or linalg_module(layer), *arrays)
    assert_close(
        actual, stored(layer, layer.roles[2], layer.evaluate(*(x.double() for x in inputs)))
    )
    return actual
