"""The careful step: Gram–Schmidt on the columns themselves, which does not square conditioning."""

from typing import NamedTuple

import numpy as np

from sparsesweep.common.arrays import Floats
from sparsesweep.solvers.greedy.candidates import BARRED, CORR, DOUBT, LEFT, Candidates, column_at
from sparsesweep.solvers.greedy.design import Design
from sparsesweep.solvers.greedy.products import GROUP, copy_column, correlate_group
from sparsesweep.solvers.greedy.triangle import Triangle
from sparsesweep.solvers.linalg.jit import inlined, part
from sparsesweep.solvers.linalg.lanes import WIDTH, fma, load, padded, splat, store, total

#: A squared norm that subtraction has brought down by this factor is measured afresh.
STALE = 1e-8


class Basis(NamedTuple):
    """Vectors are padded with zeros to whole lanes."""

    y: Floats  #: (rows, n) the targets of the unsure problems
    q: Floats  #: (steps, n)
    vectors: Floats  #: a column being orthogonalised, then each target's residual; in fours
    products: Floats  #: (4, d)
    measured: Floats  #: (d,) each column's squared orthogonal part when last measured
    outside: Floats  #: (targets,) the loss that a rotated problem leaves out of y
    spare: Floats  #: (steps,)


def blank_basis(y: Floats, d: int, steps: int, targets: int) -> Basis:
    """Room for `steps` picks on the right-hand sides `y`."""
    n = padded(y.shape[1])
    vectors = np.zeros(((targets // GROUP + 1) * GROUP, n))
    room = np.empty((GROUP, d)), np.empty(d), np.empty(targets), np.zeros(steps)
    return Basis(np.ascontiguousarray(y), np.empty((steps, n)), vectors, *room)


@part
def restart(basis: Basis, row: int, factor: Triangle) -> None:
    """Begin the problem whose first target is ``y[row]``."""
    for j in range(len(basis.measured)):
        basis.measured[j] = 1.0
    for target in range(len(basis.outside)):
        residual, energy = basis.vectors[1 + target], factor.loss[target, 0]
        for i in range(basis.y.shape[1]):
            residual[i] = basis.y[row + target, i]
        outside = energy - _dot(residual, residual)
        basis.outside[target] = outside if outside > 1e-13 * energy else 0.0


@part
def orthogonalise(design: Design, basis: Basis, j: int, k: int, weights: Floats) -> float:
    """The squared norm of column j's part orthogonal to k picks; `weights` get −Qᵀaⱼ."""
    column = basis.vectors[0]
    copy_column(design, j, column)
    for i in range(k):
        weights[i] = 0.0
    for _ in range(2):  # one round leaves an error in proportion to what it removed
        _project_out(basis.q, k, column, weights)
    return _dot(column, column)


@part
def extend(basis: Basis, factor: Triangle, k: int) -> float:
    """Make the column last orthogonalised qₖ, and return the drop in the residuals' squares."""
    column, gain = basis.vectors[0], 0.0
    for i in range(len(column)):
        column[i] = basis.q[k, i] = column[i] * factor.shrink[k]
    for target in range(len(basis.outside)):
        residual = basis.vectors[1 + target]
        factor.z[target, k] = _dot(column, residual)
        _add(-factor.z[target, k], column, residual)
        _project_out(basis.q, k + 1, residual, basis.spare)
        factor.loss[target, k + 1] = _dot(residual, residual) + basis.outside[target]
        gain += factor.z[target, k] ** 2
    return gain


@part
def correlate_afresh(design: Design, basis: Basis, columns: Candidates, live: int) -> None:
    """Update the live columns from one pass over A, with the newest q and the residuals."""
    table = columns.table
    for vector in range(1 + len(basis.outside)):
        if vector % GROUP == 0:
            correlate_group(design, basis.vectors[vector : vector + GROUP], basis.products)
        products = basis.products[vector % GROUP]
        for p in range(live):
            if vector == 0:
                table[LEFT, p] -= products[columns.order[p]] ** 2
            else:
                table[CORR + vector - 1, p] = products[columns.order[p]]


@part
def revise_doubts(
    design: Design, basis: Basis, columns: Candidates, k: int, live: int, floor: float, ols: bool
) -> None:
    """Narrow the doubts: an error in the residual reaches a column only by its orthogonal part."""
    table, squares = columns.table, 0.0
    for target in range(len(basis.outside)):
        squares += _dot(basis.vectors[1 + target], basis.vectors[1 + target])
    of_product = design.rounding * np.sqrt(squares) / floor if floor > 0 else 1.0
    for p in range(live):
        j = column_at(columns, p)
        if table[DOUBT, p] == BARRED:
            continue
        if ols and table[LEFT, p] < STALE * basis.measured[j]:
            left = orthogonalise(design, basis, j, k, basis.spare)
            table[LEFT, p] = basis.measured[j] = left
        left = max(table[LEFT, p], design.rounding * basis.measured[j])
        table[DOUBT, p] = BARRED if left < design.rounding**2 else of_product + np.sqrt(left)


@inlined
def _project_out(q: Floats, k: int, vector: Floats, weights: Floats) -> None:
    for i in range(k):
        weight = -_dot(q[i], vector)
        _add(weight, q[i], vector)
        weights[i] += weight


@inlined
def _dot(u: Floats, v: Floats) -> float:
    sums = splat(0.0)
    for i in range(0, len(u), WIDTH):
        sums = fma(load(u, i), load(v, i), sums)
    return float(total(sums))


@inlined
def _add(weight: float, u: Floats, v: Floats) -> None:
    for i in range(0, len(u), WIDTH):
        store(v, i, fma(splat(weight), load(u, i), load(v, i)))
