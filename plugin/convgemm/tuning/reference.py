"""Inputs for a convolution, and its whole result by a route that shares nothing with a kernel.

NumPy adds the products, and IREE's CPU back end runs the epilogue. The factors have few bits, so
every sum is exact in any order, and no step or cliff in an epilogue can magnify a rounding error.
"""

import itertools
import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import ml_dtypes
import numpy as np
import numpy.typing as npt

from convgemm_passes.graph.conv_op import program_text
from convgemm_passes.kernels.builder import join
from convgemm_passes.model.combiners import ADD, MAX, MIN, identity
from convgemm_passes.model.conv import Layout, Part, Role, Window
from convgemm_passes.model.implicit_gemm import Problem
from convgemm_passes.model.program import Program
from convgemm_passes.model.types import is_float, stored

from .. import runtime
from . import compiler
from .tasks import Task

type Array = npt.NDArray[Any]

_TYPES: dict[str, Any] = {
    "f32": np.float32,
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "i64": np.int64,
    "i32": np.int32,
    "i16": np.int16,
    "i8": np.int8,
    "u8": np.uint8,
}
_TOLERANCES = {"f32": 1e-4, "f16": 1e-3, "bf16": 8e-3}
_COMBINERS: dict[str, np.ufunc] = {ADD: np.add, MAX: np.maximum, MIN: np.minimum}
CPU = (
    "--iree-hal-target-device=local",
    "--iree-hal-local-target-device-backends=llvm-cpu",
    "--iree-llvmcpu-target-cpu=host",
)


class Reference:
    def __init__(self, task: Task) -> None:
        inputs = _random_inputs(task)
        self.inputs = [
            x.view(_TYPES[stored(operand.dtype)])
            for x, (_, operand, _) in zip(inputs, task.problem.inputs, strict=True)
        ]
        read = (
            _within(x, y.part) for x, (_, y, _) in zip(inputs, task.problem.inputs, strict=True)
        )
        self.results = list(map(_Expected, task.problem.stored, _results(task, read)))


def _within(whole: Array, part: Part | None) -> Array:
    return whole[..., part.start : part.start + part.length] if part else whole


class _Expected:
    def __init__(self, problem: Problem, values: Array) -> None:
        self.expected, self._part = values, problem.result.part
        self._relative = _TOLERANCES.get(problem.result.dtype, 0)
        some = self.expected[:: len(self.expected) >> 16 | 1].astype(np.float64)
        finite = some[np.isfinite(some)]
        self._absolute = self._relative * math.sqrt(finite @ finite / max(finite.size, 1))
        if not self._relative and any(is_float(step.dtype) for step in problem.epilogue.steps):
            self._absolute = 1  # A fused multiply-add can round a tie the other way.

    def mistake(self, actual: Array) -> str | None:
        """What is wrong with a result, if anything."""
        actual, bits = _within(actual, self._part).ravel(), f"u{actual.itemsize}"
        places = np.flatnonzero(actual.view(bits) != self.expected.view(bits))
        found, wanted = (x[places].astype(np.float64) for x in (actual, self.expected))
        wrong = ~np.isclose(found, wanted, self._relative, self._absolute, equal_nan=True)
        if not wrong.any():
            return None
        first = wrong.argmax()
        return (
            f"{wrong.sum()} of {actual.size} outputs are wrong: "
            f"output {places[first]} is {found[first]:g}, not {wanted[first]:g}"
        )


def _results(task: Task, inputs: Iterator[Array]) -> list[Array]:
    """Flat. It takes from `inputs` what the layer needs, in the order of its bindings."""
    problem = task.problem
    result = _finished(task, _total(task, inputs), inputs)
    if problem.tail:
        return _results(task.of_layer(problem.tail), itertools.chain([result], inputs))
    results = [result] * problem.stores_result
    for outlet in map(task.of_layer, problem.outlets):
        image = _arranged(task, result, problem.result.layout, "result", f"gn{_windows(task)}k")
        results.append(_finished(outlet, _pooled(outlet, image.astype(np.float32)), inputs))
    return results


def _finished(task: Task, sums: Array, inputs: Iterator[Array]) -> Array:
    problem, order = task.problem, f"gn{_windows(task)}k"
    extras = [_arranged(task, next(inputs), x.layout, "result", order) for x in problem.extras]
    return _run(problem.epilogue, _in_memory_order([sums, *extras], order, problem.result.layout))


def _pooled(task: Task, image: Array) -> Array:
    for axis, window in enumerate(task.problem.conv.windows, 2):
        if (side := task.value(window.taps)) > 1:
            name, pad = task.problem.combiner, task.value(window.pad)
            starts = (i * window.stride - pad for i in range(task.value(window.outputs)))
            parts = (image.swapaxes(0, axis)[max(x, 0) : x + side] for x in starts)
            combine = partial(
                _COMBINERS[name].reduce, dtype=np.float64, initial=identity(name, "f32")
            )
            image = np.stack(list(map(combine, parts))).swapaxes(0, axis).astype(np.float32)
    return image


def _total(task: Task, inputs: Iterator[Array]) -> Array:
    problem, order = task.problem, f"gn{_windows(task)}c"
    image = _results(task.of_layer(problem.head), inputs)[0] if problem.head else next(inputs)
    if prologue := problem.prologue:
        arrays = [image, *(next(inputs) for _ in prologue.extras)]
        operands = zip(arrays, (problem.image, *prologue.extras), strict=True)
        arranged = [_arranged(task, x, y.layout, "image", order) for x, y in operands]
        image = _run(prologue.program, _in_memory_order(arranged, order, problem.image.layout))
    sums = _sums(task, image, next(inputs))
    return sums + _total(task.of_layer(problem.addend), inputs) if problem.addend else sums


