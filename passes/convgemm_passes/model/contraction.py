"""The one problem that kernels solve: `out[batch, m, n] = sum over k of a * b`."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import pairwise

import numpy as np

from .conv import Part
from .program import Program
from .size import Size, ceil_div, divides, product, typical
from .types import BYTES, accumulator


@dataclass(frozen=True)
class Dim:
    name: str
    extent: Size


type Space = tuple[Dim, ...]


@dataclass(frozen=True)
class Axis:
    """A tensor's coordinate: `offset` plus each dimension in `terms` times its coefficient.

    A `checked` coordinate may leave the tensor: there a read gives zero and a write is dropped.
    The sum is divided by `divisor`, and then held between the two `ends`, if there are any.
    """

    extent: Size
    terms: tuple[tuple[str, int], ...]
    offset: Size = 0
    checked: bool = False
    divisor: int = 1
    ends: tuple[int, ...] = ()

    @property
    def is_linear(self) -> bool:
        return self.divisor == 1 and not self.ends

    @classmethod
    def along(cls, dim: Dim) -> "Axis":
        """The axis that a dimension runs over from end to end."""
        return cls(dim.extent, ((dim.name, 1),))

    def uses(self, space: Space) -> bool:
        return any(name == dim.name for name, _ in self.terms for dim in space)


@dataclass(frozen=True)
class Access:
    """A row-major tensor, and where each point of the contraction lies in it."""

    dtype: str
    axes: tuple[Axis, ...]
    part: Part | None = None

    @cached_property
    def strides(self) -> tuple[Size, ...]:
        return tuple(self._spanned(self.axes[i + 1 :]) for i in range(len(self.axes)))

    @cached_property
    def elements(self) -> Size:
        return self._spanned(self.axes)

    @property
    def start(self) -> int:
        return self.part.start if self.part else 0

    def adjoins(self, outer: Axis, inner: Axis) -> bool:
        """Whether one axis runs on in memory where the other ends."""
        if (outer, inner) not in pairwise(self.axes):
            return False
        within = product(axis.extent for axis in self.axes[self.axes.index(inner) :])
        return self.part is None or within != self.part.length

    def _spanned(self, axes: tuple[Axis, ...]) -> Size:
        """The elements that the last axes take up."""
        extents = [axis.extent for axis in axes]
        for i in range(len(axes)):
            if self.part and product(extents[i:]) == self.part.length:
                return product(extents[:i]) * self.part.pitch
        return product(extents)

    @property
    def bytes(self) -> int:
        return typical(self.elements) * BYTES[self.dtype]

    def uses(self, space: Space) -> bool:
        return any(axis.uses(space) for axis in self.axes)

    def pitch(self, dim: Dim) -> int:
        """The bytes that one step along a dimension typically moves."""
        pairs = zip(self.axes, self.strides, strict=True)
        steps = (abs(dict(axis.terms).get(dim.name, 0)) * typical(x) for axis, x in pairs)
        return sum(steps) * BYTES[self.dtype]

    def runs_along(self, space: Space) -> bool:
        """Whether a dimension of `space` moves the innermost coordinate."""
        return bool(self.axes) and self.axes[-1].uses(space)

    def vector(self, dim: Dim, limit: int) -> int:
        """How many neighbours along `dim`, up to `limit`, one aligned access can move."""
        if not self.axes or self.axes[-1] != Axis.along(dim):
            return 1
        width = min(limit & -limit, 16 // BYTES[self.dtype])
        while not divides(width, dim.extent):
            width //= 2
        return width


@dataclass(frozen=True)
class Feed:
    """What runs on each element of `a`, which is the program's input 0, before it is multiplied."""

    extras: tuple[Access, ...]
    program: Program


@dataclass(frozen=True)
class Addend:
    """A second sum of products, which joins the first."""

    k: Space
    a: Access
    b: Access


@dataclass(frozen=True)
class Outlet:
    """A further result. Its program's input 0 is an element of `out`, or a pooling of several.

    A pooling's windows start at multiples of the divisors in its own tensor's axes, and span each
    dimension that its tensor lacks.
    """

    extras: tuple[Access, ...]
    program: Program
    out: Access
    combiner: str = ""
    overlaps: tuple[tuple[str, int], ...] = ()  # how far a window reaches into the next

    @property
    def is_global(self) -> bool:
        return bool(self.combiner) and all(axis.divisor == 1 for axis in self.out.axes)

    def side(self, dim: Dim) -> int:
        """From one of a pooling's windows to the next, along a dimension of the host's result."""
        divisors = (axis.divisor for axis in self.out.axes if axis.uses((dim,)))
        return next(divisors, typical(dim.extent))


