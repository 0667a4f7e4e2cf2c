"""Each back end supplies the main loop with its ways to copy, to multiply and to synchronise."""

from collections.abc import Callable

from ..kernels import direct
from ..kernels.kernel import Kernel
from ..model.schedule import Plan
from . import ampere, hopper, portable


def _window(plan: Plan, parameters: int) -> Kernel:
    emit = ampere.emit if plan.target.is_ampere_or_later else portable.emit_window
    return emit(plan, parameters)


# By family of schedules. Each takes a plan and the number of dynamic extents.
EMITTERS: dict[str, Callable[[Plan, int], Kernel]] = {
    "direct": direct.emit,
    "fma": portable.emit,
    "packed": ampere.emit,
    "window": _window,
    "wgmma": hopper.emit,
}
