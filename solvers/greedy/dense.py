"""The greedy solvers' fast path, for real dense problems.

kernel.py works from inner products. What is too ill-conditioned for that, it leaves to `_pursue`,
which carries on by Gram–Schmidt on the columns themselves.
"""

from typing import NamedTuple

import numpy as np

from sparsesweep.common.arrays import Floats, Ints, padded
from sparsesweep.solvers.api import Indices
from sparsesweep.solvers.greedy.dictionary import (
    GROUP,
    Dictionary,
    copy_atom,
    correlate_group,
    rotated,
)
from sparsesweep.solvers.greedy.kernel import (
    EXCLUDED,
    RUNNING,
    Problems,
    Selection,
    Triangle,
    amplification,
    begin,
    ending,
    solve_by_gram,
    write_levels,
)
from sparsesweep.solvers.linalg.jit import inlined, part, step
from sparsesweep.solvers.linalg.vectors import STALE, axpy, clear, copy, dot, scale, zero_rows
from sparsesweep.solvers.problem import Batch, Recovery
from sparsesweep.solvers.results import CONVERGED, Estimates, Path

#: A pick is independent of the earlier ones if it stands this far above its rounding error.
MARGIN = 16.0
_NO_STOP, _NO_COLUMNS, _ONE_TARGET = np.empty(0), np.empty(0, np.int64), np.ones(1)


def select(
    atoms: Dictionary, include: Indices, exclude: Indices, *, weight: Floats | None
) -> Selection:
    """OMP's selection with this `weight` on each column's correlation, or with None OLS's."""
    allowed = atoms.diag
    if exclude:
        allowed = allowed.copy()
        allowed[list(exclude)] = 0.0
    first = _NO_COLUMNS
    if include:
        first = np.array([j for j in dict.fromkeys(include) if allowed[j]], np.int64)
    return Selection(weight is None, allowed if weight is None else weight, allowed, first)


def stop_loss(batch: Batch, residual_norm: float) -> Floats:
    """The loss at which each problem stops, in the batch's units."""
    if not residual_norm:
        return _NO_STOP
    with np.errstate(over="ignore"):
        return (residual_norm / (np.ones(len(batch)) if batch.unit is None else batch.unit)) ** 2


def greedy_path(
    batch: Batch,
    levels: Ints,
    atoms: Dictionary,
    selection: Selection,
    stop_loss: Floats,
    until: Recovery,
    *,
    importance: Floats = _ONE_TARGET,
    y_error: Floats | float = 0.0,
) -> tuple[Path, Floats]:
    """The path, and each pick's drop in the loss (problems, steps).

    Each run of ``len(importance)`` rows of the batch is one problem. `y_error` is the rounding
    error that its y came with, if that is more than its size shows.
    """
    targets = len(importance)
    m, steps = len(batch) // targets, min(int(levels[-1]), atoms.rank)
    energy = batch.energy if targets == 1 else batch.energy.reshape(m, targets).sum(axis=1)
    problems = Problems(
        batch.corr,
        batch.energy,
        importance,
        noise=atoms.rounding * np.sqrt(energy) + y_error,
        stop_loss=stop_loss,
        wanted=until.wanted,
        levels=levels,
        out=Estimates.blank(len(batch), len(levels), steps, nested=True),
        gains=np.zeros((m, steps)),
        given_up=np.empty(m, np.int64),
    )
    problems.given_up.fill(-1)
    factor = Triangle.blank(steps, targets)
    if solve_by_gram(atoms, selection, problems, factor):
        small, y = rotated(atoms, batch.y[np.repeat(problems.given_up >= 0, targets)])
        basis = Basis.blank(y.shape[1], len(atoms.scale), steps, targets)
        _finish_all(small, selection, problems, np.ascontiguousarray(y), factor, basis)
    return Path(problems.out, atoms.scale, nested=True), problems.gains


