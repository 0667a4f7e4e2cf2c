"""`convgemm-fuse`: moves the elementwise operations after a convolution into its epilogue."""

from collections.abc import Sequence
from functools import cache

from iree.compiler import ir

from ..diagnostics import located
from ..model.conv import Layout
from ..model.target import Target
from ..options import Options
from . import conv_op, edit, folding, scalars, shapes
from .absorb import through_reshape
from .chains import MOST_OPERATIONS, Chain, Chains, is_readable, is_storable
from .constants import Constants
from .conv_op import ConvOp
from .elementwise import Elementwise
from .reductions import Reduction
from .scalars import READ, SUM, Scalar
from .targets import read_target


def fuse(module: ir.Operation, options: Options) -> None:
    fuse_into(module, edit.operations(module, conv_op.NAME))


def fuse_into(module: ir.Operation, kernels: Sequence[ir.Operation]) -> None:
    if kernels:
        chains = Chains(module, read_target(module))
        # From last to first: an operation that joins two convolutions must run in the later one.
        grown = [chains.grow(op, ConvOp.read(op), op.result) for op in reversed(kernels)]
        rewrite(module, grown, chains.taken)


def rewrite(module: ir.Operation, chains: Sequence[Chain], taken: set[ir.Value]) -> None:
    """Replaces each chain, from the last to the first, by one `convgemm.conv`."""
    target, constants = read_target(module), Constants(module)
    for chain in chains:
        with located(chain.op):
            _rewrite(chain, taken, constants, target)
    edit.erase_unused([value for chain in chains for value in chain.layouts])


def _rewrite(chain: Chain, taken: set[ir.Value], constants: Constants, target: Target) -> None:
    conv = chain.kernel
    problem, (last, result_layout) = conv.problem, list(chain.layouts.items())[-1]
    anchor = edit.producer(last)
    assert anchor
    outputs = problem.conv.letters(result_layout, "result")
    budget = MOST_OPERATIONS

    def joins(elementwise: Elementwise, layout: Layout) -> bool:
        """Whether to compute an operand in the epilogue rather than read it."""
        nonlocal budget
        value, inputs = elementwise.op.result, elementwise.inputs
        budget -= 1
        if not is_storable(value, target):
            return True
        if value in taken or budget < 0 or not all(is_readable(x, target) for x in inputs):
            return False
        if elementwise.keeps_values:
            return True
        if len(problem.conv.letters(layout, "result")) < len(outputs) and value in constants:
            return False
        return len(edit.users(value)) == 1

    @cache
    def read(value: ir.Value, layout: Layout) -> Scalar:
        op = edit.producer(value)
        if value == chain.start:
            extras = zip(conv.extras, problem.extras, strict=True)
            total = Scalar(SUM, problem.epilogue.inputs[0])
            reads = (
                Scalar(READ, y.dtype, value=x, layout=y.layout, places=y.places)
                if y.places
                else read(x, y.layout)
                for x, y in extras
            )
            return scalars.of_program(problem.epilogue, [total, *reads])
        if table := folding.per_channel(value, layout, problem.conv, constants):
            return table
        elementwise = Elementwise.of(op)
        if elementwise and (value in chain.layouts or joins(elementwise, layout)):
            return elementwise.evaluate(layout, read)
        if value in chain.layouts and (reduction := Reduction.of(op)):
            terms = scalars.cast(read(reduction.source, chain.layouts[reduction.source]), "f32")
            total = Scalar(f"convgemm.row_{reduction.combiner}", "f32", (terms,))
            return reduction.finished(total, layout)
        if op and value in chain.layouts:
            return read(op.operands[0], chain.layouts[op.operands[0]])
        if op and edit.is_tensor(value) and value not in taken:
            source = through_reshape(op, layout, lambda x: problem.conv.extent(x, "result"))
            if source is not None:
                return read(op.operands[0], source)
        return scalars.read(value, layout)

    epilogue = folding.rounded_once(read(last, result_layout))
    epilogue = folding.fold_affine(folding.exact_means(epilogue, problem))
    fused = scalars.with_epilogue(conv, epilogue, result_layout, anchor)
    result = fused.create(anchor, chain.op.location)
    for value, layout in chain.layouts.items():
        if value in conv.tensors:
            continue
        for dim in (
            user for user in edit.users(value) if user.name == "tensor.dim" and value != last
        ):
            axis = layout[int(edit.number(dim.operands[1]) or 0)]
            dim.result.replace_all_uses_with(
                shapes.as_value(dim, conv.extent(dim, problem.conv.extent(axis, "result")))
            )
            dim.erase()
    taken.add(result)
    edit.replace(anchor, last, result)
