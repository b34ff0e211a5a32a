"""The lasso's active set, as an orthonormal basis q₁..qₖ of its columns.

Row i of the tableau holds qᵢᵀaⱼ for each inactive column j, and for each active one its
coefficient in qᵢ. Gram–Schmidt updates both by one formula, so a single pass over the rows gives
the change in every correlation and every coefficient, with no triangular solve.
"""

from typing import NamedTuple

import numpy as np

from sparsesweep.solvers.arrays import Floats, Ints
from sparsesweep.solvers.columns import correlate, mix
from sparsesweep.solvers.jit import kernel, step
from sparsesweep.solvers.lanes import WIDTH, fma, load, splat, store, total
from sparsesweep.solvers.matrix import Columns
from sparsesweep.solvers.penalised.rows import (
    add_multiple,
    gram_row,
    row_stack,
    subtract_rows,
)
from sparsesweep.solvers.penalised.segment import Segment, blank_segment
from sparsesweep.solvers.penalised.trail import Point, blank_point


class Tableau(NamedTuple):
    """Room for one path at a time."""

    rows: Floats
    active: Ints
    weights: Floats  #: scratch, with an entry for each row
    line: Floats  #: the row of the direction that is entering or leaving
    spare: Floats  #: scratch, as long as `line`
    segment: Segment
    point: Point


def blank_tableau(room: int, d: int) -> Tableau:
    """A tableau for at most `room` active columns out of d."""
    segment = blank_segment(d)
    line, spare = np.zeros((2, len(segment.base)))
    active, weights = np.zeros(room, np.int64), np.zeros(room)
    return Tableau(row_stack(room, d), active, weights, line, spare, segment, blank_point(room))


@step
def project(tableau: Tableau, k: int, j: int) -> tuple[float, float]:
    """Turn `line` from column j's Gram row into the row of its part orthogonal to the basis.

    Returns that part's squared norm, and the squared norm of its coefficients.
    """
    line = tableau.line
    for i in range(k):
        line[tableau.active[i]] = 0.0
        tableau.weights[i] = tableau.rows[i, j]
    subtract_rows(line, tableau.rows, tableau.weights, k)
    squares = 1.0
    for i in range(k):
        squares += line[tableau.active[i]] ** 2
    return line[j], squares


@kernel
def purify(columns: Columns, tableau: Tableau, k: int, line: Floats, start: Floats) -> float:
    """Recompute, from A itself, the row of the part of `start` that is orthogonal to the basis.

    On entry `line` holds rough coefficients of that part. This is a step of iterative refinement:
    it repairs what the Gram matrix loses on nearly dependent columns. Returns the part's norm.
    """
    active, weights, vector = tableau.active[:k], tableau.weights, np.empty(len(start))
    coef, squares = np.empty(k), 0.0
    for i in range(k):
        coef[i] = line[active[i]]
    mix(columns, active, coef, vector)
    for i in range(len(vector)):
        vector[i] += start[i]
        squares += vector[i] ** 2
    correlate(columns, vector, line)
    for i in range(k):
        along = 0.0
        for j in active:
            along += tableau.rows[i, j] * line[j]
        weights[i] = along
        squares -= along**2
    for i in range(k):
        line[active[i]] = coef[i]
    subtract_rows(line, tableau.rows, weights, k)
    return float(np.sqrt(max(squares, 0.0)))


@kernel
def project_carefully(columns: Columns, tableau: Tableau, k: int, j: int, n: int) -> float:
    """Refine what `project` left in `line`, and return the norm of the orthogonal part."""
    column, norm = np.empty(n), 0.0
    tableau.active[k], tableau.weights[k] = j, 1.0
    mix(columns, tableau.active[k : k + 1], tableau.weights[k : k + 1], column)
    for _ in range(2):
        norm = purify(columns, tableau, k, tableau.line, column)
    return norm


@step
def enter(tableau: Tableau, k: int, j: int, norm: float, lam: float) -> None:
    """Add column j, whose orthogonal part has this `norm` and is in `line`, to k active ones."""
    segment, line, stride = tableau.segment, tableau.line, tableau.rows.shape[1]
    along = segment.base[j] / norm  # qᵀy for the new q
    segment.sign[j], segment.bound[j] = 1.0 if along > 0 else -1.0, 0.0
    segment.base[j], segment.slope[j], line[j], tableau.active[k] = 0.0, 0.0, 1.0, j
    for i in range(k):
        tableau.rows[i, j] = 0.0
    # The path is continuous at λ, which fixes the slope's change from the base's.
    shrink, to_base, to_slope = splat(1 / norm), splat(-along), splat(along / lam)
    for at in range(0, len(line), WIDTH):
        row = load(line, at) * shrink
        store(tableau.rows, k * stride + at, row)
        store(segment.base, at, fma(to_base, row, load(segment.base, at)))
        store(segment.slope, at, fma(to_slope, row, load(segment.slope, at)))


@kernel
def leave(columns: Columns, tableau: Tableau, k: int, j: int, weight: float, lam: float) -> None:
    """Take column j out of k active ones."""
    segment, rows, line, weights = tableau.segment, tableau.rows, tableau.line, tableau.weights
    # The direction that goes is the one that only column j supplies.
    squares = 0.0
    for i in range(k):
        squares += rows[i, j] ** 2
    for i in range(k):
        weights[i] = -rows[i, j] / np.sqrt(squares)
        if tableau.active[i] == j:
            tableau.active[i] = tableau.active[k - 1]
    line[:] = 0.0
    subtract_rows(line, rows, weights, k)
    along = -segment.base[j] / line[j]
    add_multiple(segment.base, along, line)
    add_multiple(segment.slope, -along / lam, line)
    segment.base[j] = along / line[j]
    segment.slope[j] = segment.sign[j] * weight - segment.base[j] / lam
    segment.sign[j], segment.bound[j] = 0.0, weight
    gram_row(columns, j, tableau.spare)
    _reflect(tableau, k, j)


@step
def _reflect(tableau: Tableau, k: int, j: int) -> None:
    """Move the direction in `line` to the last row by a Householder reflection, and so drop it.

    Column j's entries become qᵢᵀaⱼ, from its Gram row in `spare`.
    """
    rows, line, weights, gram = tableau.rows, tableau.line, tableau.weights, tableau.spare
    add_multiple(line, -1.0 if weights[k - 1] > 0 else 1.0, rows[k - 1])
    for column in range(len(gram)):
        gram[column] *= abs(tableau.segment.sign[column])
    for i in range(k - 1):
        factor, inner = splat(weights[i] / (1 + abs(weights[k - 1]))), splat(0.0)
        for at in range(0, len(line), WIDTH):
            row = fma(factor, load(line, at), load(rows, i * rows.shape[1] + at))
            store(rows, i * rows.shape[1] + at, row)
            inner = fma(row, load(gram, at), inner)
        rows[i, j] = total(inner)
