"""Exports a JAX function as StableHLO. The reference is its float64 run on the CPU."""

import jax
import numpy as np

from frontends.cases import Case, as_list, widened


def export(function, *inputs, shapes=None, constraints=(), reference=None):
    """`shapes` holds a symbolic shape such as "b, h, w, _", or None, for each input."""
    specs = jax.export.symbolic_args_specs(inputs, shapes, constraints=constraints)
    source = jax.export.export(jax.jit(function), platforms=["cpu"])(*specs).mlir_module()
    with jax.enable_x64(), jax.default_device(jax.devices("cpu")[0]):
        expected = as_list(jax.jit(reference or function)(*map(widened, inputs)))
    return Case(source, list(inputs), [np.asarray(y) for y in expected])
