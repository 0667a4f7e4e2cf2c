"""Compiles one candidate into a module that can be both checked and timed.

Its function `poisoned` writes into memory that holds no plausible result. `once` runs the kernels
as a model does, and `repeated` runs each of them many times in a row.
"""

from contextlib import suppress
from dataclasses import replace

from iree.compiler import ir

from convgemm_passes.graph import edit, shapes
from convgemm_passes.graph.conv_op import ConvOp, set_attribute
from convgemm_passes.graph.emission import emit_kernels
from convgemm_passes.kernels.builder import join
from convgemm_passes.model.conv import Conv, Operand, Role
from convgemm_passes.model.schedule import Schedule
from convgemm_passes.model.types import is_float, stored
from convgemm_passes.options import Options

from .. import runtime
from . import compiler
from .tasks import Task

_INTEGER_POISON = 0x5A


def build(task: Task, schedule: Schedule, repeats: int, preload: bool) -> bytes:
    """With `preload`, the driver compiles the module here, and has it cached for measurement."""
    session, _ = compiler.open_session(task.flags)
    with session.context, ir.Location.unknown():
        options = Options.from_flags(compiler.flags_of(session))
        text = module_text(task, schedule, repeats, options)
    vmfb = compiler.compile_text(session, text)
    if preload:
        with suppress(Exception):  # The measurement meets the same error, and reports it.
            runtime.load(vmfb, task.driver)
    return vmfb


def module_text(task: Task, schedule: Schedule, repeats: int, options: Options) -> str:
    def tensor(conv: Conv, operand: Operand, role: Role) -> str:
        return edit.tensor_type(conv.shape(operand, role), stored(operand.dtype))

    arguments = join(f"%x{i}: {tensor(*x)}" for i, x in enumerate(task.problem.inputs))
    results = [tensor(x.conv, x.result, "result") for x in task.problem.stored]
    poisons = "".join(f"%y{i} = ub.poison : {x} " for i, x in enumerate(results))
    returned = f"{join(f'%y{i}' for i in range(len(results)))} : {join(results)}"
    body = f"({arguments}) -> ({join(results)}) {{ {poisons} util.return {returned} }}"
    module = ir.Module.parse(
        "module attributes {stream.affinity.default = #hal.device.affinity<@device>} {\n"
        f"util.global private @device = {task.device}\n"
        + "".join(f"util.func public @{name}{body}\n" for name in ("poisoned", "once", "repeated"))
        + "}"
    ).operation
    poisoned, _, repeated = functions = edit.operations(module, "util.func")
    for function in functions:
        _insert_convolution(function.regions[0].blocks[0], task, schedule)
    emit_kernels(module, options)
    for allocation in edit.operations(poisoned, "flow.tensor.alloca"):
        _poison(allocation)
    for dispatch in edit.operations(repeated, "flow.dispatch"):
        _repeat(dispatch, repeats)
    return str(module)


def _insert_convolution(block: ir.Block, task: Task, schedule: Schedule) -> None:
    placeholders = [x.operation for x in block][:-1]
    placeholder = placeholders[0]
    constant = "%c = arith.constant {} : index\n%n = util.optimization_barrier %c : index"
    parameters = tuple(edit.build(placeholder, constant.format(n)).result for n in task.parameters)
    conv = ConvOp(task.problem, tuple(block.arguments), parameters)
    if task.problem.last.result.part:
        sizes = [conv.extent(placeholder, size) for size in conv.result_shape]
        whole = shapes.allocate(placeholder, sizes, stored(task.problem.last.result.dtype))
        conv = replace(conv, destination=whole)
    result = conv.create(placeholder, placeholder.location)
    set_attribute(result.owner, "gemm", task.gemm)
    set_attribute(result.owner, "schedule", schedule)
    for old, new in zip(placeholders, result.owner.results, strict=True):
        old.result.replace_all_uses_with(new)
        old.erase()


def _poison(allocation: ir.Operation) -> None:
    """Fills the tensor that a dispatch will write, be it the result or split-K's parts."""
    tensor, dtype = allocation.result, edit.element_type(allocation.result)
    element = ir.RankedTensorType(tensor.type).element_type
    value = ir.FloatAttr.get(element, float("nan")) if is_float(dtype) else None
    dims = list(allocation.operands)
    sizes = f"{{{join(f'%{i}' for i in range(len(dims)))}}}" * bool(dims)
    text = (
        f"%p = arith.constant {value or f'{_INTEGER_POISON} : {dtype}'}\n"
        f"%t = flow.tensor.splat %p : {tensor.type}{sizes}"
    )
    tensor.replace_all_uses_with(edit.build(allocation, text, *dims).result)
    allocation.erase()


def _repeat(dispatch: ir.Operation, repeats: int) -> None:
    """Each copy of the dispatch writes over the last one's results, so none can overlap another."""
    tied = [i for i, x in enumerate(dispatch.operands) if edit.producer(x, "flow.tensor.alloca")]
    for _ in range(repeats - 1):
        for i, result in zip(
            tied, dispatch.clone(ip=ir.InsertionPoint(dispatch)).results, strict=False
        ):
            dispatch.operands[i] = result
