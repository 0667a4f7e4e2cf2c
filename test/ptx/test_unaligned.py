"""Copies matrices whose rows start anywhere. The interpreter faults on an access past a tensor."""

import numpy as np
import pytest

from convgemm_passes.kernels import vectors
from convgemm_passes.kernels.builder import less
from convgemm_passes.kernels.kernel import PLACEHOLDER, Kernel
from convgemm_passes.kernels.tensor import Tensor
from convgemm_passes.kernels.unaligned import Shifted
from convgemm_passes.kernels.walk import Point
from convgemm_passes.model.contraction import Access, Axis, Dim
from convgemm_passes.model.target import Target
from ptx.host import Interpreter

ROWS = 16
TYPES = {"f16": np.float16, "i8": np.int8}


def matrix(dtype, columns):
    dims = Dim("row", ROWS), Dim("column", columns)
    return Access(dtype, tuple(map(Axis.along, dims))), dims[1]


def at(kernel, column, columns):
    return [Point({"row": kernel.workgroup}), Point({"column": column}, less(column, columns))]


def run(kernel, dtype, columns, result_columns):
    x = np.random.default_rng(0).integers(-128, 128, (ROWS, columns)).astype(TYPES[dtype])
    argument, result = (f"tensor<{ROWS}x{n}x{dtype}>" for n in (columns, result_columns))
    source = f"""{kernel.executable()}
    util.func public @main(%x: {argument}) -> {result} {{
      %e = flow.tensor.alloca : {result}
      %y = flow.dispatch @{PLACEHOLDER}::@{PLACEHOLDER}(%x, %e) : ({argument}, {result}) -> %e
      util.return %y : {result}
    }}"""
    return x, Interpreter().run(source, x)[0]


@pytest.mark.parametrize(("dtype", "columns"), [("f16", 255), ("f16", 17), ("i8", 101), ("i8", 34)])
def test_shifted_runs_end_in_zeros(dtype, columns):
    kernel, length = Kernel(Target("sm_80", "cuda"), 0, 32, ROWS), 16 if dtype == "i8" else 8
    source = Shifted(kernel, *matrix(dtype, columns))
    target = Tensor(kernel, *matrix(dtype, 32 * length), length, writable=True)
    words = source.load(at(kernel, kernel.thread * length, columns))
    target.store(at(kernel, kernel.thread * length, 512), vectors.bitcast(words, target.element))
    x, y = run(kernel, dtype, columns, 32 * length)
    np.testing.assert_array_equal(y, np.pad(x, [(0, 0), (0, 32 * length - columns)]))