def _in_memory_order(arrays: list[Array], order: str, layout: Layout) -> list[Array]:
    """Each is broadcast to the first, which has an axis for each letter of `order`."""
    axes = sorted(range(len(order)), key=lambda i: "".join(layout).find(order[i]))
    return [np.broadcast_to(x, arrays[0].shape).transpose(axes).ravel() for x in arrays]


def _random_inputs(task: Task) -> list[Array]:
    """Float sums are near 1. An epilogue's tensors are positive, as a root or a divisor needs."""
    problem, random, inputs = task.problem, np.random.default_rng(0), []
    for conv, operand, role in problem.inputs:
        terms = task.value(conv.channels) * math.prod(task.value(x.taps) for x in conv.windows)
        shrink = 2.0 ** -round(math.log2(max(terms, 1)) / 2)
        scale = 1 if is_float(problem.image.dtype) else shrink / 256  # It may requantise the sums.
        dtype = _TYPES[operand.dtype]
        values: Array
        if role == "result" or (problem.prologue and operand in problem.prologue.extras):
            values = np.arange(1, 16) * (scale / 8 if is_float(operand.dtype) else 1)
        elif is_float(operand.dtype):
            values = np.arange(-31, 32) / 16 * (shrink if role == "filter" else 1)
        else:
            values = np.arange(256) - 128 * (operand.dtype != "u8")
        shape = list(map(task.value, conv.shape(operand, role)))
        picks = random.integers(len(values), size=shape, dtype=np.uint8)
        inputs.append(np.asarray(values.astype(dtype)[picks]))
    return inputs


def _windows(task: Task) -> str:
    return "".join(map(str, range(len(task.problem.conv.windows))))


def _extents(task: Task, letters: str, role: Role) -> list[int]:
    return [task.value(task.problem.conv.extent(letter, role)) for letter in letters]


def _arranged(task: Task, array: Array, layout: Layout, role: Role, order: str) -> Array:
    """A stored tensor with an axis for each letter of `order`, of length 1 where it has none."""
    letters = "".join(layout)
    missing = "".join(x for x in order if x not in letters)
    array = array.reshape(_extents(task, letters, role) + [1] * len(missing))
    return array.transpose([(letters + missing).index(x) for x in order])


def _sums(task: Task, image: Array, filter_: Array) -> Array:
    """One matrix product for each tap. The axes are g, n, the windows and k."""
    problem, windows = task.problem, _windows(task)
    floats = is_float(problem.image.dtype)
    exact: Any = np.float32 if floats else np.float64
    image = _arranged(task, image, problem.image.layout, "image", f"gn{windows}c")
    filter_ = _arranged(task, filter_, problem.factors[1].layout, "filter", f"{windows}gck")
    for axis, window in enumerate(problem.conv.windows, 2):
        image = image.repeat(window.repeats, axis) if window.repeats > 1 else image
    image, filter_ = (x.astype(exact, order="C") for x in (image, filter_))
    sums = np.zeros(_extents(task, f"gn{windows}k", "result"), exact)
    for choice in itertools.product(*(_taps(task, x) for x in problem.conv.windows)):
        tap, outputs, elements = (tuple(x[i] for x in choice) for i in range(3))
        read, written = image[:, :, *elements], sums[:, :, *outputs]
        rows = read.reshape(len(read), -1, read.shape[-1])
        written += (rows @ filter_[tap]).reshape(written.shape)
    return sums if floats else sums.astype(np.int64).astype(np.int32)


def _taps(task: Task, window: Window) -> list[tuple[Any, ...]]:
    """For each tap that meets the image: its place in the filter, the outputs, their elements."""
    size, taps, outputs, pad = map(
        task.value, (window.size * window.repeats, window.taps, window.outputs, window.pad)
    )
    found: list[tuple[Any, ...]] = []
    for tap in range(taps):
        positions = np.arange(outputs) * window.stride + tap * window.dilation - pad
        elements, between = np.divmod(positions, window.spacing)
        meets = np.flatnonzero((between == 0) & (elements >= 0) & (elements < size))
        if meets.size:
            place = taps - 1 - tap if window.flipped else tap
            found.append((place, _as_slice(meets), _as_slice(elements[meets])))
    return found


def _as_slice(steady: Array) -> slice:
    return slice(steady[0], steady[-1] + 1, steady[1] - steady[0] if len(steady) > 1 else 1)


def generic_body(program: Program) -> str:
    """As the region of a `linalg.generic`."""
    body = program_text(program).replace("convgemm.yield", "linalg.yield")
    return body.replace("):", f", %unused: {program.dtype}):", 1)


def _run(program: Program, inputs: list[Array]) -> Array:
    if not program.steps:
        return inputs[program.result]
    *types, result = (f"tensor<{inputs[0].size}x{x}>" for x in (*program.inputs, program.dtype))
    names = [f"%x{i}" for i in range(len(types))]
    text = f"""
func.func @main({join(f"{x}: {t}" for x, t in zip(names, types, strict=True))}) -> {result} {{
  %empty = tensor.empty() : {result}
  %y = linalg.generic {{
      indexing_maps = [{join(["affine_map<(i) -> (i)>"] * (len(types) + 1))}],
      iterator_types = ["parallel"]}}
      ins({join(names)} : {join(types)}) outs(%empty : {result}) {{
    {generic_body(program)}
  }} -> {result}
  return %y : {result}
}}"""
    module = runtime.load(compiler.compile_text(compiler.open_session(CPU)[0], text), "local-sync")
    return runtime.to_host(module.main(*(runtime.to_device(x, "local-sync") for x in inputs)))
