"""`convgemm-raise-resampling`: one kernel for a resize, be it nearest or linear.

It matches no formula: any arithmetic will do on elements whose places follow lines.
"""

from contextlib import suppress
from dataclasses import replace
from functools import cache

import numpy as np
from iree.compiler import ir

from ..diagnostics import CompileError, located
from ..model.conv import Layout, Operand
from ..model.places import Place
from ..model.program import Program
from ..model.target import Target
from ..model.types import accumulator
from ..options import Options
from . import copies, edit, folding, scalars, shapes
from .chains import MOST_OPERATIONS, is_storable
from .constants import Constants
from .conv_op import step_of
from .elementwise import Elementwise, is_arithmetic
from .limits import MOST_BINDINGS
from .match import Unsupported
from .scalars import READ, SUM, Scalar
from .structured import Structured
from .tables import COUNTER, Known, Tables, in_order, varying
from .targets import NoTarget, read_target


def raise_resampling(module: ir.Operation, options: Options) -> None:
    views = list(filter(None, map(in_order, edit.operations(module, "linalg.generic"))))
    if not any(map(_gathers, views)):
        return
    try:
        target = read_target(module)
    except NoTarget:
        return
    tables, constants = Tables(), Constants(module)
    steps: dict[ir.Value, Structured] = {}
    for view in views:
        starts = _gathers(view) and view.op.result not in constants
        if starts or _continues(view, steps, tables):
            steps[view.op.result] = view
    ends = [x for x in steps if any(y not in steps for y in _readers(x))]
    made = {}
    for end in ends:
        with located(steps[end].op), suppress(Unsupported, CompileError):
            made[end] = _kernel(end, steps, tables, target)
    for old, new in made.items():
        old.replace_all_uses_with(new)
    edit.erase_unused(steps)


def _gathers(view: Structured) -> bool:
    return any(x.operation.name == "tensor.extract" for x in view.body)


def _readers(value: ir.Value) -> list[ir.Value | None]:
    """By their results. A gather needs its source in memory."""
    return [None if x.name != "linalg.generic" else x.results[0] for x in edit.users(value)]


def _continues(view: Structured, steps: dict[ir.Value, Structured], tables: Tables) -> bool:
    """Whether it combines nothing but gathered elements, each where it is, and their weights."""
    if not any(x in steps for x in view.op.operands) or not (step := Elementwise.of(view.op)):
        return False
    gathered = [axes for x, axes in step.reads if x in steps]
    others = (x for x, _ in step.reads if x not in steps and edit.splat(x) is None)
    return (
        bool(gathered)
        and all(edit.shape(x) == edit.shape(view.op.result) for x, _ in step.reads if x in steps)
        and all(axis in (i, None) for axes in gathered for i, axis in enumerate(axes))
        and all(edit.is_tensor(x) and tables.of_tensor(x) is not None for x in others)
    )


def _kernel(
    end: ir.Value, steps: dict[ir.Value, Structured], tables: Tables, target: Target
) -> ir.Value:
    op, sizes = steps[end].op, edit.shape(end)
    if len(sizes) < 2 or 0 in sizes or None in sizes[1:]:
        raise Unsupported("only its first axis may be dynamic")
    copy = copies.copy_of(op, end, 1, target, (*copies.FLOATS, "i8"))
    layout, budget = copy.problem.result.layout, 4 * MOST_OPERATIONS
    reads: list[Scalar] = []

    @cache
    def scalar(owner: ir.Value, value: ir.Value) -> Scalar:
        nonlocal budget
        view, inner, budget = steps[owner], edit.producer(value), budget - 1
        if edit.splat(value) is not None:
            return scalars.read(value)
        if budget < 0:
            raise Unsupported("it is too long")
        if (known := tables.of_scalar(view, value)) is not None:
            return _weights(op, known, edit.element_type(value), layout)
        if value.owner == view.body:
            tensor = view.op.operands[ir.BlockArgument(value).arg_number]
            if edit.splat(tensor) is not None:
                return scalars.read(tensor)
            if tensor in steps and not _gathers(view):
                return scalar(tensor, steps[tensor].yielded)
        elif inner and inner.block == view.body and inner.name == "tensor.extract":
            read = _element(inner, view, tables, layout)
            reads.append(read)
            first = replace(reads[0], op=SUM, dtype=accumulator(reads[0].dtype))
            own = scalars.cast(first, read.dtype) if read is reads[0] else read
            return scalars.cast(own, edit.element_type(value))
        elif inner and inner.block == view.body and is_arithmetic(inner):
            step, operands = step_of(inner, ()), (scalar(owner, x) for x in inner.operands)
            return Scalar(step.op, step.dtype, tuple(operands), step.attributes)
        raise Unsupported("it needs more than elements and weights")

    result = folding.rounded_once(scalar(end, steps[end].yielded))
    if not any(x.places for x in reads) or not all(is_storable(x.value, target) for x in reads):
        raise Unsupported("it moves nothing that a kernel can read")
    image = Operand(reads[0].dtype, layout, places=reads[0].places)
    problem = replace(copy.problem, image=image, epilogue=Program((accumulator(image.dtype),)))
    batch = [shapes.as_value(op, shapes.extent(op, end, 0))] if sizes[0] is None else []
    kernel = replace(copy, problem=problem, tensors=(reads[0].value,), parameters=tuple(batch))
    kernel = scalars.with_epilogue(kernel, result, layout, op)
    if len(kernel.tensors) >= MOST_BINDINGS:
        raise Unsupported("it reads too many elements")
    return kernel.create(op, op.location)


def _weights(before: ir.Operation, known: Known, dtype: str, layout: Layout) -> Scalar:
    if dtype not in ("f32", "f16"):
        raise Unsupported("its weights are not floats")
    axes = tuple(layout[axis] for axis in varying(known)) or ("",)
    return scalars.cast(scalars.read(scalars.constant(before, known.reshape(-1)), axes), dtype)


def _element(extract: ir.Operation, view: Structured, tables: Tables, layout: Layout) -> Scalar:
    (source, *indices), sizes = extract.operands, edit.shape(view.op.result)
    step = Elementwise.of(edit.producer(source))
    if step and step.widens and step.reads[0][1] == list(range(len(indices))):
        source = step.reads[0][0]
    if len(indices) != len(sizes):
        raise Unsupported("it changes the rank")
    places = []
    for axis, (index, size) in enumerate(zip(indices, edit.shape(source), strict=True)):
        known, outputs = tables.of_scalar(view, index), sizes[axis]
        # If the first axis is dynamic, to read only the start of it does no harm.
        if known is COUNTER and axis == 0:
            continue
        if not (size and outputs and isinstance(known, np.ndarray)) or {*varying(known)} - {axis}:
            raise Unsupported("its places depend on more than their own axes")
        positions = np.broadcast_to(known.reshape(-1), outputs)
        if not np.array_equal(positions, np.arange(size)):
            places.append(Place.fitted(layout[axis], size, positions))
    if None in places:
        raise Unsupported("its places follow no line")
    dtype = edit.element_type(source)
    return Scalar(READ, dtype, value=source, layout=layout, places=tuple(filter(None, places)))
