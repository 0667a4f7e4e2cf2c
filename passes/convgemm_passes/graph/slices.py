"""`convgemm-read-slices`: a kernel reads a slice of channels where it lies, in place of a copy."""

import math
from dataclasses import replace

from iree.compiler import ir

from ..model import families
from ..model.conv import FORWARD, Operand, Part, Role
from ..model.implicit_gemm import contract
from ..model.target import Target
from ..options import Options
from . import edit, shapes
from .constants import Constants
from .conv_op import ConvOp
from .scheduling import each_convolution, gemm_for


def read_slices(module: ir.Operation, options: Options) -> None:
    constants = Constants(module)
    each_convolution(module, options, lambda op, target: _read(op, target, constants))


def part_of(value: ir.Value) -> Part | None:
    """Where a tensor lies in another, if it is a slice of the last axis that a kernel can read."""
    op = edit.producer(value, "tensor.extract_slice")
    if op is None or len(edit.shape(whole := op.operands[0])) != len(edit.shape(value)):
        return None
    (*offsets, start), (*_, length), steps = (
        edit.mixed(op, f"static_{name}", i)
        for i, name in enumerate(("offsets", "sizes", "strides"), 1)
    )
    spans = all(shapes.keeps_strides(op, i) for i in range(len(offsets)))
    pitch = edit.shape(whole)[-1]
    if not (spans and set(offsets) <= {0} and set(steps) == {1} and pitch):
        return None
    if not (isinstance(start, int) and isinstance(length, int)):
        return None
    part = Part(start, length, pitch)
    return part if part.keeps_vectors(edit.element_type(value)) else None


def _read(op: ir.Operation, target: Target, constants: Constants) -> None:
    parts = list(map(part_of, op.operands))
    if not any(parts):
        return
    kernel = ConvOp.read(op)
    old, tensors = kernel.problem, list(kernel.tensors)
    if old.conv.direction != FORWARD:
        return

    def placed(i: int, operand: Operand, role: Role) -> Operand:
        if operand.part or operand.places or parts[i] is None or tensors[i] in constants:
            return operand
        # The letters of a pooling's and a copy's axes say nothing of what they hold.
        if old.filter and not set(old.conv.letters(operand.layout[-1:], role)) <= set("gck"):
            return operand
        tensors[i] = tensors[i].owner.operands[0]
        return replace(operand, part=parts[i])

    image = old.image if old.head else placed(0, old.image, "image")
    extras = (placed(i, x, "result") for i, x in enumerate(old.extras, len(old.summed)))
    new = replace(old, image=image, extras=tuple(extras))
    if (
        new != old
        and families.least_cycles(contract(new, gemm_for(new, target)), target) < math.inf
    ):
        made = replace(kernel, problem=new, tensors=tuple(tensors)).create(op, op.location)
        for result, replacement in zip(op.results, made.owner.results, strict=True):
            result.replace_all_uses_with(replacement)
        edit.erase_unused(op.results)
