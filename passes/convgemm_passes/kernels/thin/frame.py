"""Where a workgroup stands: its slice of the filter, its tiles, and the points in them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from ...model.contraction import SPLIT
from ...model.families.thin.geometry import Geometry, pooled_in_parts
from ...model.schedule import Plan
from ...model.size import product
from ..builder import Index, less
from ..kernel import Kernel
from ..walk import Point, digits

# A value for each of the contraction's dimensions.
type Place = list[Index]


class Frame:
    """Neighbouring workgroups hold neighbouring slices, and so read the same lines of pixels."""

    def __init__(self, plan: Plan, parameters: int) -> None:
        self.plan, self.geometry = plan, Geometry.of(plan)
        self.block, self.roles = self.geometry.block, self.geometry.roles
        self._steps = list(map(int, self.geometry.steps))
        self.problem = (pooled_in_parts(plan) or [plan.kernel_problem])[0]
        self.shares, slices = plan.schedule.shares * plan.schedule.splits, self.geometry.slices
        self.kernel = Kernel(plan.target, parameters, self.geometry.threads, slices * self.shares)
        self.share, number = divmod(self.kernel.workgroup, slices)
        self.slice = self._origin(self.roles.sliced, number, [0] * len(self.roles.dims))
        counts = (self.roles.tiles_along(i, self._steps[i]) for i in self.roles.pixels)
        self.tiles = self.kernel.size(product(counts))

    @property
    def has_one_tile(self) -> bool:
        return isinstance(self.tiles, int) and self.tiles == self.shares

    @contextmanager
    def each_tile(self, *state: list[Index]) -> Iterator[Index]:
        if self.has_one_tile:
            yield self.share
        else:
            with self.kernel.loop(self.share, self.tiles, self.shares, *state) as number:
                yield number

    def tile(self, number: Index) -> Place:
        number = self.kernel.in_order(number, self.tiles, self.plan.reversible)
        return self._origin(self.roles.pixels, number, self.slice)

    def moved(self, origin: Place, local: Sequence[Index]) -> Place:
        return [x + y * gap for x, y, gap in zip(origin, local, self.roles.spacing, strict=True)]

    def place(self, origin: Place, dims: Sequence[int], number: Index) -> Place:
        """The point of the workgroup's box that has this number among those along `dims`."""
        local = digits(number, [self.geometry.box[i] for i in dims])
        return self.moved(origin, self.spread(dims, local))

    def spread(self, dims: Sequence[int], values: Sequence[Index]) -> Place:
        """With zeros along the other dimensions."""
        known = dict(zip(dims, values, strict=False))
        return [known.get(i, 0) for i in range(len(self.roles.dims))]

    def points(self, place: Place, dims: Sequence[int]) -> list[Point]:
        """One for each dimension, so that a tensor heeds only the bounds of those it uses."""
        at = {dim.name: x for dim, x in zip(self.roles.dims, place, strict=True)}
        return [
            Point({dim.name: at[dim.name]}, less(at[dim.name], self.kernel.size(dim.extent, at)))
            for dim in (self.roles.dims[i] for i in dims)
        ]

    def result_points(self, place: Place) -> list[Point]:
        dims = self.roles.order(self.plan.problem.out)
        return [Point({SPLIT: self.share}), *self.points(place, dims)]

    def _origin(self, dims: Sequence[int], number: Index, others: Place) -> Place:
        roles, steps, place = self.roles, self._steps, list(others)
        counts = [self.kernel.size(roles.tiles_along(i, steps[i])) for i in dims]
        for i, digit in zip(dims, digits(number, counts), strict=False):
            tile, offset = divmod(digit, roles.offsets(i))
            place[i] = tile * (steps[i] * roles.spacing[i]) + offset
        return place
