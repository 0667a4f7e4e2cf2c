"""Absorbs what front ends write around a convolution's factors.

Transposes and reshapes become layouts; pads, crops and inserted zeros become windows; a
reversed filter becomes a flag. Whatever else uses those values keeps them.
"""

from collections.abc import Callable
from dataclasses import replace

from iree.compiler import ir

from ..model import layouts
from ..model.conv import Conv, Layout, Role, Window
from ..model.size import Size
from . import edit, scalars, shapes
from .match import Factor, Match, Reading
from .structured import Structured

# A factor one operation further back: its tensor, its layout, and the convolution that reads it.
type Source = tuple[ir.Value, Layout, Conv]

RESHAPES = ("tensor.cast", "tensor.expand_shape", "tensor.collapse_shape")


def absorb(match: Match) -> None:
    absorb_image(match)
    _Absorber(match, match.filter, "filter").run()


def absorb_image(match: Reading) -> None:
    _Absorber(match, match.image, "image").run()


def through_reshape(
    op: ir.Operation, layout: Layout, extent: Callable[[str], Size], forwards: bool = False
) -> Layout | None:
    """The layout of a reshape's operand given its result's, or `forwards` the other way round."""
    if op.name not in RESHAPES:
        return None
    other = op.result if forwards else op.operands[0]
    if op.name == "tensor.cast":
        return layout if edit.is_tensor(other) else None
    if (op.name == "tensor.collapse_shape") == forwards:
        return layouts.merged(layout, edit.reassociation(op))
    return layouts.divided(layout, edit.reassociation(op), edit.shape(other), extent)


