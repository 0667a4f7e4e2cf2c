"""Views a convolution as a `Contraction`."""

import math
from dataclasses import dataclass, replace
from functools import lru_cache

from .contraction import Access, Addend, Axis, Contraction, Dim, Feed, Outlet, Space
from .conv import BACKWARD_WEIGHT, Conv, Operand, Role, Window
from .places import Place
from .program import Program
from .size import Size, ceil_div, divides, lookup, typical


@dataclass(frozen=True)
class Prologue:
    """What runs on each element of the image. Its tensors' layouts are an image's."""

    extras: tuple[Operand, ...]
    program: Program


# A tensor, and what gives its axes their lengths.
type Input = tuple[Conv, Operand, Role]


@dataclass(frozen=True)
class Problem:
    """A convolution with its tensors and its epilogue.

    A pooling has no filter, and a `combiner`. With neither, each sum is one element of the image.
    """

    conv: Conv
    image: Operand
    filter: Operand | None
    result: Operand
    extras: tuple[Operand, ...]
    epilogue: Program
    combiner: str = ""
    # What convgemm-fuse-layers adds.
    prologue: Prologue | None = None
    addend: "Problem | None" = None  # A pointwise layer, whose sums join these.
    tail: "Problem | None" = None  # A pointwise layer, whose image is this result.
    head: "Problem | None" = None  # A pointwise layer, whose result is this image.
    # What convgemm-fuse-readers adds: layers without a filter, whose image is this result.
    outlets: "tuple[Problem, ...]" = ()
    stores_result: bool = True

    @property
    def last(self) -> "Problem":
        """The last of its convolutions."""
        return self.tail or self

    @property
    def layers(self) -> "list[Problem]":
        """Itself, and those that are fused with it."""
        return [self, *filter(None, (self.head, self.addend, self.tail))]

    @property
    def summed(self) -> list[Input]:
        """The tensors that make the sums, in the order of a kernel's bindings."""
        images = (self.image, *(self.prologue.extras if self.prologue else ()))
        own: list[Input] = [(self.conv, x, "image") for x in images]
        own = self.head.inputs if self.head else own
        own += [(self.conv, self.filter, "filter")] if self.filter else []
        return own + (self.addend.summed if self.addend else [])

    @property
    def inputs(self) -> list[Input]:
        """Those, and then the ones that finish them."""
        layers = (self, *self.outlets)
        extras: list[Input] = [(x.conv, y, "result") for x in layers for y in x.extras]
        return self.summed + extras + (self.tail.inputs[1:] if self.tail else [])

    @property
    def stored(self) -> "list[Problem]":
        """The layers whose results are stored."""
        return [self.last] * self.last.stores_result + [*self.last.outlets]

    @property
    def factors(self) -> tuple[Operand, ...]:
        return (self.image, self.filter) if self.filter else (self.image,)

    @property
    def resamples(self) -> bool:
        return any(x.places for x in (self.image, *self.extras))

    @property
    def is_copy(self) -> bool:
        """Whether it stores its image's elements as they are, and with the same axes."""
        casts = all(x.op in ("arith.truncf", "arith.trunci") for x in self.epilogue.steps)
        same = replace(self.image, places=()) == self.result
        return casts and same and not (self.filter or self.combiner or self.extras)


@dataclass(frozen=True)
class Gemm:
    """The letters of the convolution's dimensions in each GEMM space, outermost first.

    A window's number means its outputs in `m` and `n`, and its taps in `k`.
    """

    m: str
    n: str
    k: str


def choose_gemm(problem: Problem, transposes_on_load: bool) -> Gemm:
    """Orders each space as memory does, and makes N the one along which the result is stored."""
    conv = problem.conv
    windows = "".join(str(i) for i in range(len(conv.windows)))
    order = conv.letters(problem.image.layout, "image")

    def ordered(letters: str) -> str:
        return "".join(sorted(letters, key=order.find))

    pixels, reduction = ordered("n" + windows), ordered(windows + "c")
    if conv.direction == BACKWARD_WEIGHT and not transposes_on_load:
        # A lane's K vector then runs over the batch: its elements share a pixel and a mask.
        reduction = reduction.replace("c", "") + "c"
    if problem.filter and conv.letters(problem.result.layout, "result").endswith(tuple(pixels)):
        return Gemm("k", pixels, reduction)
    return Gemm(pixels, "k", reduction)


