"""One straight piece of a homotopy path, and the breakpoint that ends it.

On a piece, every watched value is ``base[j] + λ·slope[j]``. Where ``sign[j]`` is 0 it is a
correlation with the residual, and must stay within ±λ·``bound[j]``. Elsewhere it is minus a
coefficient, which must keep that sign, and ``bound[j]`` is 0.
"""

from typing import NamedTuple

from sparsesweep.common.arrays import EPS, Floats, Ints
from sparsesweep.solvers.linalg.jit import part
from sparsesweep.solvers.linalg.lanes import (
    WIDTH,
    absolute,
    largest,
    load,
    maximum,
    splat,
    store,
    where_at_least,
)
from sparsesweep.solvers.penalised.rows import assign, zero_lines
from sparsesweep.solvers.penalised.trail import TIE, Point


class Segment(NamedTuple):
    """Arrays of whole lanes, with zeros in the padding."""

    base: Floats
    slope: Floats
    sign: Floats
    bound: Floats
    breaks: Floats  #: the λ at which each value reaches its limit; 0 if it never does


def blank_segment(size: int) -> Segment:
    """A segment that watches this many values."""
    return Segment(*zero_lines(5, size))


@part
def reset(segment: Segment, corr: Floats, weight: Floats) -> None:
    """Make this the segment of x = 0."""
    for j in range(0, len(segment.base), WIDTH):
        for values in (segment.base, segment.slope, segment.sign, segment.bound):
            store(values, j, splat(0.0))
    assign(segment.base, corr)
    assign(segment.bound, weight)


@part
def next_break(segment: Segment, lam: float, noise: float, zero: float) -> tuple[int, float]:
    """The value that reaches its limit first as λ falls from `lam`, and where; (-1, 0) if none.

    Only a value that would be past its limit at λ = 0 can: a correlation by more than `noise`, or a
    coefficient by more than `zero`. A break that ties with `lam` is returned as `lam`. The lowest
    index wins a tie, which is Murty's rule: it settles any number of tied columns without cycling.
    """
    nothing, top = splat(0.0), splat(0.0)
    for j in range(0, len(segment.base), WIDTH):
        base, slope, bound = load(segment.base, j), load(segment.slope, j), load(segment.bound, j)
        size = absolute(base)
        closing = bound + where_at_least(base, nothing, nothing - slope, slope)
        at = size / maximum(closing, size * splat(1 / lam))
        crosses = where_at_least(load(segment.sign, j) * base, splat(zero), at, nothing)
        at = where_at_least(
            nothing, bound, crosses, where_at_least(size, splat(noise), at, nothing)
        )
        store(segment.breaks, j, at)
        top = maximum(at, top)
    first = largest(top)
    if not first > 0:
        return -1, 0.0
    j, tied = 0, first * (1 - TIE)
    while largest(load(segment.breaks, j)) < tied:
        j += WIDTH
    while not segment.breaks[j] >= tied:
        j += 1
    return j, first if first < lam * (1 - TIE) else lam


@part
def support_between(segment: Segment, place: Ints, high: float, low: float, zero: float) -> int:
    """How many of the coefficients at `place` are not zero between two values of λ."""
    size, middle = 0, (high + low) / 2
    for j in place:
        size += abs(segment.base[j] + middle * segment.slope[j]) > zero
    return size


@part
def point_at(
    segment: Segment, place: Ints, column: Ints, lam: float, zero: float, point: Point
) -> int:
    """Set `point` to the coefficients at `place` that are not zero at λ, and return their count.

    It counts none that `support_between` leaves out of a piece that ends here.
    """
    size = 0
    for i in range(len(place)):
        base = segment.base[place[i]]
        coef = -(base + lam * segment.slope[place[i]])
        point.column[size], point.coef[size] = column[i], coef
        size += abs(coef) > 2 * zero + 16 * EPS * abs(base)
    return size
