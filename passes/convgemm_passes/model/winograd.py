"""Winograd's minimal filtering for 3x3 windows, as four contractions for the ordinary kernels.

A square of `side` by `side` outputs is `A' [sum over c of (G w G') * (B' x B)] A`. Each of the
three transforms is a small product by a constant matrix.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .contraction import Access, Axis, Contraction, Dim, Space
from .program import Program, Step
from .size import ceil_div, divides, leaves
from .types import is_float

TAPS = 3
# For each side, the points at which the polynomials are evaluated, besides infinity.
_POINTS = {2: (0, 1, -1), 4: (0, 1, -1, 2, -2)}


@dataclass(frozen=True)
class Transform:
    """A contraction whose second factor is `constant`."""

    problem: Contraction
    constant: Any


@dataclass(frozen=True)
class Steps:
    factors: tuple[Transform, Transform]  # of the contraction's `a` and `b`
    products: Contraction
    outputs: Transform


def sides(problem: Contraction) -> tuple[int, ...]:
    """The squares that suit a contraction. The larger one would lose too much of 16 bits."""
    if not is_float(problem.a.dtype) or len(_windows(problem)) != 2:
        return ()
    sizes = [axis.offset for x in problem.factors for axis in x.axes]
    if any(leaves(size) for size in sizes) or [dim.name for dim in problem.batch] not in (
        [],
        ["g"],
    ):
        return ()
    return tuple(_POINTS) if problem.a.dtype == "f32" else (2,)


def matrices(side: int) -> tuple[Any, Any, Any]:
    """B', G and A' along one axis, by Toom-Cook. B' is made of integers."""
    points = np.array(_POINTS[side], float)

    def evaluation(terms: int) -> Any:
        return np.vstack([np.vander(points, terms, increasing=True), np.eye(terms)[-1]])

    scales = np.vstack([*(np.prod([x - y for y in points if y != x]) for x in points), 1])
    interpolation = np.linalg.inv(evaluation(side + TAPS - 1)).T
    return np.round(interpolation * scales), evaluation(TAPS) / scales, evaluation(side).T


def steps(problem: Contraction, side: int) -> Steps:
    size, (to_image, to_filter, to_outputs) = side + TAPS - 1, matrices(side)
    windows, point = _windows(problem), Dim("point", size * size)
    squares = {o.name: Dim(o.name, ceil_div(o.extent, side)) for o, _ in windows}
    taps = tuple(t for _, t in windows)

    def squared(space: Space) -> Space:
        return tuple(squares.get(dim.name, dim) for dim in space if dim not in taps)

    batch, m, n, k = map(squared, (problem.batch, problem.m, problem.n, problem.k))

    def transformed(access: Access, rows: Space) -> Transform:
        """The result has the point outermost, and the sum's dimensions innermost."""
        kept = tuple(dim for dim in rows + batch + k if dim.extent != 1)
        summed, matrix = taps, to_filter
        if access.uses(tuple(squares.values())):
            summed, matrix = tuple(Dim(t.name, size) for t in taps), to_image
            access = _by_squares(access, squares, side, within=False, checked=True)
        result = _plain(access.dtype, point, *kept)
        constant = _plain(access.dtype, point, *summed)
        same = _conversion(problem.accumulator, access.dtype)
        whole = Contraction((), kept, (point,), summed, access, constant, result, (), same)
        return Transform(whole.simplified(), np.kron(matrix, matrix))

    factors = transformed(problem.a, m), transformed(problem.b or problem.a, n)
    sums, wide = _plain(problem.accumulator, point, *m, *batch, *n), problem.accumulator
    a, b = (_plain(problem.a.dtype, point, *rows, *batch, *k) for rows in (m, n))
    products = Contraction((point, *batch), m, n, k, a, b, sums, (), Program((wide,)))

    inside = tuple(Dim(f"{name} inside", side) for name in squares)
    overhangs = not all(divides(side, o.extent) for o, _ in windows)
    out, *extras = (
        _by_squares(x, squares, side, within=True, checked=overhangs)
        for x in (problem.out, *problem.extras)
    )
    constant = _plain(wide, *inside, point)
    last = Contraction(
        (), m + batch + n, inside, (point,), sums, constant, out, tuple(extras), problem.epilogue
    )
    outputs = Transform(last.simplified(), np.kron(to_outputs, to_outputs))
    return Steps(factors, products.simplified(), outputs)


def _windows(problem: Contraction) -> list[tuple[Dim, Dim]]:
    """The outputs and the taps of each window, if all have three taps and steps of one."""
    outputs, taps = ({dim.name: dim for dim in x} for x in (problem.m + problem.n, problem.k))
    found = []
    for axis in (axis for x in problem.factors for axis in x.axes if len(axis.terms) > 1):
        match axis.terms:
            case ((o, 1), (t, 1)) if o in outputs and t in taps and taps[t].extent == TAPS:
                found.append((outputs[o], taps[t]))
            case _:
                return []
    return found


def _by_squares(
    access: Access, squares: dict[str, Dim], side: int, within: bool, checked: bool
) -> Access:
    """Outputs are counted in squares and, if asked for, `within` each square too."""

    def rewritten(axis: Axis) -> Axis:
        names = [name for name, _ in axis.terms if name in squares]
        terms = [(name, step * side if name in names else step) for name, step in axis.terms]
        terms += [(f"{name} inside", 1) for name in names if within]
        return replace(axis, terms=tuple(terms), checked=axis.checked or (checked and bool(names)))

    return replace(access, axes=tuple(map(rewritten, access.axes)))


def _plain(dtype: str, *dims: Dim) -> Access:
    return Access(dtype, tuple(Axis.along(dim) for dim in dims if dim.extent != 1))


def _conversion(wide: str, dtype: str) -> Program:
    return (
        Program((wide,))
        if dtype == wide
        else Program((wide,), (Step("arith.truncf", (0,), dtype),), 1)
    )
