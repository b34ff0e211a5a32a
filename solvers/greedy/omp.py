"""Orthogonal matching pursuit."""

import numpy as np

from sparsesweep.solvers.arrays import Floats, Ints
from sparsesweep.solvers.batch import Batch
from sparsesweep.solvers.columns import correlate, mix, row_count
from sparsesweep.solvers.jit import kernel
from sparsesweep.solvers.matrix import Columns
from sparsesweep.solvers.outcome import Outcome
from sparsesweep.solvers.path import Estimates, Path
from sparsesweep.solvers.solver import solver


@solver(cost=lambda n, d, levels, options: 1e-6 + 4e-11 * d * float(levels[-1] + 10) ** 2)
def omp(batch: Batch, levels: Ints, *, normalize: bool = True) -> Path:
    """Pick the column most correlated with the residual, refit, and repeat."""
    batch = batch.scaled(normalize)
    path = Path.blank(batch, levels, int(levels[-1]), nested=True)
    columns = batch.matrix.columns(batch.problems * int(levels[-1]))
    _pursue(columns, batch.corr, batch.energy, levels, path.estimates)
    return path


@kernel
def _pursue(columns: Columns, corrs: Floats, energy: Floats, levels: Ints, out: Estimates) -> None:
    d, steps = corrs.shape[1], levels[-1]
    rows, inverse = np.zeros((steps, d)), np.zeros((steps, steps))
    column, one = np.empty(row_count(columns)), np.ones(1)
    for t in range(len(energy)):
        corr, left, x = corrs[t].copy(), columns.diag.copy(), np.zeros(steps)
        floor = 1e-14 * np.sqrt(energy[t] * columns.diag.max())
        loss, k, outcome = energy[t], 0, Outcome.CONVERGED.value
        for level in range(len(levels)):
            while k < levels[level]:
                best = -1.0
                for j in range(d):
                    if left[j] > 1e-13 * columns.diag[j]:
                        best = max(best, abs(corr[j]))
                if best <= floor:
                    outcome = Outcome.EXHAUSTED.value
                    break
                p = 0
                while left[p] <= 1e-13 * columns.diag[p] or abs(corr[p]) < best - floor:
                    p += 1
                out.column[t, 0, k] = p
                if len(columns.gram):
                    for j in range(d):
                        rows[k, j] = columns.gram[p, j]
                else:
                    mix(columns, out.column[t, 0, k : k + 1], one, column)
                    correlate(columns, column, rows[k])
                inverse[k, :] = 0.0
                inverse[k, k] = 1.0
                for i in range(k):
                    weight = rows[i, p]
                    for j in range(d):
                        rows[k, j] -= weight * rows[i, j]
                    for j in range(i + 1):
                        inverse[k, j] -= weight * inverse[i, j]
                shrink = 1 / np.sqrt(left[p])
                z = corr[p] * shrink
                for j in range(d):
                    rows[k, j] *= shrink
                    corr[j] -= z * rows[k, j]
                    left[j] -= rows[k, j] ** 2
                for j in range(k + 1):
                    inverse[k, j] *= shrink
                    x[j] += z * inverse[k, j]
                left[p], loss, k = 0.0, loss - z * z, k + 1
            for j in range(k):
                out.coef[t, level, j] = x[j]
            out.size[t, level] = out.iterations[t, level] = k
            out.loss[t, level], out.outcome[t, level] = max(loss, 0.0), outcome
