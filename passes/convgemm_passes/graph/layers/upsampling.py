"""A kernel reads each pixel several times, in place of a nearest upsample's result."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from iree.compiler import ir

from ...model.conv import FORWARD
from ...model.target import Target
from .. import edit
from ..constants import Constants
from ..conv_op import ConvOp
from ..structured import Structured
from .proposal import Proposal, image_bytes, sole_producer

_TYPES = {"f32": np.float32, "f64": np.float64, "index": np.int64, "i64": np.int64, "i32": np.int32}
# What front ends compute a source pixel with. A result is then cast to its type.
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
}


def propose(op: ir.Operation, kernel: ConvOp, target: Target, _: Constants) -> Proposal | None:
    problem, view = kernel.problem, Structured.of(sole_producer(kernel.tensors[0], op))
    extract = edit.producer(view.yielded, "tensor.extract") if view else None
    if view is None or extract is None or problem.conv.direction != FORWARD:
        return None
    (source, *indices), loops = extract.operands, view.plain_loops(-1)
    if loops is None or len(indices) != len(loops) or len(loops) != view.loops:
        return None
    windows, sizes = list(problem.conv.windows), edit.shape(view.op.result)
    for axis, (index, loop, size) in enumerate(zip(indices, loops, sizes, strict=True)):
        before, letter = edit.shape(source)[axis], problem.image.layout[axis]
        # If the first axis is dynamic, to read only the start of it does no harm.
        if before == size and (size == 1 or ((size or axis == 0) and edit.loop_of(index) == loop)):
            continue
        if not (size and before and letter.isdigit() and size % before == 0 and size <= 1 << 20):
            return None
        places = np.arange(size)
        if not np.array_equal(_evaluated(index, loop, places), places // (size // before)):
            return None
        windows[int(letter)] = replace(windows[int(letter)], size=before, repeats=size // before)
    if any(x.spacing > 1 for x in windows) or all(x.repeats == 1 for x in windows):
        return None
    fused = replace(problem, conv=replace(problem.conv, windows=tuple(windows)))
    made = replace(kernel, problem=fused, tensors=(source, *kernel.tensors[1:]))
    return Proposal(fused, [problem], lambda: made, image_bytes(problem) + image_bytes(fused))


def _evaluated(value: ir.Value, loop: int | None, places: Any) -> Any:
    """A scalar at each place of one loop, or None if it depends on anything else."""
    op, dtype = edit.producer(value), _TYPES.get(str(value.type))
    if op is None or dtype is None:
        return None
    if (number := edit.number(value)) is not None:
        return np.array(number, dtype)
    if op.name == "linalg.index":
        return places if edit.loop_of(value) == loop else None
    function = _FUNCTIONS.get(op.name.removeprefix("arith.").removeprefix("math."))
    operands = [_evaluated(x, loop, places) for x in op.operands] if function else [None]
    if function is None or any(x is None for x in operands):
        return None
    with np.errstate(all="ignore"):
        return function(*operands).astype(dtype)
