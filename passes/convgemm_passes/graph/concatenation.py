"""`convgemm-join-results`: kernels write their results straight into a concatenation of channels.

A pooling that also reads such a result reads it there.
"""

from contextlib import suppress
from dataclasses import replace
from itertools import accumulate

from iree.compiler import ir

from ..diagnostics import CompileError, located
from ..kernels.builder import join
from ..model.conv import Part
from ..model.target import Target
from ..options import Options
from . import conv_op, copies, edit, shapes
from .constants import Constants
from .conv_op import ConvOp
from .match import Unsupported
from .slices import part_of
from .targets import read_target


def join_results(module: ir.Operation, options: Options) -> None:
    if not edit.operations(module, conv_op.NAME):
        return
    constants, target = Constants(module), read_target(module)
    _nest(edit.operations(module, "tensor.concat"))
    for concat in edit.operations(module, "tensor.concat"):
        with located(concat):
            _join(concat, constants, target)


def _nest(concats: list[ir.Operation]) -> None:
    """One that repeats an earlier one and adds a part, as in DenseNet, starts with that one."""
    known: dict[tuple[object, ...], ir.Operation] = {}
    for op in concats:
        key = op.block, str(op.attributes["dim"]), *op.operands
        if (earlier := known.get(key[:-1])) and len(op.operands) > 2:
            parts = [earlier.result, list(op.operands)[-1]]
            place = {"loc": op.location, "ip": ir.InsertionPoint(op)}
            axis = {"dim": op.attributes["dim"]}
            nested = ir.Operation.create(op.name, [op.result.type], parts, axis, **place)
            op.result.replace_all_uses_with(nested.result)
            op.erase()
            op = nested
        known[key] = op


def _join(concat: ir.Operation, constants: Constants, target: Target) -> None:
    *outer, pitch = edit.shape(concat.result)
    lengths = [edit.shape(x)[-1] or 0 for x in concat.operands]
    if ir.IntegerAttr(concat.attributes["dim"]).value != len(outer) or pitch != sum(lengths):
        return
    starts = accumulate(lengths, initial=0)
    parts = [Part(start, length, pitch) for start, length in zip(starts, lengths, strict=False)]
    for i, each in enumerate(parts):
        _copy_by_kernel(concat, i, each, constants, target)
    pairs = list(zip(concat.operands, parts, strict=True))
    placed = {x: part for x, part in pairs if _can_place(x, part, concat) and x not in constants}
    if not placed or 0 in lengths:
        return

    readers = {op: x for x in placed for op in edit.users(x) if op.name == conv_op.NAME}
    whole = None
    # Each write gives a new value of the whole. To read an older one would make IREE copy it.
    for op in sorted({*readers, *(x.owner.operation for x in placed)}, key=edit.program_order):
        kernel = ConvOp.read(op)
        problem, part = kernel.problem, placed.get(op.result)
        if op in readers:
            problem = replace(problem, image=replace(problem.image, part=placed[readers[op]]))
            kernel = replace(kernel, problem=problem, tensors=(whole, *kernel.extras))
        if part:
            kernel = replace(
                kernel, problem=replace(problem, result=replace(problem.result, part=part))
            )
            sizes = [kernel.extent(op, size) for size in kernel.result_shape]
            whole = whole or shapes.allocate(op, sizes, edit.element_type(concat.result))
            whole = replace(kernel, destination=whole).create(op, op.location)
            for dim in (x for x in edit.users(op.result) if x.name == "tensor.dim"):
                dim.operands[0] = whole
        else:
            op.result.replace_all_uses_with(kernel.create(op, op.location))
    for value, part in pairs:
        if value not in placed:
            whole = _inserted(concat, value, whole, part.start)
    concat.result.replace_all_uses_with(whole)
    edit.erase_unused([concat.result, *(op.result for op in readers)])


def _copy_by_kernel(
    concat: ir.Operation, i: int, part: Part, constants: Constants, target: Target
) -> None:
    """A slice, a padding, or a result that must also be elsewhere. IREE's own copy is slow."""
    value = concat.operands[i]
    if value in constants or not _fits(value, part, concat) or _can_place(value, part, concat):
        return
    if edit.producer(value, conv_op.NAME, "tensor.extract_slice", "tensor.pad"):
        with suppress(Unsupported, CompileError):
            copy = copies.copy_of(concat, value, len(edit.shape(value)) - 1, target)
            copy = copies.with_parameters(copy, concat)
            stored = edit.producer(value, conv_op.NAME) or part_of(value)
            if kernel := copy if stored else copies.reframed(copy, concat):
                concat.operands[i] = kernel.create(concat, concat.location)
                edit.erase_unused([value])


def _fits(value: ir.Value, part: Part, concat: ir.Operation) -> bool:
    aligned = part.keeps_vectors(edit.element_type(value))
    return aligned and edit.shape(value)[:-1] == edit.shape(concat.result)[:-1]


def _can_place(value: ir.Value, part: Part, concat: ir.Operation) -> bool:
    op = edit.producer(value, conv_op.NAME)
    if op is None or op.block != concat.block or list(concat.operands).count(value) > 1:
        return False
    kernel = ConvOp.read(op)
    others = (x for x in edit.users(value) if x != concat)
    return (
        _fits(value, part, concat)
        and not kernel.destination
        and all(_reads_part(x, value, concat) for x in others)
    )


def _reads_part(op: ir.Operation, value: ir.Value, concat: ir.Operation) -> bool:
    if op.name == "tensor.dim":
        return edit.number(op.operands[1]) in range(len(edit.shape(value)) - 1)
    if op.name != conv_op.NAME or op.block != concat.block or not op.is_before_in_block(concat):
        return False
    kernel = ConvOp.read(op)
    # One dispatch may not both read and write the whole.
    apart = op.result not in concat.operands
    return bool(kernel.problem.combiner) and value not in kernel.extras and apart


def _inserted(before: ir.Operation, value: ir.Value, whole: ir.Value, start: int) -> ir.Value:
    sizes = shapes.extents(before, value)
    operands = [value, whole, *(x for x in sizes if not isinstance(x, int))]
    dynamic = iter(range(2, len(operands)))
    names = join(x if isinstance(x, int) else f"%{next(dynamic)}" for x in sizes)
    offsets, steps = [0] * (len(sizes) - 1) + [start], [1] * len(sizes)
    text = f"%t = tensor.insert_slice %0 into %1{offsets} [{names}] {steps}"
    return edit.build(before, f"{text} : {value.type} into {whole.type}", *operands).result