@lru_cache(maxsize=1024)
def contract(problem: Problem, gemm: Gemm) -> Contraction:
    result = _unsimplified(problem, gemm)
    if problem.addend:
        result = replace(result, addend=_addend(_unsimplified(problem.addend, gemm)))
    layers = problem.head, problem.tail
    head, tail = (contract(x, choose_gemm(x, True)) if x else None for x in layers)
    return replace(result, head=head, tail=tail).simplified()


def _addend(pointwise: Contraction) -> Addend:
    """Its channels get a name of their own, and its taps are dropped."""
    assert pointwise.b
    channels = next(Dim("added c", dim.extent) for dim in pointwise.k if dim.name == "c")

    def renamed(axis: Axis) -> Axis:
        kept = (x for x in axis.terms if not x[0].startswith("tap"))
        return replace(axis, terms=tuple((channels.name if x == "c" else x, y) for x, y in kept))

    a, b = (replace(x, axes=tuple(map(renamed, x.axes))) for x in pointwise.factors)
    return Addend((channels,), a, b)


def _unsimplified(problem: Problem, gemm: Gemm) -> Contraction:
    conv, fed = problem.conv, problem.prologue
    windows = [_WindowView.of(window, str(i)) for i, window in enumerate(conv.windows)]
    for pooling in (x.conv for x in problem.outlets):
        windows = list(map(_WindowView.under, windows, pooling.windows))
    plain = {letter: Dim(letter, conv.extent(letter, "image")) for letter in "ngck"}

    # Phases that differ only in their filter's element are so many more filters.
    wide = {str(i): x.phases for i, x in enumerate(windows) if x.phases_share_inputs} | {
        "k": plain["k"]
    }
    order = "".join(problem.result.layout)
    filters = tuple(wide[x] for x in sorted(wide, key=order.find))

    def space(letters: str, window_dim: str) -> Space:
        if letters == "k":
            return filters
        return tuple(plain.get(x) or getattr(windows[int(x)], window_dim) for x in letters)

    def axis(letter: str, role: Role, pooling: Conv | None) -> Axis:
        if letter in plain:
            return Axis.along(plain[letter])
        own: Axis = getattr(windows[int(letter)], role)
        return _pooled(own, pooling.windows[int(letter)]) if pooling else own

    def outlet(reader: Problem) -> Outlet:
        tensors = (*reader.extras, reader.result)
        *extras, out = (access(x, "result", reader.conv) for x in tensors)
        pairs = zip(windows, reader.conv.windows, strict=True)
        overlaps = tuple((x.outputs.name, y.overlap) for x, y in pairs if y.overlap)
        return Outlet(tuple(extras), reader.epilogue, out, reader.combiner, overlaps)

    def access(operand: Operand, role: Role, pooling: Conv | None = None) -> Access:
        placed = {x.letter: _placed(axis(x.letter, "result", None), x) for x in operand.places}
        axes = (placed.get(x) or axis(x, role, pooling) for x in "".join(operand.layout))
        varying = tuple(x for x in axes if x.extent != 1 or x.checked)
        return Access(operand.dtype, varying, operand.part)

    a = access(problem.image, "image")
    b = access(problem.filter, "filter") if problem.filter else None
    if b and gemm.m == "k":
        a, b = b, a
    prologue, epilogue = problem.epilogue.around_pooling()
    return Contraction(
        batch=(*(x.phases for x in windows if not x.phases_share_inputs), plain["g"]),
        m=space(gemm.m, "outputs"),
        n=space(gemm.n, "outputs"),
        k=space(gemm.k, "taps"),
        a=a,
        b=b,
        out=access(problem.result, "result"),
        extras=tuple(access(extra, "result") for extra in problem.extras),
        epilogue=epilogue,
        prologue=prologue,
        combiner=problem.combiner,
        feed=Feed(tuple(access(x, "image") for x in fed.extras), fed.program) if fed else None,
        outlets=tuple(map(outlet, problem.outlets)),
        stores_out=problem.stores_result,
    )


def _placed(outputs: Axis, place: Place) -> Axis:
    terms = tuple((name, place.step) for name, _ in outputs.terms)
    return Axis(
        place.size, terms, place.offset, divisor=place.divisor, ends=(place.first, place.last)
    )


