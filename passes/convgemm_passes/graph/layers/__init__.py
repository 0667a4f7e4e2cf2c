"""`convgemm-fuse-layers` and `convgemm-fuse-readers`: one kernel for two, where that pays."""

import math
from collections.abc import Iterable
from dataclasses import replace
from functools import partial

from iree.compiler import ir

from ...diagnostics import located
from ...model import families
from ...model.implicit_gemm import Problem, contract
from ...model.target import Target
from ...options import Options
from .. import conv_op, edit
from ..constants import Constants
from ..conv_op import ConvOp
from ..scheduling import allowed_target, gemm_for
from . import heads, prologues, readers, shortcuts, tails, upsampling
from .proposal import Proposal

# The host takes this long to launch a kernel, and the GPU idles a little between two.
_LAUNCH_CYCLES, _GAP_CYCLES = 7000, 2000
_POINTWISE_ERROR = 1.35  # A head, or a tail, makes an estimate run low by as much.
_ELEMENTWISE_SHARE = 0.5  # of memory's speed, which IREE's own kernels reach at best


def fuse_layers(module: ir.Operation, options: Options) -> None:
    if options.separate_layers or not edit.operations(module, conv_op.NAME):
        return
    target, constants = allowed_target(module, options), Constants(module)
    for rule in (upsampling, prologues, shortcuts, heads, tails):
        for op in edit.operations(module, conv_op.NAME):
            with located(op):
                kernel = ConvOp.read(op)
                proposal = (
                    rule.propose(op, kernel, target, constants) if kernel.problem.filter else None
                )
                if proposal and _pays(proposal, target) and op.result not in constants:
                    op.result.replace_all_uses_with(proposal.make().create(op, op.location))
                    edit.erase_unused([op.result])


def fuse_readers(module: ir.Operation, options: Options) -> None:
    if options.separate_layers or not edit.operations(module, conv_op.NAME):
        return
    target, constants = allowed_target(module, options), Constants(module)
    ops = edit.operations(module, conv_op.NAME)
    known = constants.among(ops)
    for op in [x for x in ops if conv_op.FILTERLESS not in x.attributes and x not in known]:
        if len(op.results) == 1:
            with located(op):
                _join_readers(op, target, constants)


def _join_readers(op: ir.Operation, target: Target, constants: Constants) -> None:
    host, taken = ConvOp.read(op), list[ir.Operation]()
    for user in readers.candidates(op):
        reader = ConvOp.read(user)
        if (fused := readers.joined(host, op.result, reader)) is None:
            continue
        if not host.destination and set(edit.users(op.result)) == {*taken, user}:
            fused = readers.unstored(fused)
        proposal = Proposal(fused.problem, [host.problem, reader.problem], partial(replace, fused))
        pays = not reader.problem.combiner or _pays(proposal, target)
        if pays and edit.hoist(reader.extras, op, constants):
            host, taken = fused, [*taken, user]
    if taken:
        results = host.create(op, op.location).owner.results
        old = [op] * host.problem.last.stores_result + taken
        for each, result in zip(old, results, strict=True):
            edit.replace(op, each.result, result)
        edit.erase_unused([op.result, *(x.result for x in taken)])


def _pays(proposal: Proposal, target: Target) -> bool:
    if gemm_for(proposal.fused, target).m == "k":
        return False
    fused = _cycles([proposal.fused], target)
    return fused < math.inf and is_faster(fused, proposal, target)


def is_faster(cycles: float, proposal: Proposal, target: Target) -> bool:
    apart = _cycles(proposal.apart, target)
    if proposal.elementwise_bytes:
        speed = _ELEMENTWISE_SHARE * target.chip.dram_bytes * target.chip.units
        apart += _dispatched(proposal.elementwise_bytes / speed)
    return cycles < apart


def _cycles(problems: Iterable[Problem], target: Target) -> float:
    def each(x: Problem) -> float:
        least = families.least_cycles(contract(x, gemm_for(x, target)), target)
        return _dispatched(least * _POINTWISE_ERROR ** (bool(x.head) + bool(x.tail)))

    return sum(map(each, problems))


def _dispatched(cycles: float) -> float:
    return max(cycles + _GAP_CYCLES, _LAUNCH_CYCLES)