class _Absorber:
    def __init__(self, match: Reading, factor: Factor, role: Role) -> None:
        self._match, self._factor, self._role = match, factor, role

    def run(self) -> None:
        match, factor = self._match, self._factor
        source: Source | None = (factor.value, factor.layout, match.conv)
        while source:
            value, layout, conv = source
            # Later passes permute whole axes, so windows and channels must not share one.
            if conv.separates(layout, self._role):
                factor.value, factor.layout, match.conv = source
            op = edit.producer(value)
            source = op and self._step(op, layout, conv)

    def _step(self, op: ir.Operation, layout: Layout, conv: Conv) -> Source | None:
        if view := Structured.of(op):
            return self._through_copy(view, layout, conv)
        if reshaped := through_reshape(op, layout, lambda axis: conv.extent(axis, self._role)):
            return op.operands[0], reshaped, conv
        if self._role != "image" or not op.operands or not edit.is_tensor(op.operands[0]):
            return None
        rank = len(layout)
        if len(edit.shape(op.operands[0])) != rank or 0 in edit.shape(op.operands[0]):
            return None
        if op.name == "tensor.pad" and self._is_zero(list(op.regions[0].blocks[0])[-1].operands[0]):
            low = edit.mixed(op, "static_low", 1)
            changed = [shapes.is_padded(op, axis) for axis in range(rank)]
            return self._rewindowed(op, layout, conv, changed, low, [1] * rank, _embedded)
        if op.name == "tensor.insert_slice" and self._is_zero(op.operands[1]):
            return self._through_slice(op, layout, conv, 2, _embedded)
        if op.name == "tensor.extract_slice":
            return self._through_slice(op, layout, conv, 1, _cropped)
        return None

    def _through_slice(
        self,
        op: ir.Operation,
        layout: Layout,
        conv: Conv,
        segment: int,
        change: Callable[[Window, Size, int], Window | None],
    ) -> Source | None:
        offsets = edit.mixed(op, "static_offsets", segment)
        strides = edit.mixed(op, "static_strides", segment + 2)
        if not all(isinstance(stride, int) and stride > 0 for stride in strides):
            return None
        may_cut_short = self._match.keeps_layout and change is _cropped
        whole = shapes.keeps_strides if may_cut_short else shapes.spans
        changed = [
            not _is(offsets[i], 0) or strides[i] != 1 or not whole(op, i)
            for i in range(len(layout))
        ]
        steps = [stride for stride in strides if isinstance(stride, int)]
        return self._rewindowed(op, layout, conv, changed, offsets, steps, change)

    def _rewindowed(
        self,
        op: ir.Operation,
        layout: Layout,
        conv: Conv,
        changed: list[bool],
        offsets: list[int | ir.Value],
        strides: list[int],
        change: Callable[[Window, Size, int], Window | None],
    ) -> Source | None:
        windows, parameters = list(conv.windows), self._match.parameters
        for axis in (i for i, flag in enumerate(changed) if flag):
            letter = conv.letters((layout[axis],), "image") or layout[axis]
            if len(letter) != 1 or not letter.isdigit():
                return None
            if change is _cropped and letter in self._match.padded:
                return None  # Zeros around a slice are not zeros in its tensor.
            window = change(windows[int(letter)], parameters.size(offsets[axis]), strides[axis])
            if window is None:
                return None
            windows[int(letter)] = replace(window, size=parameters.of_axis(op.operands[0], axis))
            if change is _embedded:
                self._match.padded.add(letter)
        return op.operands[0], layout, replace(conv, windows=tuple(windows))

    def _through_copy(self, view: Structured, layout: Layout, conv: Conv) -> Source | None:
        """Through a transpose or, for a filter, a gather that reverses axes."""
        result_loops = view.plain_loops(-1)
        if (
            len(view.op.results) != 1
            or result_loops is None
            or set(result_loops) != set(range(view.loops))
        ):
            return None
        letters = dict(zip(result_loops, layout, strict=True))
        arguments, windows = list(view.body.arguments)[:-1], list(conv.windows)
        if view.yielded in arguments:
            operand = arguments.index(view.yielded)
            source, loops = view.op.operands[operand], view.plain_loops(operand)
        elif extract := edit.producer(view.yielded, "tensor.extract"):
            source, *indices = extract.operands
            loops = []
            for axis, (index, size) in enumerate(zip(indices, edit.shape(source), strict=True)):
                loop, backwards = _loop_of(index, size)
                if size == 1 and edit.number(index) == 0 and axis < len(result_loops):
                    loop = result_loops[axis]  # IREE folds the index of a loop that runs once.
                if loop is None or conv.extent(letters[loop], self._role) != size:
                    return None
                loops.append(loop)
                for letter in conv.letters((letters[loop],), self._role) if backwards else "":
                    if self._role != "filter" or not letter.isdigit():
                        return None
                    window = windows[int(letter)]
                    windows[int(letter)] = replace(window, flipped=not window.flipped)
        else:
            return None
        if (
            not edit.is_tensor(source)
            or loops is None
            or len(loops) != len(layout)
            or set(loops) != letters.keys()
        ):
            return None
        return source, tuple(letters[loop] for loop in loops), replace(conv, windows=tuple(windows))

    def _is_zero(self, value: ir.Value) -> bool:
        """Whether a scalar or a whole tensor adds nothing to the sum."""
        point, number, unsigned = (
            self._factor.zero_point,
            edit.number(value),
            self._factor.dtype == "u8",
        )
        if point is None:
            return number in self._factor.neutral
        if number is not None:
            return point.number == (number % 256 if unsigned else number)
        widened = point.op == ("arith.extui" if unsigned else "arith.extsi")
        source = point.operands[0].value if widened else None
        return source is not None and bool(source == scalars.read(value).value)


def _embedded(window: Window, offset: Size, stride: int) -> Window | None:
    """The window over a tensor that was placed in zeros."""
    pad, spacing = window.pad + offset * window.spacing, window.spacing * stride
    static = isinstance(pad, int) and isinstance(window.taps, int)
    return replace(window, pad=pad, spacing=spacing) if static or spacing == 1 else None


def _cropped(window: Window, offset: Size, step: int) -> Window | None:
    """The window over a tensor that a slice was taken from."""
    pad = window.pad * step + offset * -1
    return replace(window, pad=pad, stride=window.stride * step, dilation=window.dilation * step)


def _loop_of(index: ir.Value, size: int | None) -> tuple[int | None, bool]:
    """The loop that an index follows along an axis of `size`, and whether backwards."""
    difference = edit.producer(index, "arith.subi")
    if difference and size and edit.number(difference.operands[0]) == size - 1:
        index = difference.operands[1]
    elif difference:
        return None, False
    return edit.loop_of(index), difference is not None


def _is(index: int | ir.Value, number: int) -> bool:
    return isinstance(index, int) and index == number
