"""convgemm.runtime on software Vulkan."""

import iree.compiler
import ml_dtypes
import numpy as np
import pytest

from convgemm import runtime

LAVAPIPE = ["--iree-hal-target-device=vulkan", "--iree-vulkan-target=llvmpipe"]


@pytest.mark.parametrize("dtype", [np.float32, np.float16, ml_dtypes.bfloat16, np.int8, np.bool_])
@pytest.mark.parametrize("shape", [(), (3,), (5, 7), (3, 0)])
def test_round_trip(dtype, shape):
    array = np.asarray(np.random.default_rng(0).uniform(0, 99, shape)).astype(dtype).T
    copy = runtime.to_host(runtime.to_device(array, "vulkan"))
    np.testing.assert_array_equal(copy, array, strict=True)


def test_type_that_iree_lacks_is_refused():
    with pytest.raises(TypeError, match="no element type for <U1"):
        runtime.to_device(["a"], "vulkan")


@pytest.mark.parametrize("size", [0, 3])
def test_bf16_arguments_and_results(size):
    tensor = f"tensor<{size}xbf16>"
    source = f"""
        func.func @main(%x: {tensor}) -> ({tensor}, {tensor}) {{
          %sum = arith.addf %x, %x : {tensor}
          %product = arith.mulf %x, %x : {tensor}
          return %sum, %product : {tensor}, {tensor}
        }}
    """
    module = runtime.load(iree.compiler.compile_str(source, extra_args=LAVAPIPE), "vulkan")
    x = np.arange(3, 3 + size).astype(ml_dtypes.bfloat16)
    total, product = module.main(runtime.to_device(x, "vulkan"))
    np.testing.assert_array_equal(runtime.to_host(total), x + x, strict=True)
    np.testing.assert_array_equal(runtime.to_host(product), x * x, strict=True)
