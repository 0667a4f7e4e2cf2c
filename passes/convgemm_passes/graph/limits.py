"""What no kernel can take."""

from collections.abc import Sequence

from iree.compiler import ir

from ..diagnostics import CompileError
from ..model.conv import Conv
from ..model.families.direct import MOST_OUTPUTS
from ..model.size import typical
from ..model.target import Target
from ..model.types import BYTES, is_float
from . import edit
from .match import Unsupported

# The most points in a space of the GEMM: its indices are 32 bits wide.
_LARGEST_SPACE = (1 << 31) - (1 << 16)
_LARGEST_SPACING = 256
MOST_BINDINGS = 16  # Vulkan promises few.


def check_limits(op: ir.Operation, conv: Conv, factors: Sequence[str], target: Target) -> None:
    for dtype in (*factors, edit.element_type(op.result)):
        if 8 * BYTES[dtype] not in target.storage_bits:
            lack = f"the target {target.arch} has no storage for {dtype}"
            if is_float(dtype):  # IREE would go on, and give wrong values.
                raise CompileError(op.location, f"{lack}: name your GPU as the target")
            raise Unsupported(lack)
    windows = "".join(map(str, range(len(conv.windows))))
    reach = [w.outputs * w.stride + w.taps * w.dilation + abs(typical(w.pad)) for w in conv.windows]
    spaces = (
        conv.extent("n" + windows, "result"),
        conv.extent("c" + windows, "filter"),
        conv.filters,
    )
    if any(isinstance(size, int) and size > _LARGEST_SPACE for size in (*spaces, *reach)):
        raise Unsupported(f"one of its dimensions as a GEMM exceeds {_LARGEST_SPACE}")
    if len(factors) == 1 and typical(conv.extent("ng" + windows, "result")) >= MOST_OUTPUTS:
        raise Unsupported(f"it has no filter, and {MOST_OUTPUTS} results or more")
    if any(window.spacing > _LARGEST_SPACING for window in conv.windows):
        raise Unsupported(f"its transposed stride exceeds {_LARGEST_SPACING}")