def _pooled(axis: Axis, window: Window) -> Axis:
    """Every pixel up to the next window's first leads to a window's element."""
    if not isinstance(window.taps, int) or window.taps == 1:
        return axis
    dropped = window.overlap > 0 or typical(window.outputs) * window.taps < typical(window.size)
    return Axis(window.outputs, axis.terms, checked=dropped, divisor=window.stride)


@dataclass(frozen=True)
class _WindowView:
    """One window as three dimensions, and the coordinates that they give in each tensor."""

    phases: Dim
    outputs: Dim
    taps: Dim
    image: Axis
    filter: Axis
    result: Axis
    phases_share_inputs: bool = False

    @classmethod
    def of(cls, window: Window, name: str) -> "_WindowView":
        """Over a spaced image, outputs that meet real elements under the same taps form a phase.

        Each phase is a dense convolution with its own share of the taps, perhaps none, so
        nothing is multiplied by the zeros between the elements.
        """
        stride, dilation, spacing = window.stride, window.dilation, window.spacing
        patches = window.outputs == window.size * spacing and window.pad == spacing - 1
        if (
            patches
            and window.flipped
            and (stride, dilation, window.taps) == (1, 1, spacing) != (1, 1, 1)
        ):
            return cls._of_patches(window, name)
        period = spacing // math.gcd(stride, spacing)
        phases = min(period, window.outputs) if isinstance(window.outputs, int) else period
        tap_step = spacing // math.gcd(dilation, spacing)
        p, o, t = f"phase{name}", f"out{name}", f"tap{name}"
        first: Size = 0
        count, start = window.taps, window.pad * -1
        if spacing > 1:
            tables = zip(*(_phase(window, r, tap_step) for r in range(phases)), strict=True)
            first, count, start = (lookup(table, p) for table in tables)
        if count == 0:  # No output meets an element. One tap that reads past the image says so.
            count, start = 1, window.size
        if window.flipped:
            filter_axis = Axis(window.taps, ((t, -tap_step),), window.taps + -1 + first * -1)
        else:
            filter_axis = Axis(window.taps, ((t, tap_step),), first)
        outputs = Dim(o, ceil_div(window.outputs, period))
        image_terms = ((o, period * stride // spacing), (t, tap_step * dilation // spacing))
        result_terms = ((o, period), (p, 1)) if period > 1 else ((o, 1),)
        # A phase alone must not pass for a plain axis: it cannot be merged or vectorised.
        overhangs = not divides(period, window.outputs) or (period > 1 and outputs.extent == 1)
        return cls(
            Dim(p, phases),
            outputs,
            Dim(t, count),
            Axis(window.size, image_terms, start, not window.stays_inside, window.repeats),
            filter_axis,
            Axis(window.outputs, result_terms, checked=overhangs),
        )

    def under(self, pooling: Window) -> "_WindowView":
        """Where a pooling's windows overlap, the outputs are all that they cover, padding too."""
        if not pooling.overlap:
            return self

        def moved(axis: Axis) -> Axis:
            back = pooling.pad * -dict(axis.terms)[self.outputs.name]
            return replace(axis, offset=axis.offset + back, checked=True)

        outputs = replace(self.outputs, extent=pooling.outputs * pooling.stride + pooling.overlap)
        return replace(self, outputs=outputs, image=moved(self.image), result=moved(self.result))

    @classmethod
    def _of_patches(cls, window: Window, name: str) -> "_WindowView":
        """Each element of the image gives a patch of outputs that no other one touches."""
        phases, outputs = Dim(f"phase{name}", window.spacing), Dim(f"out{name}", window.size)
        result = Axis(window.outputs, ((outputs.name, window.spacing), (phases.name, 1)))
        taps = Dim(f"tap{name}", 1)
        return cls(phases, outputs, taps, Axis.along(outputs), Axis.along(phases), result, True)


def _phase(window: Window, residue: int, tap_step: int) -> tuple[int, int, int]:
    """A phase's first tap, its number of taps, and the element that its first output reads."""
    assert isinstance(window.taps, int)
    assert isinstance(window.pad, int)
    for tap in range(min(tap_step, window.taps)):
        position = residue * window.stride + tap * window.dilation - window.pad
        if position % window.spacing == 0:
            return tap, ceil_div(window.taps - tap, tap_step), position // window.spacing
    return 0, 0, 0
