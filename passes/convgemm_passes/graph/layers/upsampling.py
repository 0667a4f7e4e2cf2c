"""A kernel reads each pixel several times, in place of a nearest upsample's result."""

from dataclasses import replace

import numpy as np
from iree.compiler import ir

from ...model.conv import FORWARD
from ...model.target import Target
from .. import conv_op
from ..constants import Constants
from ..conv_op import ConvOp
from .proposal import Proposal, sole_producer


def propose(op: ir.Operation, kernel: ConvOp, target: Target, _: Constants) -> Proposal | None:
    problem, source = kernel.problem, sole_producer(kernel.tensors[0], op)
    if source is None or source.name != conv_op.NAME or problem.conv.direction != FORWARD:
        return None
    upsample = ConvOp.read(source)
    copy, windows = upsample.problem, list(problem.conv.windows)
    if not (copy.resamples and copy.is_copy) or any(x.spacing > 1 for x in windows):
        return None
    for place in copy.image.places:
        axis = copy.result.layout.index(place.letter)
        letter, size = problem.image.layout[axis], upsample.result_shape[axis]
        if not (letter.isdigit() and isinstance(size, int) and size % place.size == 0):
            return None
        repeats = size // place.size
        if not np.array_equal(place.positions(size), np.arange(size) // repeats):
            return None
        windows[int(letter)] = replace(windows[int(letter)], size=place.size, repeats=repeats)
    fused = replace(problem, conv=replace(problem.conv, windows=tuple(windows)))
    made = replace(kernel, problem=fused, tensors=(*upsample.tensors, *kernel.tensors[1:]))
    return Proposal(fused, [copy, problem], lambda: made)
