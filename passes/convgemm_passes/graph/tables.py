"""Evaluates what depends only on loop counters and constants: a resampling's places and weights."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import numpy.typing as npt
from iree.compiler import ir

from . import edit
from .structured import Structured

# Stands for the counter of the only dynamic axis.
COUNTER = object()
# An array has an axis for each of its tensor's, or for each loop, and varies along one at most.
type Known = npt.NDArray[Any] | Any

_LONGEST, _DEEPEST = 1 << 20, 32
_TYPES = {
    "f16": np.float16,
    "f32": np.float32,
    "f64": np.float64,
    "index": np.int64,
    "i64": np.int64,
    "i32": np.int32,
    "i1": np.bool_,
}
# A result is then cast to its type.
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("index_cast", "sitofp", "fptosi", "extf", "truncf"), np.positive),
    **dict.fromkeys(("addf", "addi"), np.add),
    **dict.fromkeys(("subf", "subi"), np.subtract),
    **dict.fromkeys(("mulf", "muli"), np.multiply),
    **dict.fromkeys(("maximumf", "maxsi"), np.maximum),
    **dict.fromkeys(("minimumf", "minsi"), np.minimum),
    "divf": np.divide,
    "floordivsi": np.floor_divide,
    "floor": np.floor,
    "ceil": np.ceil,
    "select": np.where,
}
# By their predicates. No NaN is known, so that ordered and unordered ones agree.
_TESTS: dict[tuple[str, int], Callable[..., Any]] = {
    **dict.fromkeys((("cmpi", 0), ("cmpf", 1), ("cmpf", 8)), np.equal),
    **dict.fromkeys((("cmpi", 1), ("cmpf", 6), ("cmpf", 13)), np.not_equal),
    **dict.fromkeys((("cmpi", 2), ("cmpf", 4), ("cmpf", 11)), np.less),
    **dict.fromkeys((("cmpi", 3), ("cmpf", 5), ("cmpf", 12)), np.less_equal),
    **dict.fromkeys((("cmpi", 4), ("cmpf", 2), ("cmpf", 9)), np.greater),
    **dict.fromkeys((("cmpi", 5), ("cmpf", 3), ("cmpf", 10)), np.greater_equal),
}


class Tables:
    """Each method gives None for what it does not know."""

    def __init__(self) -> None:
        self._known: dict[ir.Value, Known] = {}

    def of_tensor(self, value: ir.Value, depth: int = 0) -> Known:
        if value not in self._known:
            self._known[value] = self._tensor(value, depth + 1) if depth < _DEEPEST else None
        return self._known[value]

    def of_scalar(self, view: Structured, value: ir.Value, depth: int = 0) -> Known:
        """A value in the body of an operation whose result's axes are its loops."""
        if (number := edit.number(value)) is not None:
            dtype = _TYPES.get(edit.element_type(value))
            finite = dtype and math.isfinite(number)
            return np.full([1] * view.loops, number).astype(dtype) if finite else None
        if value not in self._known:
            self._known[value] = self._scalar(view, value, depth)
        return self._known[value]

    def _tensor(self, value: ir.Value, depth: int) -> Known:
        op, shape = edit.producer(value), edit.shape(value)
        if op and op.name in ("tensor.expand_shape", "tensor.collapse_shape"):
            source = edit.shape(op.operands[0])
            if [x for x in source if x != 1] != [x for x in shape if x != 1]:
                return None
            known = self.of_tensor(op.operands[0], depth)
            if not isinstance(known, np.ndarray):
                return known
            lengths = (x for x, n in zip(known.shape, source, strict=True) if n != 1)
            return known.reshape([1 if n == 1 else next(lengths) for n in shape])
        view = in_order(op)
        return view and self.of_scalar(view, view.yielded, depth)

    def _scalar(self, view: Structured, value: ir.Value, depth: int) -> Known:
        op, sizes = edit.producer(value), edit.shape(view.op.result)
        if op is None:
            return self._argument(view, value, depth) if value.owner == view.body else None
        if op.block != view.body or (dtype := _TYPES.get(str(value.type))) is None:
            return None
        if (loop := edit.loop_of(value)) is not None:
            if (size := sizes[loop]) is None:
                return COUNTER if sizes.count(None) == 1 else None
            along = [-1 if i == loop else 1 for i in range(view.loops)]
            return np.arange(size).reshape(along) if 0 < size <= _LONGEST else None
        name = op.name.removeprefix("arith.").removeprefix("math.")
        function = _FUNCTIONS.get(name)
        if "predicate" in op.attributes:
            function = _TESTS.get((name, op.attributes["predicate"].value))
        if function is None:
            return None
        operands = [self.of_scalar(view, x, depth) for x in op.operands]
        if any(x is COUNTER for x in operands):
            return _with_counter(name, function, operands, view.loops)
        if any(x is None for x in operands):
            return None
        if len({axis for x in operands for axis in varying(x)}) > 1:
            return None
        with np.errstate(all="ignore"):
            exact = function(*operands)
            result = exact.astype(dtype)
        return result if np.isfinite(exact).all() and np.isfinite(result).all() else None

    def _argument(self, view: Structured, value: ir.Value, depth: int) -> Known:
        number = ir.BlockArgument(value).arg_number
        tensor, loops = view.op.operands[number], view.plain_loops(number)
        if loops is None or not edit.is_tensor(tensor):
            return None
        if edit.splat(tensor) is not None:
            return self.of_scalar(view, tensor, depth)
        known = self.of_tensor(tensor, depth)
        if known is COUNTER:
            sizes, loop = edit.shape(view.op.result), loops[edit.shape(tensor).index(None)]
            return known if [i for i, n in enumerate(sizes) if n is None] == [loop] else None
        if known is None or None in (along := [loops[axis] for axis in varying(known)]):
            return None
        return known.reshape([-1 if [i] == along else 1 for i in range(view.loops)])


def in_order(op: ir.Operation | None) -> Structured | None:
    """A generic operation, if it has one result, whose axes are its loops."""
    view = Structured.of(op) if op and op.name == "linalg.generic" else None
    plain = view and len(view.op.results) == 1 and view.plain_loops(-1) == [*range(view.loops)]
    return view if plain else None


def varying(known: npt.NDArray[Any]) -> list[int]:
    return [axis for axis, length in enumerate(known.shape) if length != 1]


def _with_counter(name: str, function: object, operands: list[Known], loops: int) -> Known:
    """PyTorch asks whether an index is negative, which a counter never is."""
    first, *others = operands
    if name == "index_cast":
        return COUNTER
    if function is np.less and isinstance(others[0], np.ndarray) and not others[0].any():
        return np.full([1] * loops, False)
    if name == "select" and isinstance(first, np.ndarray) and not first.any():
        return others[1]
    return None
