"""The kernels that the cost model picks stay within what each device's maker states."""

import pytest

import support
from linalg_module import linalg_module
from thin_layers import square

DENSE = square(32, 128, 256, 1, (28, 28), 3, dtype="f32")
DEPTHWISE = square(32, 96, 96, 96, (56, 56), 7, dtype="f32")


@pytest.mark.parametrize(
    ("target", "most_threads", "most_bytes"),
    [("vp_android_baseline_2022", 128, 16384), ("adreno", 1024, 32768), ("valhall4", 512, 32768)],
)
def test_a_phone_can_launch_its_kernels(target, most_threads, most_bytes):
    layers = {"dense": DENSE, "depthwise": DEPTHWISE}
    source = "".join(linalg_module(x).replace("@main", f"@{name}") for name, x in layers.items())
    executables = support.compile_to("preprocessing", source, target).split("hal.executable.source")
    assert len(executables[1:]) >= len(layers)
    for workgroups, threads, shared_bytes in map(support.launch_of, executables[1:]):
        assert workgroups <= 65535
        assert threads <= most_threads
        assert shared_bytes <= most_bytes
