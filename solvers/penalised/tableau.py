"""The lasso's active set, as an orthonormal basis q₁..qₖ of its columns.

Row i of the tableau holds qᵢᵀaⱼ for each inactive column j, and for each active one its
coefficient in qᵢ. Gram–Schmidt updates both by one formula, so a single pass over the rows gives
the change in every correlation and every coefficient, with no triangular solve.
"""

from typing import NamedTuple

import numpy as np

from sparsesweep.common.arrays import Floats, Ints
from sparsesweep.solvers.linalg.columns import correlate, mix
from sparsesweep.solvers.linalg.jit import part
from sparsesweep.solvers.linalg.lanes import WIDTH, absolute, fma, load, splat, store, total
from sparsesweep.solvers.penalised.lookahead import (
    GUESSES,
    WORTH_ENTRIES,
    Lookahead,
    blank_lookahead,
    guess,
    subtract_from_guesses,
)
from sparsesweep.solvers.penalised.rows import (
    add_multiple,
    assign,
    copy_line,
    gram_row,
    row_stack,
    subtract_rows,
    zero_lines,
)
from sparsesweep.solvers.penalised.segment import Segment, blank_segment
from sparsesweep.solvers.penalised.trail import Point, Problems, blank_point


class Tableau(NamedTuple):
    """Room for one path at a time."""

    rows: Floats
    active: Ints
    weights: Floats  #: scratch, with an entry for each row
    line: Floats  #: the row of the direction that is entering or leaving
    spare: Floats  #: scratch, as long as `line`
    part: Floats  #: (n,) scratch
    segment: Segment
    point: Point
    ahead: Lookahead


def blank_tableau(room: int, n: int, d: int) -> Tableau:
    """A tableau for at most `room` active columns out of d."""
    segment = blank_segment(d)
    line, spare = zero_lines(2, d)
    active, weights = np.zeros(room, np.int64), np.zeros(room)
    point, ahead = blank_point(room), blank_lookahead(room, d)
    rows, part = row_stack(room, d), np.empty(n)
    return Tableau(rows, active, weights, line, spare, part, segment, point, ahead)


@part
def project(problems: Problems, tableau: Tableau, k: int, j: int) -> tuple[float, float]:
    """Set `line` to the row of column j's part orthogonal to the basis, from the Gram matrix.

    Returns that part's squared norm, and the squared norm of its coefficients.
    """
    ahead, line, active, slot = tableau.ahead, tableau.line, tableau.active, 0
    while slot < GUESSES and ahead.column[slot] != j:
        slot += 1
    done = ahead.done[0] if slot < GUESSES else 0
    if not done and k * len(line) > WORTH_ENTRIES and len(problems.columns.gram):
        guess(ahead, tableau.segment, j)
        for slot in range(GUESSES):
            gram_row(problems, ahead.column[slot], ahead.lines[slot])
            for i in range(k):
                ahead.lines[slot, active[i]] = 0.0
        subtract_from_guesses(ahead, tableau.rows, k, len(line))
        slot, done = 0, k
    if done:
        copy_line(line, ahead.lines[slot])
    else:
        gram_row(problems, j, line)
    for i in range(done, k):
        line[active[i]], tableau.weights[i - done] = 0.0, tableau.rows[i, j]
    subtract_rows(line, tableau.rows[done:], tableau.weights, k - done)
    squares = splat(0.0)
    for at in range(0, len(line), WIDTH):
        coef = load(line, at) * load(tableau.segment.sign, at)
        squares = fma(coef, coef, squares)
    return line[j], 1 + total(squares)


@part
def purify(problems: Problems, tableau: Tableau, k: int, line: Floats) -> float:
    """Recompute, from A itself, the row of the part of `problems.vector` orthogonal to the basis.

    On entry `line` holds rough coefficients of that part. This is a step of iterative refinement:
    it repairs what the Gram matrix loses on nearly dependent columns. Returns the part's norm.
    """
    active, weights, coef, part = tableau.active[:k], tableau.weights, tableau.spare, tableau.part
    for i in range(k):
        coef[i] = line[active[i]]
    mix(problems.columns, active, coef, part)
    squares = 0.0
    for i in range(len(part)):
        part[i] += problems.vector[i]
        squares += part[i] * part[i]
    correlate(problems.columns, part, line)
    for i in range(k):
        along = 0.0
        for j in active:
            along += tableau.rows[i, j] * line[j]
        weights[i] = along
        squares -= along * along
    for i in range(k):
        line[active[i]] = coef[i]
    subtract_rows(line, tableau.rows, weights, k)
    return float(np.sqrt(max(squares, 0.0)))


@part
def refresh(problems: Problems, tableau: Tableau, k: int, t: int, lam: float) -> float:
    """Refine the segment's end at λ = 0, and return the norm of the residual there.

    Its point at `lam` stays put, since the change can be large along a nearly null direction.
    """
    segment = tableau.segment
    assign(problems.vector, problems.y[t])
    copy_line(tableau.line, segment.base)
    norm = purify(problems, tableau, k, segment.base)
    add_multiple(tableau.line, -1.0, segment.base)
    add_multiple(segment.slope, 1 / lam, tableau.line)
    return norm


@part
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


@part
def leave(problems: Problems, tableau: Tableau, k: int, j: int, lam: float) -> None:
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
    line[:], tableau.ahead.done[0] = 0.0, 0
    subtract_rows(line, rows, weights, k)
    along = -segment.base[j] / line[j]
    add_multiple(segment.base, along, line)
    add_multiple(segment.slope, -along / lam, line)
    segment.base[j] = along / line[j]
    segment.slope[j] = segment.sign[j] * problems.weight[j] - segment.base[j] / lam
    segment.sign[j], segment.bound[j] = 0.0, problems.weight[j]
    gram_row(problems, j, tableau.spare)
    _reflect(tableau, k, j)


@part
def _reflect(tableau: Tableau, k: int, j: int) -> None:
    """Move the direction in `line` to the last row by a Householder reflection, and so drop it.

    Column j's entries become qᵢᵀaⱼ, from its Gram row in `spare`.
    """
    rows, line, weights, gram = tableau.rows, tableau.line, tableau.weights, tableau.spare
    add_multiple(line, -1.0 if weights[k - 1] > 0 else 1.0, rows[k - 1])
    for at in range(0, len(gram), WIDTH):
        store(gram, at, load(gram, at) * absolute(load(tableau.segment.sign, at)))
    for i in range(k - 1):
        factor, inner = splat(weights[i] / (1 + abs(weights[k - 1]))), splat(0.0)
        for at in range(0, len(line), WIDTH):
            row = fma(factor, load(line, at), load(rows, i * rows.shape[1] + at))
            store(rows, i * rows.shape[1] + at, row)
            inner = fma(row, load(gram, at), inner)
        rows[i, j] = total(inner)
