"""Exports a PyTorch function through iree-turbine. The reference is its float64 eager run."""

import numpy as np
import torch
from iree.turbine import aot

from frontends.cases import Case, as_list, bf16, widened


def export(function, *inputs, dynamic=None, decompose=False):
    """`dynamic` maps the position of an input to its axes of unknown size."""

    class Module(torch.nn.Module):
        def forward(self, *arguments):
            return function(*arguments)

    shapes = tuple(
        dict.fromkeys((dynamic or {}).get(position, ()), torch.export.Dim.DYNAMIC)
        for position in range(len(inputs))
    )
    program = torch.export.export(Module(), tuple(map(_tensor, inputs)), dynamic_shapes=(shapes,))
    program = program.run_decompositions() if decompose else program
    expected = as_list(function(*(torch.from_numpy(widened(array)) for array in inputs)))
    return Case(str(aot.export(program).mlir_module), list(inputs), [y.numpy() for y in expected])


def _tensor(array):
    if array.dtype == bf16:
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)
