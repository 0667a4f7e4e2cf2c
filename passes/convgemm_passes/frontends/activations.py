"""Repairs PyTorch's activations that IREE computes wrongly."""

from iree.compiler import ir
from iree.compiler.dialects import arith, math

from . import Repair, tensors
from .extents import shape_of
from .torch_values import from_builtin, is_tensor, to_builtin, type_of


def _repair_prelu(op: ir.Operation) -> list[ir.Value] | None:
    """IREE spreads the slopes along the last axis, and not along the channels."""
    if not all(map(is_tensor, op.operands)):
        return None
    image, slopes = (type_of(x) for x in op.operands)
    if len(image.shape) < 3 or len(slopes.shape) != 1 or image.is_integer:
        return None

    def leak(x: ir.Value, slope: ir.Value) -> ir.Value:
        positive = arith.cmpf(arith.CmpFPredicate.OGT, x, tensors.scalar(0, x.type))
        return arith.select(positive, x, arith.mulf(x, tensors.convert(slope, x.type)))

    x, weights = map(to_builtin, op.operands)
    inputs = tensors.whole(x), tensors.along(weights, 1)
    return [from_builtin(tensors.elementwise(shape_of(x), image.element, leak, *inputs), op.result)]


def _repair_log_sigmoid(op: ir.Operation) -> list[ir.Value] | None:
    """IREE takes the logarithm of a sigmoid that has long since become zero."""
    if not is_tensor(op.operands[0]) or type_of(op.operands[0]).is_integer:
        return None

    def stable(narrow: ir.Value) -> ir.Value:
        x = tensors.convert(narrow, tensors.accumulator_type(narrow.type))
        rest = math.log1p(math.exp(arith.negf(math.absf(x))))
        least = arith.minimumf(x, tensors.scalar(0, x.type))
        return tensors.convert(arith.subf(least, rest), narrow.type)

    x = to_builtin(op.operands[0])
    y = tensors.elementwise(shape_of(x), tensors.element_type(x), stable, tensors.whole(x))
    return [from_builtin(y, op.result)]


REPAIRS: dict[str, Repair] = {
    "torch.aten.prelu": _repair_prelu,
    "torch.aten.log_sigmoid": _repair_log_sigmoid,
}
