"""Lets a result take the memory of a residual that nothing reads afterwards.

The two then share their lines of the cache, and a network needs less memory.
"""

from collections.abc import Sequence
from dataclasses import replace

from iree.compiler import ir

from ..model import families
from ..model.schedule import Plan
from . import edit


def overwriting(op: ir.Operation, plan: Plan, extras: Sequence[ir.Value]) -> Plan:
    """A tiled kernel reads each element of an extra once, in the warp that then writes it."""
    problem, out = plan.problem, plan.problem.out
    if plan.schedule.family not in families.TILED or plan.leaves_parts:
        return plan
    if problem.tail or out.part or not problem.stores_out:
        return plan
    first = len(extras) - len(problem.all_extras)
    for i, (access, tensor) in enumerate(zip(problem.extras, extras[first:], strict=False)):
        if access == out and tensor.type == op.results[0].type and _is_spent(tensor, op):
            return replace(plan, problem=replace(problem, overwrites=i))
    return plan


def _is_spent(tensor: ir.Value, op: ir.Operation) -> bool:
    """Whether it is a kernel's result, and its other readers are kernels that `op` waits for."""
    source = edit.producer(tensor, "flow.dispatch")
    if not source or source.block != op.block or list(op.operands).count(tensor) > 1:
        return False
    awaited, waiting = {op}, [op]
    while waiting:
        for x in map(edit.producer, waiting.pop().operands):
            if x and x not in awaited and x.block == op.block and source.is_before_in_block(x):
                awaited.add(x)
                waiting.append(x)
    readers = set(edit.users(tensor)) - {op}
    return all(x in awaited and x.name == "flow.dispatch" for x in readers)
