"""Recognises a convolution by its indexing maps and its body."""

from dataclasses import dataclass, field

from iree.compiler import ir

from ..model.conv import FORWARD, Conv, Layout, Window
from ..model.size import Size
from ..model.types import BYTES, accumulator, is_float
from . import edit, scalars
from .scalars import Scalar
from .shapes import Parameters
from .structured import Structured

MOST_WINDOWS = 10  # Each is named by a digit.


class Unsupported(Exception):
    """The operation is a convolution, but not one that convgemm takes."""


@dataclass
class Factor:
    """The image or the filter. The sum is over its elements minus `zero_point`."""

    value: ir.Value
    dtype: str
    zero_point: Scalar | None = None
    layout: Layout = ()
    neutral: tuple[float, ...] = (0,)  # Padding of these values changes no result.


@dataclass
class Reading:
    """An operation that reads an image through windows."""

    op: ir.Operation
    conv: Conv
    image: Factor
    result_layout: Layout
    parameters: Parameters
    padded: set[str] = field(default_factory=set)  # the windows that have absorbed zeros
    keeps_layout: bool = False  # Its image's first axis is certain to stay the first.


@dataclass(kw_only=True)
class Match(Reading):
    filter: Factor


def is_convolution(view: Structured) -> bool:
    """Whether it sums products of two tensors, one of them read through a window."""
    inputs = range(len(view.op.operands) - len(view.op.results))
    return sums_products(view) and any(view.plain_loops(i) is None for i in inputs)


def sums_products(view: Structured) -> bool:
    names = {op.operation.name for op in view.body}
    multiplies = names & {"arith.mulf", "arith.muli", "math.fma", "complex.mul"}
    adds = names & {"arith.addf", "arith.addi", "math.fma", "complex.add"}
    inputs = list(view.op.operands)[: -len(view.op.results)]
    read = [
        x for x, argument in zip(inputs, view.body.arguments, strict=False) if edit.users(argument)
    ]
    reduces = len({loop for terms in view.maps[-1] for loop in terms or ()}) < view.loops
    return bool(multiplies and adds and reduces and sum(map(edit.is_tensor, read)) > 1)


def match(view: Structured, filter_first: bool = False) -> Match:
    """The image is the factor that has a window. If neither has, `filter_first` decides."""
    factors = _factors(view)[:: -1 if filter_first else 1]
    (x, image), (w, filter_) = sorted(factors, key=lambda f: view.plain_loops(f[0]) is not None)
    filter_loops, result_loops = view.plain_loops(w), view.plain_loops(-1)
    image_loops = [loop for terms in view.maps[x] for loop in terms or ()]
    if filter_loops is None or result_loops is None or None in view.maps[x]:
        raise Unsupported("its indexing maps are not a window over one tensor")
    if len(set(image_loops)) != len(image_loops):
        raise Unsupported("one of its loops indexes two axes of the image")
    for i in (x, w, -1):
        tensor = list(view.op.operands)[i]
        if ir.RankedTensorType(tensor.type).encoding is not None:
            raise Unsupported("its tensors have an encoding")
        if any(
            not terms and n != 1 for terms, n in zip(view.maps[i], edit.shape(tensor), strict=True)
        ):
            raise Unsupported("it reads only the first element along an axis")

    parameters = Parameters(view.op)
    extents = loop_extents(view, parameters, (x, w, -1))
    letters: dict[int | None, str] = {}
    sizes: dict[str, Size] = dict.fromkeys("ngck", 1)
    windows: list[Window] = []

    def name(loop: int, letter: str) -> bool:
        if letter in letters.values():
            return False
        letters[loop], sizes[letter] = letter, extents[loop]
        return True

    for axis, terms in enumerate(view.maps[x]):
        assert terms is not None
        moves = [loop for loop in terms if loop in result_loops]
        taps = [loop for loop in terms if loop not in result_loops and loop in filter_loops]
        is_plain = list(terms.values()) == [1]
        if moves and moves[0] in filter_loops:
            if not (is_plain and name(moves[0], "g")):
                raise Unsupported("its groups are not one plain dimension")
        elif len(moves) > 1 or len(taps) > 1 or len(moves) + len(taps) < len(terms):
            raise Unsupported("an axis of its image is not indexed by one output and one tap")
        elif terms and not (is_plain and name(next(iter(terms)), "n" if moves else "c")):
            letters |= dict.fromkeys(terms, str(len(windows)))
            size = parameters.of_axis(image.value, axis)
            windows.append(window_of(size, terms, taps, moves, extents))
    for loop in sorted(set(range(view.loops)) - letters.keys(), key=lambda x: extents[x] == 1):
        shared = loop in filter_loops and loop in result_loops
        if not (shared and name(loop, "k")) and extents[loop] != 1:
            raise Unsupported("it has loops beyond batch, groups, channels, filters and windows")
    if len(windows) > MOST_WINDOWS:
        raise Unsupported(f"it has more than {MOST_WINDOWS} windows")

    image.layout = tuple(letters.get(next(iter(t or ()), None), "") for t in view.maps[x])
    filter_.layout = tuple(letters.get(loop, "") for loop in filter_loops)
    conv = Conv(FORWARD, sizes["n"], sizes["g"], sizes["c"], sizes["k"], tuple(windows))
    result_layout = tuple(letters.get(loop, "") for loop in result_loops)
    return Match(view.op, conv, image, result_layout, parameters, filter=filter_)


