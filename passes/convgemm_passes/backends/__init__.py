"""Each back end supplies the loops with its ways to copy, to multiply and to synchronise."""

from collections.abc import Callable

from ..kernels import direct, rows
from ..kernels.kernel import Kernel
from ..kernels.tensor import Tensor
from ..model.families.matrix.geometry import matrix
from ..model.matrix import COOPERATIVE, MMA_SYNC
from ..model.schedule import Plan
from . import amd, cooperative, hopper, portable
from .ampere import dense, thin


def _matrix(plan: Plan, parameters: int) -> Kernel:
    back_end = {MMA_SYNC: dense, COOPERATIVE: cooperative}.get(matrix(plan).kind, amd)
    return back_end.emit(plan, parameters)  # type: ignore[no-any-return]


def _window(plan: Plan, parameters: int) -> Kernel:
    if plan.target.is_ampere_or_later:
        return thin.emit(plan, parameters)
    return portable.emit_window(
        plan, parameters, amd.Buffer if plan.target.backend == "rocm" else Tensor
    )


# By family of schedules. Each takes a plan and the number of dynamic extents.
EMITTERS: dict[str, Callable[[Plan, int], Kernel]] = {
    "direct": direct.emit,
    "fma": portable.emit,
    "matrix": _matrix,
    "packed": thin.emit,
    "pool": direct.emit,
    "rows": rows.emit,
    "wgmma": hopper.emit,
    "window": _window,
}
