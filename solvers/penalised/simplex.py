"""The primal and the dual half of a parametric simplex step for the Dantzig selector.

The dual variables μ live on the tight constraints, with their signs. They are feasible while
|Gμ| ≤ weight, and that holds with equality on the free columns.
"""

from typing import NamedTuple

import numpy as np

from sparsesweep.common.arrays import EPS, Floats, Ints
from sparsesweep.solvers.linalg.jit import part
from sparsesweep.solvers.linalg.lanes import (
    WIDTH,
    absolute,
    largest,
    load,
    maximum,
    padded,
    splat,
    store,
)
from sparsesweep.solvers.penalised.basis import Basis, blank_basis, solve
from sparsesweep.solvers.penalised.rows import add_multiple, assign, subtract_rows
from sparsesweep.solvers.penalised.segment import Segment, blank_segment, reset
from sparsesweep.solvers.penalised.trail import TIE, Point, blank_point

#: The rounding error of a short sum, as a share of its terms' absolute sum.
ROUNDING = 8 * EPS
#: The dual may pass its bounds by this share to avoid a tiny pivot, and ‖x‖₁ its minimum likewise.
OPTIMAL = 1e-7


class Simplex(NamedTuple):
    """Room for one path at a time."""

    basis: Basis
    segment: Segment  #: the d correlations, then a coefficient for each slot
    place: Ints  #: where each slot's coefficient is in `segment`
    now: Floats  #: the segment's values at the current λ
    dual: Floats  #: Gμ, then μ for each slot
    move: Floats  #: the direction in which `dual` moves
    point: Point


def blank_simplex(room: int, n: int, d: int) -> Simplex:
    """Room for a basis of at most `room` columns out of d."""
    segment, place = blank_segment(padded(d) + room), padded(d) + np.arange(room)
    now, dual, move = np.zeros((3, len(segment.base)))
    return Simplex(blank_basis(room, d), segment, place, now, dual, move, blank_point(room))


@part
def fill_segment(
    simplex: Simplex, k: int, corr: Floats, weight: Floats, lam: float
) -> tuple[float, float]:
    """Set the segment from `now`, at `lam`, to this basis's solution at λ = 0.

    Joining the two keeps the path continuous even where the basis is nearly singular. Returns that
    solution's ℓ₁ norm, and the largest residual that the inverse left before refinement.
    """
    basis, segment, first = simplex.basis, simplex.segment, len(weight)
    reset(segment, corr, weight)
    residual = size = 0.0
    for _ in range(2):
        solve(basis, k, segment.base)
        subtract_rows(segment.base[:first], basis.free.rows, basis.solved, k)
        residual = size = 0.0
        for i in range(k):
            segment.base[first + i] -= basis.solved[i]
            residual = max(residual, abs(basis.given[i]))
            size += abs(segment.base[first + i])
    for i in range(k):
        # With neither bound nor sign, a tight constraint is not watched.
        segment.bound[basis.tight.column[i]], segment.sign[first + i] = 0.0, basis.free.sign[i]
    for at in range(0, len(segment.base), WIDTH):
        store(segment.slope, at, (load(simplex.now, at) - load(segment.base, at)) * splat(1 / lam))
    return size, residual


@part
def advance(simplex: Simplex, k: int, corr: Floats, weight: Floats, lam: float) -> float:
    """Move `now` along the segment to λ. Returns by how much it then breaks a constraint."""
    basis, segment, now, first = simplex.basis, simplex.segment, simplex.now, len(weight)
    for i in range(k):
        now[first + i] = segment.base[first + i] + lam * segment.slope[first + i]
        basis.solved[i] = -now[first + i]
    assign(now, corr)
    subtract_rows(now[:first], basis.free.rows, basis.solved, k)
    excess = splat(0.0)
    for at in range(0, first, WIDTH):
        excess = maximum(excess, absolute(load(now, at)) - splat(lam) * load(weight, at))
    return float(largest(excess))


@part
def row_size(basis: Basis, k: int, slot: int) -> float:
    """The ℓ₁ norm of a row of the inverse, by which it multiplies rounding errors."""
    size = 0.0
    for i in range(k):
        size += abs(basis.inverse[slot, i])
    return size


@part
def move_dual(simplex: Simplex, k: int, slot: int, sign: float, weight: Floats) -> int:
    """Move the dual along `sign` times a row of the inverse, until something blocks it.

    Returns the blocker's place in `dual`, or -1 if rounding has left none.
    """
    basis, dual, move, first = simplex.basis, simplex.dual, simplex.move, len(weight)
    move[:] = 0.0
    for i in range(k):
        move[first + i] = sign * basis.inverse[slot, i]
        basis.given[i] = -move[first + i]
    subtract_rows(move[:first], basis.tight.rows, basis.given, k)
    # The other free columns should not move, so what they do measures the inverse's error.
    error = ROUNDING * row_size(basis, k, slot)
    for i in range(k):
        if i != slot:
            error = max(error, abs(move[basis.free.column[i]]))
            move[basis.free.column[i]] = 0.0
    j, length = _ratio_test(simplex, k, weight, 8 * error)
    add_multiple(dual, length, move)
    return j


@part
def _ratio_test(simplex: Simplex, k: int, weight: Floats, noise: float) -> tuple[int, float]:
    """Harris's test: of the blockers that tie for first, the one with the largest pivot."""
    move, limit = simplex.move, np.inf
    for j in range(len(weight) + k):
        room, margin = _room(simplex, j, weight)
        if abs(move[j]) > noise and room + margin < limit * abs(move[j]):
            limit = (room + margin) / abs(move[j])
    best, pivot, length = -1, noise, 0.0
    for j in range(len(weight) + k):
        room = _room(simplex, j, weight)[0]
        if room < limit * abs(move[j]) and abs(move[j]) > pivot:
            best, pivot, length = j, abs(move[j]) * (1 + TIE), room / abs(move[j])
    return best, length


@part
def _room(simplex: Simplex, j: int, weight: Floats) -> tuple[float, float]:
    """How far ``dual[j]`` can go the way it moves, and the margin within which that is a tie."""
    value, move = simplex.dual[j], simplex.move[j]
    if j < len(weight):
        return max(weight[j] - (value if move > 0 else -value), 0.0), OPTIMAL * weight[j]
    sign = simplex.basis.tight.sign[j - len(weight)]
    room = max(sign * value, 0.0) if sign * move < 0 else np.inf
    return room, TIE * abs(value) + 1e-300
