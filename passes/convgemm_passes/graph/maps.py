"""`convgemm-raise-elementwise`: a kernel for each chain that an epilogue could not take.

Such a chain reads a result that has other readers too. convgemm-fuse-readers may then join it to
the kernel that makes that result.
"""

from collections.abc import Iterator
from contextlib import suppress

from iree.compiler import ir

from ..diagnostics import CompileError
from ..model.target import Target
from ..options import Options
from . import conv_op, copies, edit, fusion
from .chains import Chain, Chains
from .constants import Constants
from .elementwise import Elementwise
from .match import Unsupported
from .targets import read_target


def raise_elementwise(module: ir.Operation, options: Options) -> None:
    kernels = edit.operations(module, conv_op.NAME)
    if not kernels:
        return
    target, known = read_target(module), Constants(module).among(kernels)
    chains = Chains(module, target)
    # From last to first, as in convgemm-fuse.
    starts = (x for op in reversed(kernels) if op not in known for x in op.results)
    found = [chain for start in starts for chain in _chains(start, chains, target)]
    fusion.rewrite(module, list(map(copies.with_extents, found)), chains.taken)


def _chains(start: ir.Value, chains: Chains, target: Target) -> Iterator[Chain]:
    op, shape = start.owner.operation, edit.shape(start)
    if not (shape and shape[-1] and any(map(Elementwise.of, edit.users(start)))):
        return
    with suppress(Unsupported, CompileError):
        kernel = copies.copy_of(op, start, len(shape) - 1, target)
        while len((chain := chains.grow(op, kernel, start)).layouts) > 1:
            if _is_worthwhile(chain):
                yield chain


def _is_worthwhile(chain: Chain) -> bool:
    """IREE does better with a transpose, and with what it can fuse into its own operations."""
    values, orders = list(chain.layouts), ["".join(x) for x in chain.layouts.values()]
    steps = filter(None, (Elementwise.of(edit.producer(x)) for x in values[1:]))
    return (
        orders[0] == orders[-1]
        and any(x.body for x in steps)
        and not any(user.name.startswith("linalg.") for user in edit.users(values[-1]))
    )
