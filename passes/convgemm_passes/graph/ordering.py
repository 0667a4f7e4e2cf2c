"""`convgemm-order-tiles`: a kernel starts at the end that the one before it has just written.

What it reads first is then still in the last cache.
"""

from iree.compiler import ir

from ..model.conv import BACKWARD_WEIGHT
from ..model.implicit_gemm import Problem, contract
from ..model.target import Target
from ..options import Options
from .conv_op import ConvOp, set_attribute
from .scheduling import each_convolution, gemm_for

BACKWARDS = "backwards"


def fills_cache(problem: Problem, target: Target) -> bool:
    return contract(problem, gemm_for(problem, target)).touched_bytes > target.chip.cache_size


def order_tiles(module: ir.Operation, options: Options) -> None:
    large: dict[ir.Value, tuple[int, bool]] = {}  # By result: its turn, and if it ran backwards.
    follows, leaders = set[Problem](), list[tuple[ir.Operation, Problem]]()

    def decide(op: ir.Operation, target: Target) -> None:
        kernel = ConvOp.read(op)
        if kernel.problem.conv.direction == BACKWARD_WEIGHT or not fills_cache(
            kernel.problem, target
        ):
            return
        latest = max((large[x] for x in kernel.tensors if x in large), default=None)
        large.update(dict.fromkeys(op.results, (len(large), latest is not None and not latest[1])))
        if latest:
            set_attribute(op, BACKWARDS, not latest[1])
            follows.add(kernel.problem)
        else:
            leaders.append((op, kernel.problem))

    each_convolution(module, options, decide)
    for op, problem in leaders:
        if problem in follows:  # Identical layers share a kernel.
            set_attribute(op, BACKWARDS, False)
