"""The kernels for thin layers."""

from ...kernels.kernel import Kernel
from ...kernels.thin import loop
from ...kernels.thin.frame import Frame
from ...kernels.thin.window import Window
from ...model.schedule import Plan
from ...model.size import ceil_div
from ..ptx import ptx
from .factors import AmpereFactor
from .head import head_of
from .packed import Packed
from .tail import tail_of


def emit(plan: Plan, parameters: int) -> Kernel:
    frame = Frame(plan, parameters)
    kernel, geometry = frame.kernel, frame.geometry
    # The assembler may use the registers that no further workgroup needs.
    resident = min(geometry.occupancy, ceil_div(kernel.workgroups, plan.target.chip.units))
    kernel.attributes.append(f"nvvm.minctasm = {int(resident)} : i32")
    factors, results = loop.bind(frame, AmpereFactor, head_of, tail_of)

    def wait() -> None:
        if any(x.is_asynchronous for x in factors):
            ptx(kernel, "cp.async.wait_all;")

    multiplier = (Packed if geometry.packed else Window)(frame, factors, results)
    loop.run(frame, factors, results, multiplier, wait)
    if isinstance(multiplier, Packed):
        multiplier.mend()
    return kernel