@dataclass(frozen=True)
class Contraction:
    """Each space lists its dimensions outermost first. Without `b`, the sum is of `a` alone."""

    batch: Space
    m: Space
    n: Space
    k: Space
    a: Access
    b: Access | None
    out: Access
    extras: tuple[Access, ...]
    epilogue: Program
    combiner: str = ""  # In a pooling, what takes the place of the sum,
    prologue: Program | None = None  # and what first runs on each element of `a` and the extras.
    feed: Feed | None = None
    addend: Addend | None = None
    tail: "Contraction | None" = None  # A pointwise layer, which alone reads `out`.
    head: "Contraction | None" = None  # A pointwise layer, which makes `a` as it is needed.
    outlets: tuple[Outlet, ...] = ()
    stores_out: bool = True  # or only its outlets read it
    overwrites: int | None = None  # the one of the extras whose memory `out` takes

    @property
    def accumulator(self) -> str:
        return accumulator(self.a.dtype)

    @property
    def factors(self) -> tuple[Access, ...]:
        return (self.a,) if self.b is None else (self.a, self.b)

    @property
    def accesses(self) -> tuple[Access, ...]:
        """Every tensor that its own dimensions index."""
        fed = self.feed.extras if self.feed else ()
        added = (self.addend.a, self.addend.b) if self.addend else ()
        further = (x for outlet in self.outlets for x in (*outlet.extras, outlet.out))
        return (*self.factors, *fed, *added, *self.extras, self.out, *further)

    @property
    def all_extras(self) -> tuple[Access, ...]:
        """Its own and then its outlets', in the order of a kernel's bindings."""
        return (*self.extras, *(x for outlet in self.outlets for x in outlet.extras))

    @property
    def results(self) -> tuple[Access, ...]:
        """What a kernel stores, in the order of its bindings."""
        last = self.tail or self
        return (last.out,) * last.stores_out + tuple(x.out for x in last.outlets)

    @property
    def pooling(self) -> Outlet | None:
        return next((x for x in self.outlets if x.combiner), None)

    @property
    def finishing_steps(self) -> int:
        """Roughly the operations that each sum goes through."""
        further = (2 if x.combiner else x.program.work + 4 for x in self.outlets)
        return self.epilogue.work + sum(further)

    @property
    def can_be_split(self) -> bool:
        return not (self.addend or self.tail or self.pooling)

    @property
    def is_plain(self) -> bool:
        """Whether nothing is fused with it that is not elementwise on its result."""
        fused = self.feed or self.addend or self.tail or self.head or self.pooling
        return not fused and (self.b is None or all(axis.is_linear for axis in self.a.axes))

    def is_fed(self, side: int) -> bool:
        """Whether a program runs on this factor's way in."""
        return side == 0 and self.feed is not None

    @property
    def sums(self) -> "tuple[Contraction, ...]":
        """Itself without its addend, and then that."""
        if (x := self.addend) is None:
            return (self,)
        first = replace(self, addend=None)
        return first, replace(first, k=x.k, a=x.a, b=x.b, feed=None)

    @cached_property
    def touched_bytes(self) -> int:
        """A window narrower than its stride skips part of its tensor."""
        dims = self.batch + self.m + self.n + self.k + (self.addend.k if self.addend else ())
        own = sum(
            min(x.bytes, volume(tuple(d for d in dims if x.uses((d,)))) * BYTES[x.dtype])
            for x in self.accesses
        )
        pairs = ((self.tail, self.out), (self.head, self.a))
        own += sum(layer.touched_bytes - 2 * between.bytes for layer, between in pairs if layer)
        return own - self.out.bytes * (not self.stores_out)

    @cached_property
    def padded_shares(self) -> tuple[float, ...]:
        """Of each factor's reads, the share that typically falls outside it."""
        extents = {dim.name: typical(dim.extent) for dim in self.batch + self.m + self.n + self.k}

        def inside(axis: Axis) -> float:
            # A long dimension is sampled, in the middle of equal parts.
            moves = (
                step * np.arange(every // 2, extents[name], every)
                for name, step in axis.terms
                for every in [ceil_div(max(extents[name], 1), 256)]
            )
            places = reduce(np.add.outer, moves, np.array(typical(axis.offset)))
            return float(np.mean((places >= 0) & (places < typical(axis.extent) * axis.divisor)))

        return tuple(1 - math.prod(inside(x) for x in y.axes if x.checked) for y in self.factors)

    def simplified(self) -> "Contraction":
        """Drops dimensions of extent 1, and merges neighbours that every tensor keeps together."""
        result = self
        for field in _SPACES:
            for dim in getattr(result, field):
                if dim.extent == 1:
                    result = result._rewritten(field, (dim,), ())
        result = result._with_accesses(result._unfolded)
        for field in _SPACES:
            while pair := next(filter(result._together, pairwise(getattr(result, field))), None):
                merged = Dim(f"{pair[0].name}*{pair[1].name}", pair[0].extent * pair[1].extent)
                result = result._rewritten(field, pair, (merged,))
            if field != "batch" and not getattr(result, field):
                result = result._with_space(field, (Dim(f"unit {field}", 1),))
        return result

    def split(self, splits: int) -> tuple["Contraction", "Contraction"]:
        """The two halves of split-K: one writes `splits` partial sums, the other adds them.

        The first has a batch dimension `SPLIT`, which tells a kernel its share of `k`.
        """
        part = Dim(SPLIT, splits)
        dims = (part, *self.batch, *self.m, *self.n)
        partial = Access(self.accumulator, tuple(Axis.along(d) for d in dims if d.extent != 1))
        identity, extras = Program((self.accumulator,)), self.extras if self.prologue else ()
        first = replace(self, batch=(part, *self.batch), out=partial, outlets=(), stores_out=True)
        return (
            replace(first, extras=extras, epilogue=identity),
            replace(self, k=(part,), a=partial, b=None, prologue=None, feed=None),
        )

    def _with_space(self, field: str, space: Space) -> "Contraction":
        return replace(self, **{field: space})  # type: ignore[arg-type]

    def _with_accesses(self, rewrite: Callable[[Access], Access]) -> "Contraction":
        feed, addend = self.feed, self.addend
        return replace(
            self,
            feed=feed and replace(feed, extras=tuple(map(rewrite, feed.extras))),
            addend=addend and Addend(addend.k, rewrite(addend.a), rewrite(addend.b)),
            a=rewrite(self.a),
            b=self.b and rewrite(self.b),
            out=rewrite(self.out),
            extras=tuple(map(rewrite, self.extras)),
            outlets=tuple(
                replace(x, extras=tuple(map(rewrite, x.extras)), out=rewrite(x.out))
                for x in self.outlets
            ),
        )

    def _unfolded(self, access: Access) -> Access:
        """Windows that tile an axis, as a patch embedding's do, make two plain axes of it."""
        dims = {dim.name: dim for dim in self.m + self.n + self.k}

        def unfold(axis: Axis) -> tuple[Axis, ...]:
            match sorted(axis.terms, key=lambda term: term[1]):
                case [(inner, 1), (outer, step)] if {inner, outer} <= dims.keys():
                    tiles = dims[inner].extent == step and dims[outer].extent * step == axis.extent
                    if tiles and axis == Axis(axis.extent, axis.terms):
                        return Axis.along(dims[outer]), Axis.along(dims[inner])
            return (axis,)

        return replace(access, axes=tuple(x for axis in access.axes for x in unfold(axis)))

    def _together(self, pair: Space) -> bool:
        plain = (Axis.along(pair[0]), Axis.along(pair[1]))
        return all(x.adjoins(*plain) or not x.uses(pair) for x in self.accesses)

    def _rewritten(self, field: str, old: Space, new: Space) -> "Contraction":
        """Replaces a unit dimension by nothing, or a pair by their merger."""

        def rewrite(access: Access) -> Access:
            axes = []
            for axis in access.axes:
                terms = tuple(t for t in axis.terms if t[0] != old[0].name)
                if new and axis == Axis.along(old[1]):
                    axes.append(Axis.along(new[0]))
                elif axis != Axis.along(old[0]):
                    axes.append(replace(axis, terms=terms))
            return replace(access, axes=tuple(axes))

        space = getattr(self, field)
        at = space.index(old[0])
        changed = self._with_space(field, (*space[:at], *new, *space[at + len(old) :]))
        return changed._with_accesses(rewrite)


SPLIT = "split"
_SPACES = ("batch", "m", "n", "k")


def volume(space: Space) -> int:
    """The number of points in a space, dynamic extents taken as typical."""
    return math.prod(typical(dim.extent) for dim in space)
