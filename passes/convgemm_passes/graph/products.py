"""Makes a matrix product look like the 1x1 convolution that it is.

Front ends flatten a linear layer's leading axes, or give each batch its own copy of the weights.
"""

from dataclasses import replace

from iree.compiler import ir

from ..model.conv import Layout, Window
from ..model.size import Size
from ..model.types import is_float
from . import edit
from .absorb import RESHAPES
from .constants import Constants
from .elementwise import Elementwise
from .match import MOST_WINDOWS, Match, Unsupported, match
from .structured import Structured


def match_product(view: Structured, constants: Constants) -> Match:
    """The filter is the factor that is shared or constant, or else the second."""
    found = match(view)
    known = [x.value in constants for x in (found.image, found.filter)]
    if all(known):
        raise Unsupported("IREE computes it at compile time")
    if not _shared(found) and (known[0] or _is_broadcast(found.image.value)):
        found = match(view, filter_first=True)
    if not found.conv.windows:
        _unflatten(found)
    return found


def require_stored(found: Match) -> None:
    """IREE expands quantised weights inside its own kernel. For ours it would store them."""
    source = Elementwise.of(edit.producer(_before_reshapes(found.filter.value)))
    types = [edit.element_type(x) for x, _ in source.reads if edit.is_tensor(x)] if source else []
    if is_float(found.filter.dtype) and not all(map(is_float, types)):
        raise Unsupported("its weights are quantised")


def _unflatten(found: Match) -> None:
    """Each axis that the rows came from becomes a dimension: the batch, or a window of one tap."""
    conv, image, shared = found.conv, found.image, _shared(found)
    rows = [x for x in found.result_layout if x == "n" or (x == "g" and shared)]
    source, groups = _uncollapsed(image.value)
    wanted = all(
        x in rows or len(group) == 1 for x, group in zip(image.layout, groups, strict=True)
    )
    if not wanted or len(edit.shape(source)) > MOST_WINDOWS:
        source, groups = image.value, [[i] for i in range(len(groups))]
    axes = dict(zip(image.layout, groups, strict=True))
    sizes: list[Size] = [found.parameters.of_axis(source, i) for x in rows for i in axes[x]]
    if not sizes:
        return
    names = iter("n0123456789")
    letters = {x: [next(names) for _ in axes[x]] for x in rows}
    if shared:
        found.filter.value, found.filter.layout = shared
    image.value = source
    image.layout = tuple(letter for x in image.layout for letter in letters.get(x, [x]))
    found.result_layout = tuple("".join(letters.get(x, [x])) for x in found.result_layout)
    found.conv = replace(
        conv,
        batch=sizes[0],
        groups=1 if shared else conv.groups,
        windows=tuple(Window(size, 1, size) for size in sizes[1:]),
    )


def _shared(found: Match) -> tuple[ir.Value, Layout] | None:
    """The tensor and its layout, if the filter repeats it for every group."""
    source, groups = _uncollapsed(found.filter.value)
    pairs = list(zip(found.filter.layout, groups, strict=True))
    letters = [x for x, group in pairs for _ in group]
    copy = _copy(source)
    if copy is None or "g" not in letters or any(x != "g" and len(g) > 1 for x, g in pairs):
        return None
    tensor, axes = copy.reads[0]
    sides = zip(axes, edit.shape(tensor), strict=True)
    layout = tuple("" if i is None or n == 1 == found.conv.groups else letters[i] for i, n in sides)
    return (tensor, layout) if set(layout) - {""} == set(letters) - {"g", ""} else None


def _is_broadcast(value: ir.Value) -> bool:
    source = _before_reshapes(value)
    copy = _copy(source)
    return copy is not None and len(set(copy.reads[0][1]) - {None}) < len(edit.shape(source))


def _copy(value: ir.Value) -> Elementwise | None:
    """Its producer, if that only repeats or reorders a tensor."""
    found = Elementwise.of(edit.producer(value))
    copies = found and found.arguments == [found.yielded] and edit.is_tensor(found.reads[0][0])
    return found if copies else None


def _uncollapsed(value: ir.Value) -> tuple[ir.Value, list[list[int]]]:
    """The tensor before any collapse, and its axes within each of the value's."""
    if collapse := edit.producer(value, "tensor.collapse_shape"):
        return collapse.operands[0], edit.reassociation(collapse)
    return value, [[i] for i in range(len(edit.shape(value)))]


def _before_reshapes(value: ir.Value) -> ir.Value:
    while reshape := edit.producer(value, *RESHAPES):
        value = reshape.operands[0]
    return value
