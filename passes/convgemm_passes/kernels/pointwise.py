"""What a pointwise layer does in another layer's kernel, be it before that or after it."""

from collections.abc import Callable

from ..model.contraction import Contraction
from ..model.pointwise import LOADS, VECTOR, PointwiseTiles
from ..model.size import ceil_div
from . import vectors
from .builder import Index, Value, less
from .kernel import Kernel
from .shared import SharedArray
from .tensor import Tensor
from .walk import Point, digits


def preload(
    tiles: PointwiseTiles,
    source: Tensor,
    target: SharedArray,
    first: Index,
    thread: Index,
    threads: int,
) -> None:
    """Copies the filters from `first` on to shared memory. Must be followed by a barrier."""
    kernel, problem, length = source.kernel, tiles.problem, source.length
    across = tiles.channels // length
    count = tiles.filters * across
    batch = min(ceil_div(count, threads), LOADS)
    with kernel.loop(0, ceil_div(count, batch * threads), 1) as i:
        places = [
            divmod((thread + (i * batch + j) * threads) % count, across) for j in range(batch)
        ]
        runs = [source.load([filter_at(problem, first + x, y * length)]) for x, y in places]
        for (line, chunk), run in zip(places, runs, strict=True):
            target.write(line * tiles.pitch + chunk * length, as_held(tiles, run))


def as_held(tiles: PointwiseTiles, run: Value) -> Value:
    dtype = tiles.problem.a.dtype
    return run if tiles.dtype == dtype else vectors.widen(run, dtype)


def filter_at(problem: Contraction, column: Index, channel: Index = 0) -> Point:
    (n,), (k,) = problem.n, problem.k
    assert isinstance(n.extent, int)
    return Point({n.name: column, k.name: channel}, less(column, n.extent))


def pixel_at(kernel: Kernel, problem: Contraction, number: Index) -> Point:
    place = digits(number, [kernel.size(dim.extent) for dim in problem.m])
    return Point({dim.name: x for dim, x in zip(problem.m, place, strict=True)})


def products(
    kernel: Kernel,
    channels: int,
    length: int,
    pixel: Callable[[Index], Value],
    filters: Callable[[int, Index], Value],
) -> Value:
    """One pixel by `length` filters. Each reader gives a vector of f32 from a channel on."""
    sums: list[Index] = [kernel.constant(0, vectors.vector_type("f32", length))]
    with kernel.loop(0, channels // VECTOR, 1, sums) as i:
        x = pixel(i * VECTOR)
        w = [vectors.elements(filters(j, i * VECTOR)) for j in range(length)]
        for k, element in enumerate(vectors.elements(x)):
            factors = vectors.broadcast(element, length), vectors.concatenate([y[k] for y in w])
            sums[0] = vectors.multiply_add(*factors, kernel.value(sums[0]))
    return kernel.value(sums[0])
