"""The primal and the dual half of a parametric simplex step for the Dantzig selector.

The dual variables μ live on the tight constraints, with their signs. They are feasible while
|Gμ| ≤ weight, and that holds with equality on the free columns.
"""

from typing import NamedTuple

import numpy as np

from sparsesweep.solvers.arrays import EPS, Floats, Ints
from sparsesweep.solvers.lanes import padded
from sparsesweep.solvers.penalised.basis import Basis, blank_basis, solve
from sparsesweep.solvers.penalised.jit import part
from sparsesweep.solvers.penalised.rows import add_multiple, subtract_rows
from sparsesweep.solvers.penalised.segment import Segment, blank_segment, reset
from sparsesweep.solvers.penalised.trail import TIE, Point, blank_point

#: The rounding error of a short sum, as a share of its terms' absolute sum.
ROUNDING = 8 * EPS


class Simplex(NamedTuple):
    """Room for one path at a time."""

    basis: Basis
    segment: Segment  #: the d correlations, then a coefficient for each slot
    place: Ints  #: where each slot's coefficient is in `segment`
    dual: Floats  #: Gμ, then μ for each slot
    move: Floats  #: the direction in which `dual` moves
    point: Point


def blank_simplex(room: int, n: int, d: int) -> Simplex:
    """Room for a basis of at most `room` columns out of d."""
    segment, place = blank_segment(padded(d) + room), padded(d) + np.arange(room)
    dual, move = np.zeros((2, len(segment.base)))
    return Simplex(blank_basis(room, d), segment, place, dual, move, blank_point(room))


@part
def fill_segment(simplex: Simplex, k: int, corr: Floats, weight: Floats) -> float:
    """Set the segment on which this basis holds, and return ‖x‖₁ at its λ = 0.

    A tight constraint has neither bound nor sign there, so it is not watched.
    """
    basis, segment, first = simplex.basis, simplex.segment, len(weight)
    reset(segment, corr, weight)
    for i in range(k):
        j = basis.tight.index[i]
        segment.slope[j], segment.bound[j] = -basis.tight.sign[i] * weight[j], 0.0
        segment.sign[first + i] = basis.free.sign[i]
    # Both are driven to 0 on J. The second round is iterative refinement.
    for values in (segment.base, segment.slope, segment.base, segment.slope):
        solve(basis, k, values)
        subtract_rows(values[:first], basis.free.rows, basis.solved, k)
        for i in range(k):
            values[first + i] -= basis.solved[i]
    size = 0.0
    for i in range(k):
        size += abs(segment.base[first + i])
    return size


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
    for i in range(k):
        if i != slot:
            move[basis.free.index[i]] = 0.0
    j, length = _ratio_test(simplex, k, weight, 8 * ROUNDING * row_size(basis, k, slot))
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
        return max(weight[j] - (value if move > 0 else -value), 0.0), TIE * weight[j]
    sign = simplex.basis.tight.sign[j - len(weight)]
    room = max(sign * value, 0.0) if sign * move < 0 else np.inf
    return room, TIE * abs(value) + 1e-300