def window_of(
    size: Size, terms: dict[int, int], taps: list[int], moves: list[int], extents: list[Size]
) -> Window:
    """Over an axis whose terms are at most one loop of `taps` and one that `moves` the window."""
    (count, dilation), (outputs, stride) = (
        (extents[loops[0]], terms[loops[0]]) if loops else (1, 1) for loops in (taps, moves)
    )
    return Window(size, count, outputs, stride, dilation)


def loop_extents(view: Structured, parameters: Parameters, operands: tuple[int, ...]) -> list[Size]:
    tensors = list(view.op.operands)
    places: dict[int, list[tuple[ir.Value, int]]] = {loop: [] for loop in range(view.loops)}
    for i in reversed(operands):
        for axis, terms in enumerate(view.maps[i]):
            if terms and list(terms.values()) == [1]:
                places[next(iter(terms))].append((tensors[i], axis))
    if not all(places.values()):
        raise Unsupported("one of its loops indexes neither factor nor the result")
    static_first = (min(p, key=lambda x: edit.shape(x[0])[x[1]] is None) for p in places.values())
    return [parameters.of_axis(*place) for place in static_first]


def _factors(view: Structured) -> list[tuple[int, Factor]]:
    """The two operands of a body that is `result += (a - zero point) * (b - zero point)`."""
    arguments, operands = list(view.body.arguments), list(view.op.operands)
    terms = None
    if add := edit.producer(view.yielded, "arith.addf", "arith.addi"):
        for total, term in (list(add.operands), list(add.operands)[::-1]):
            if total == arguments[-1] and (mul := edit.producer(term, "arith.mulf", "arith.muli")):
                terms = list(mul.operands)
    elif (fma := edit.producer(view.yielded, "math.fma")) and fma.operands[2] == arguments[-1]:
        terms = list(fma.operands)[:2]
    if terms is None or len(view.op.results) != 1:
        raise Unsupported("its body is not a plain sum of real products")

    def factor(term: ir.Value) -> tuple[int, Factor]:
        zero_point = None
        if difference := edit.producer(term, "arith.subi"):
            term, zero_point = difference.operands
            zero_point = (
                operands[arguments.index(zero_point)] if zero_point in arguments else zero_point
            )
            inside = (source := edit.producer(zero_point)) and source.parent == view.op
            if inside or edit.is_tensor(zero_point) or str(zero_point.type) != "i32":
                raise Unsupported("its zero points are not i32 scalars")
        cast = edit.producer(term, "arith.extf", "arith.extsi", "arith.extui")
        term = cast.operands[0] if cast else term
        if term not in arguments[:-1] or not edit.is_tensor(operands[arguments.index(term)]):
            raise Unsupported("its body computes more than a cast on a factor")
        dtype, result = str(term.type), edit.element_type(view.op.result)
        if cast and cast.name == "arith.extui":
            dtype = "u" + dtype[1:]
        if not {dtype, result} <= BYTES.keys() or BYTES[result] > BYTES[accumulator(dtype)]:
            raise Unsupported(f"it sums {dtype} in {result}")
        assert is_float(dtype) == is_float(result)
        at = arguments.index(term)
        return at, Factor(operands[at], dtype, zero_point and _zero_point(zero_point))

    return [factor(term) for term in terms]


def _zero_point(value: ir.Value) -> Scalar:
    if cast := edit.producer(value, "arith.extsi", "arith.extui"):
        return Scalar(cast.name, "i32", (scalars.read(cast.operands[0]),))
    return scalars.read(value)
