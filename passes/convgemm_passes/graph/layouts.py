"""`convgemm-assign-layouts`: channels-last between kernels, and filters packed to suit them.

A constant filter's transpose is left for IREE to evaluate at compile time.
"""

from dataclasses import replace

from iree.compiler import ir

from ..diagnostics import located
from ..model.conv import BACKWARD_WEIGHT, Conv, Operand, Role
from ..model.families.thin.legality import THIN_GROUP
from ..model.size import divides, typical
from ..model.types import BYTES
from ..options import Options
from . import conv_op, edit
from .constants import Constants
from .conv_op import ConvOp
from .elementwise import Elementwise
from .twins import Twins

# An image with fewer channels, such as a photograph, gains nothing from a transposed copy.
_FEWEST_CHANNELS = 8
_EXITS = (
    "hal.tensor.export",
    "hal.tensor.barrier",
    "hal.tensor.alias",
    "func.return",
    "util.return",
)


def assign_layouts(module: ir.Operation, options: Options) -> None:
    twins, constants = Twins(), Constants(module)
    for op in edit.operations(module, ""):
        with located(op):
            if op.name == conv_op.NAME:
                _assign(op, twins, constants)
            else:
                twins.carry_through(op)
    twins.clean_up()
    for op in edit.operations(module, "linalg.generic"):
        _drop_if_copy(op)


def _drop_if_copy(op: ir.Operation) -> None:
    """The model's own transpose becomes one where it leads to the layout that is assigned."""
    step = Elementwise.of(op)
    if step and not step.body and step.arguments == [step.yielded]:
        ((source, axes),) = step.reads
        if source.type == op.result.type and axes == list(range(len(axes))):
            op.result.replace_all_uses_with(source)
            edit.erase_unused([op.result])


def _assign(op: ir.Operation, twins: Twins, constants: Constants) -> None:
    old = ConvOp.read(op)
    problem, conv, channels = old.problem, old.problem.conv, "kg"
    if problem.filter:
        axes = _factor_axes(old, problem.filter, twins, constants)
    else:  # It reads its image in any order, and keeps that order.
        axes = [axis := twins.moved_axis(old.factors[0])]
        layout = problem.image.layout
        channels = conv.letters(layout if axis is None else (layout[axis],), "image")[-1:]
    leaves = _leaves(op.result)
    stays = conv.direction == BACKWARD_WEIGHT or (
        leaves and not any(x in twins for x in old.extras)
    )
    result_axis = None if stays else _channel_axis(conv, problem.result, "result", channels)
    result, permutation = _moved(problem.result, result_axis)
    innermost = conv.letters(result.layout, "result")[-1:]
    axes += [_channel_axis(conv, extra, "result", innermost) for extra in problem.extras]
    if problem.resamples and not isinstance(conv.batch, int):
        axes = [axis or None for axis in axes]  # It may read only the start of the first.

    moves = list(map(_moved, (*problem.factors, *problem.extras), axes))
    tensors = [
        twins.transposed(op, x, order) for x, (_, order) in zip(old.tensors, moves, strict=True)
    ]
    image, *others = (operand for operand, _ in moves)
    filter_ = problem.filter and others.pop(0)
    problem = replace(problem, image=image, filter=filter_, extras=tuple(others), result=result)
    new = ConvOp(problem, tuple(tensors), old.parameters)
    twins.replace(op, [new.create(op, op.location)], [permutation])


def _leaves(tensor: ir.Value, depth: int = 8) -> bool:
    """Whether it only leaves the function, as it is or through elementwise operations."""
    return all(
        user.name in _EXITS or (depth and _keeps_order(user) and _leaves(user.result, depth - 1))
        for user in edit.users(tensor)
    )


def _keeps_order(op: ir.Operation) -> bool:
    if not (step := Elementwise.of(op)):
        return False
    orders = ([x for x in axes if x is not None] for _, axes in step.reads)
    return all(order == sorted(order) for order in orders)


def _factor_axes(
    op: ConvOp, operand: Operand, twins: Twins, constants: Constants
) -> list[int | None]:
    """The axes to move last in the image and in the filter."""
    conv, (image, filter_) = op.problem.conv, op.factors
    weights = conv.direction == BACKWARD_WEIGHT
    image_axis = _channel_axis(conv, op.problem.image, "image", "ng" if weights else "cg")
    channels = conv.extent("ng" if weights else "cg", "image")
    # A thin kernel takes less time than a copy of its argument would.
    thin = _is_thin(conv)
    stays_put = typical(channels) < _FEWEST_CHANNELS or (thin and _is_argument(image))
    if stays_put and image not in twins:
        image_axis = None
    if weights and thin and _is_argument(filter_) and filter_ not in twins:
        return [image_axis, None]
    if weights:
        return [image_axis, _channel_axis(conv, operand, "filter", "kg")]
    return [image_axis, _filter_axis(conv, operand, filter_ in constants)]


def _is_thin(conv: Conv) -> bool:
    """Whether a kernel for thin layers is likely. It reads its tensors in any order."""
    channels = conv.batch if conv.direction == BACKWARD_WEIGHT else conv.channels
    fewest = min(typical(channels), typical(conv.filters))
    return fewest < _FEWEST_CHANNELS or (conv.groups != 1 and fewest <= THIN_GROUP)


def _is_argument(tensor: ir.Value) -> bool:
    producer = edit.producer(tensor)
    return producer is None or producer.name == "hal.tensor.import"


def _channel_axis(conv: Conv, operand: Operand, role: Role, letters: str) -> int | None:
    """The axis to move last: that of the first of `letters` that varies, unless it is last."""
    varying = conv.letters(operand.layout, role)
    letter = next((x for x in letters if x in varying), None)
    if letter is None or varying[-1] == letter:
        return None
    return next(i for i, axis in enumerate(operand.layout) if letter in axis)


def _filter_axis(conv: Conv, operand: Operand, is_constant: bool) -> int | None:
    """Kernels read a filter best along channels, then along filters, if that is in 16 bytes."""
    vector = 16 // BYTES[operand.dtype]
    usable = "c" if BYTES[operand.dtype] == 1 else "ck"  # wgmma cannot transpose bytes.
    if conv.channels == 1 and typical(conv.filters) < 4:
        usable = "g"
    aligned = "".join(x for x in usable if divides(vector, conv.extent(x, "filter")))
    fine = conv.letters(operand.layout, "filter").endswith(tuple(aligned))
    if not is_constant and (fine or _is_thin(conv) or not aligned):
        return None
    return _channel_axis(conv, operand, "filter", aligned + usable)


def _moved(operand: Operand, axis: int | None) -> tuple[Operand, list[int]]:
    order = sorted(range(len(operand.layout)), key=lambda i: i == axis)
    return replace(operand, layout=tuple(operand.layout[i] for i in order)), order