class Basis(NamedTuple):
    """An orthonormal basis Q of the picks, and how y and the other columns stand to it."""

    Q: Floats  #: (steps, n)
    vectors: Floats  #: the column being orthogonalised, then each target's residual; in fours
    products: Floats  #: each of those vectors' inner products with the columns
    orthogonal: Floats  #: (d,) the squared norm of each column's part orthogonal to Q
    measured: Floats  #: (d,) the same, when it was last measured and not just updated
    error: Floats  #: (d,) of each column's correlation, in units of the problem's `noise`
    high: Floats  #: (d,) the most that its score may be
    outside: Floats  #: (targets,) the loss that a rotated problem leaves out of y
    scratch: Floats  #: (steps,)

    @classmethod
    def blank(cls, n: int, d: int, steps: int, targets: int) -> Basis:
        count = (targets // GROUP + 1) * GROUP
        orthogonal, measured, error, high = np.empty((4, d))
        Q, vectors, products = zero_rows(steps, n), zero_rows(count, n), np.empty((count, d))
        outside, scratch = np.empty(targets), np.zeros(padded(steps))
        return cls(Q, vectors, products, orthogonal, measured, error, high, outside, scratch)


@step
def _finish_all(
    atoms: Dictionary,
    selection: Selection,
    problems: Problems,
    y: Floats,
    factor: Triangle,
    basis: Basis,
) -> None:
    """Solve the problems that the fast path gave up, whose targets are the rows of y."""
    targets, row = len(problems.importance), 0
    for t in range(len(problems.given_up)):
        if problems.given_up[t] >= 0:
            _restart(basis, selection, problems, t, y[row : row + targets])
            k, outcome = _pursue(atoms, selection, problems, t, factor, basis)
            write_levels(problems, t, factor, k, outcome)
            row += targets


@inlined
def _pursue(
    atoms: Dictionary,
    selection: Selection,
    problems: Problems,
    t: int,
    factor: Triangle,
    basis: Basis,
) -> tuple[int, int]:
    """Pick columns for problem t. Return their number, and the outcome of any later level."""
    picks, steps = problems.out.column[t * len(factor.z), 0], problems.gains.shape[1]
    missing, sound = begin(problems, t, factor), problems.given_up[t]
    k, noise, entry_error = int(np.intp(0)), problems.noise[t], 0.0
    while k < steps and missing != 0:
        # The fast path's picks are kept, so that no level depends on which others were asked for.
        j = picks[k] if k < sound else _next_included(selection, basis)
        if j < 0:
            j = _best_column(selection, basis, noise, atoms.rounding)
            outcome = ending(problems, t, factor, k, 0.0, j >= 0)
            if outcome != RUNNING:
                return k, outcome
        basis.error[j] = EXCLUDED

        inverse = 1 / np.sqrt(max(_orthogonalise(atoms, basis, j, k, factor.above[k]), 1e-100))
        growth, worst = amplification(factor, k, inverse), max(entry_error, atoms.entry_error[j])
        if k >= sound and growth * (MARGIN * atoms.rounding + worst * np.sqrt(atoms.rank)) >= 1:
            continue  # its orthogonal part may be nothing but rounding

        picks[k], factor.inverse[k], entry_error = j, inverse, worst
        gain = _update_residuals(basis, factor, k)
        if k >= sound:
            problems.gains[t, k] = gain
        noise += np.sqrt(gain) * growth * (atoms.rounding + atoms.entry_error[j])
        if missing > 0 and problems.wanted[t, j]:
            missing -= 1
        k += 1
        if k < steps and missing != 0:
            _update_columns(atoms, selection, basis, k, noise)
    return k, CONVERGED if missing == 0 else ending(problems, t, factor, k, 0.0, False)


@inlined
def _restart(basis: Basis, selection: Selection, problems: Problems, t: int, y: Floats) -> None:
    for j in range(len(basis.error)):
        basis.orthogonal[j] = basis.measured[j] = 1.0
        basis.error[j] = 1.0 if selection.allowed[j] else EXCLUDED
    for target in range(len(y)):
        row = t * len(y) + target
        copy(y[target], basis.vectors[1 + target])
        copy(problems.corr[row], basis.products[1 + target])
        outside = problems.energy[row] - dot(y[target], y[target])
        basis.outside[target] = outside if outside > 1e-13 * problems.energy[row] else 0.0


@inlined
def _next_included(selection: Selection, basis: Basis) -> int:
    for j in selection.include:
        if basis.error[j] < EXCLUDED:
            return int(j)
    return -1


@inlined
def _best_column(selection: Selection, basis: Basis, noise: float, rounding: float) -> int:
    """The column of the highest score, or -1 if no correlation stands out from rounding.

    Each score is an interval. Those that reach the highest lower end tie; the lowest index wins.
    """
    corr, best = basis.high, 0.0
    for j in range(len(corr)):
        corr[j] = 0.0
    for target in range(len(basis.outside)):
        for j in range(len(corr)):
            corr[j] += basis.products[1 + target, j] ** 2
    for j in range(len(corr)):
        size, error, weight = np.sqrt(corr[j]), noise * basis.error[j], selection.weight[j]
        useful = size > error
        if selection.ols:
            weight = 1 / np.sqrt(max(basis.orthogonal[j], 1e-60))
            if useful:  # the weight errs too, since it comes of subtraction
                error += size * rounding * basis.measured[j] * weight**2
        basis.high[j] = (size + error) * weight if useful else 0.0
        best = max(best, (size - error) * weight)
    for j in range(len(corr)):
        if basis.high[j] >= best > 0:
            return j
    return -1


@part
def _orthogonalise(atoms: Dictionary, basis: Basis, j: int, k: int, weights: Floats) -> float:
    """The squared norm of column j's part orthogonal to k picks; `weights` get −Qᵀaⱼ."""
    column = basis.vectors[0]
    copy_atom(atoms, j, column)
    clear(weights[:k])
    for _ in range(2):  # one round leaves an error in proportion to what it removed
        _project_out(basis.Q[:k], column, weights)
    return dot(column, column)


@inlined
def _project_out(Q: Floats, vector: Floats, weights: Floats) -> None:
    for i in range(len(Q)):
        weight = -dot(Q[i], vector)
        axpy(weight, Q[i], vector, vector)
        weights[i] += weight


@inlined
def _update_residuals(basis: Basis, factor: Triangle, k: int) -> float:
    """Make the column last orthogonalised qₖ, and return the drop in the residuals' squares."""
    q, gain = basis.vectors[0], 0.0
    scale(factor.inverse[k], q, q)
    copy(q, basis.Q[k])
    for target in range(len(basis.outside)):
        residual = basis.vectors[1 + target]
        factor.z[target, k] = z = dot(q, residual)
        axpy(-z, q, residual, residual)
        _project_out(basis.Q[: k + 1], residual, basis.scratch)
        factor.loss[target, k + 1] = dot(residual, residual) + basis.outside[target]
        gain += z * z
    return gain


@inlined
def _update_columns(
    atoms: Dictionary, selection: Selection, basis: Basis, k: int, noise: float
) -> None:
    """Correlate the columns with the newest q and the residuals, and bound the errors anew."""
    for i in range(0, len(basis.vectors), GROUP):
        correlate_group(atoms, basis.vectors[i : i + GROUP], basis.products[i : i + GROUP])
    squares = 0.0
    for target in range(len(basis.outside)):
        squares += dot(basis.vectors[1 + target], basis.vectors[1 + target])
    of_product = atoms.rounding * np.sqrt(squares) / noise if noise > 0 else 1.0
    for j in range(len(basis.error)):
        if basis.error[j] == EXCLUDED:
            continue
        basis.orthogonal[j] -= basis.products[0, j] ** 2
        if selection.ols and basis.orthogonal[j] < STALE * basis.measured[j]:
            basis.measured[j] = _orthogonalise(atoms, basis, j, k, basis.scratch)
            basis.orthogonal[j] = basis.measured[j]
        # An error in the residual reaches a column only by its orthogonal part.
        reach = np.sqrt(max(basis.orthogonal[j], atoms.rounding * basis.measured[j]))
        basis.error[j] = EXCLUDED if reach < atoms.rounding else of_product + reach
