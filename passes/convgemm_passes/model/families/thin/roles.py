"""Sees a contraction as a small filter that a workgroup holds while pixels stream past it.

The three directions differ only in which tensor is the result. If it is the filter, what the
workgroup holds are sums.
"""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache

from ...contraction import Access, Contraction, Space
from ...size import Lookup, Size, ceil_div, leaves, typical


@dataclass(frozen=True)
class Roles:
    """Dimensions are known by their place in `dims`."""

    problem: Contraction
    image: Access  # which is read through windows
    outputs: Access  # which has a vector for each pixel
    filter: Access  # which does not vary with the pixel

    @cached_property
    def dims(self) -> Space:
        spaces = self.problem.batch + self.problem.m + self.problem.n + self.problem.k
        return tuple(dim for dim in spaces if dim.extent != 1)

    @cached_property
    def extents(self) -> tuple[int, ...]:
        return tuple(typical(dim.extent) for dim in self.dims)

    @property
    def sums_pixels(self) -> bool:
        return self.filter is self.problem.out

    @property
    def other(self) -> Access:
        """The factor that is not the image."""
        return self.outputs if self.sums_pixels else self.filter

    @cached_property
    def phases(self) -> tuple[int, ...]:
        """The stride phases, and the taps whose number they decide. A block holds them whole."""
        sizes = [axis.offset for x in self.problem.accesses for axis in x.axes]
        sizes += [dim.extent for dim in self.dims]
        names = {x.dim for size in sizes for x in leaves(size) if isinstance(x, Lookup)}
        names |= {dim.name for dim in self.dims if isinstance(dim.extent, Lookup)}
        return tuple(i for i, dim in enumerate(self.dims) if dim.name in names)

    @cached_property
    def pixels(self) -> tuple[int, ...]:
        held = (*self.order(self.filter), *self.phases)
        return tuple(i for i in self.order(self.outputs) if i not in held)

    @cached_property
    def columns(self) -> tuple[int, ...]:
        """What the outputs of one pixel run over: groups, filters and phases."""
        return tuple(i for i in self.order(self.outputs) if i not in self.pixels)

    @cached_property
    def terms(self) -> tuple[int, ...]:
        """What one output sums over: taps and channels."""
        return tuple(i for i in range(len(self.dims)) if i not in self.order(self.outputs))

    @property
    def summed(self) -> tuple[int, ...]:
        return self.pixels if self.sums_pixels else self.terms

    @property
    def is_planar(self) -> bool:
        """Whether the image's pixels are neighbours in memory, and not its channels."""
        return self.image.axes[-1].uses((self.dims[self.pixels[-1]],))

    @cached_property
    def sliced(self) -> tuple[int, ...]:
        """Along these, workgroups may hold different slices of the filter."""
        windows = [axis for axis in self.image.axes if len(axis.terms) > 1 and self.sums_pixels]
        taps = (i for i in self.terms if any(axis.uses((self.dims[i],)) for axis in windows))
        return (*taps, *self.columns)

    @cached_property
    def spacing(self) -> tuple[int, ...]:
        """Under dilation, the pixels that share their inputs lie this far apart."""
        result = [1] * len(self.dims)
        for axis in self.image.axes:
            steps = {self.place(name): step for name, step in axis.terms}
            for i in steps.keys() & self.pixels:
                dilation = math.gcd(*(step for j, step in steps.items() if j != i)) or 1
                result[i] = dilation // math.gcd(dilation, steps[i])
        return tuple(result)

    @cached_property
    def lengths(self) -> tuple[int, ...]:
        """How many points of each dimension one tile could hold."""
        return tuple(map(ceil_div, self.extents, self.spacing))

    @cached_property
    def overlaps(self) -> tuple[int, ...]:
        """The points that two neighbouring windows of a pooling share, and so two tiles."""
        shared = dict(self.problem.pooling.overlaps if self.problem.pooling else ())
        return tuple(shared.get(dim.name, 0) for dim in self.dims)

    def place(self, name: str) -> int:
        return [dim.name for dim in self.dims].index(name)

    def order(self, access: Access) -> tuple[int, ...]:
        """The dimensions that a tensor varies with, outermost first."""
        terms = (sorted(axis.terms, key=lambda term: -abs(term[1])) for axis in access.axes)
        return tuple(self.place(name) for each in terms for name, _ in each)

    def offsets(self, i: int) -> int:
        """How many tiles are interleaved along a dimension."""
        extent = self.dims[i].extent
        return min(self.spacing[i], extent) if isinstance(extent, int) else self.spacing[i]

    def tiles_along(self, i: int, step: int) -> Size:
        count: Size = ceil_div(self.dims[i].extent + -self.overlaps[i], step * self.spacing[i])
        return 1 if i in self.phases else count * self.offsets(i)


@lru_cache(maxsize=256)
def roles_of(problem: Contraction) -> Roles | None:
    """The filter is the smallest tensor that is static and has no window or padding."""
    if problem.b is None or not all(x.axes for x in (*problem.factors, problem.out)):
        return None
    a, b, out = problem.a, problem.b, problem.out
    dims = problem.batch + problem.m + problem.n + problem.k
    image, outputs = sorted((a, b), key=lambda x: -sum(x.uses((dim,)) for dim in dims))
    choices = [Roles(problem, a, out, b), Roles(problem, b, out, a)]
    choices.append(Roles(problem, image, outputs, out))
    return min(filter(_is_sound, choices), key=lambda x: x.filter.bytes, default=None)


def _is_sound(roles: Roles) -> bool:
    held = [dim.extent for i, dim in enumerate(roles.dims) if i not in roles.pixels]
    return (
        isinstance(roles.filter.elements, int)
        and all(len(axis.terms) < 2 and not axis.checked for axis in roles.filter.axes)
        and all(isinstance(extent, int | Lookup) for extent in held)
        and bool(roles.pixels)
        and {roles.dims[i] for i in roles.summed} == {x for x in roles.problem.k if x.extent != 1}
        and all(i in roles.order(roles.filter) or i in roles.phases for i in roles.terms)
        and (not roles.sums_pixels or not roles.phases)
        and all(len(x.terms) < 2 for x in roles.outputs.axes if roles.sums_pixels)
    )
