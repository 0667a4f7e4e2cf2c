"""How a layout changes under a reshape."""

from collections.abc import Callable, Sequence

from .conv import Layout
from .size import Size

Groups = Sequence[Sequence[int]]


def merged(layout: Layout, groups: Groups) -> Layout:
    return tuple("".join(layout[i] for i in group) for group in groups)


def divided(
    layout: Layout, groups: Groups, shape: Sequence[int | None], extent: Callable[[str], Size]
) -> Layout | None:
    """Shares each axis's letters among its group of axes in `shape`, where None is dynamic.

    Gives None if the reshape cuts through a dimension.
    """
    if not groups:
        return ("",) * len(shape)
    result: list[str] = []
    for letters, group in zip(layout, groups, strict=True):
        axes = _share(letters, [shape[i] for i in group], extent)
        if axes is None:
            return None
        result += axes
    return tuple(result)


def _share(
    letters: str, sizes: list[int | None], extent: Callable[[str], Size]
) -> list[str] | None:
    if len(sizes) == 1:
        return [letters]
    step = 1 if sizes[0] is not None else -1  # Static axes are matched from either end.
    letters, sizes = letters[::step], sizes[::step]
    for count in range(len(letters) + 1):
        if extent(letters[:count]) == sizes[0]:
            rest = _share(letters[count:][::step], sizes[1:][::step], extent)
            return rest and [letters[:count][::step], *rest[::step]][::step]
    return None
