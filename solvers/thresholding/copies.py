"""Columns that repeat an earlier one.

Copies tie at every iteration, so thresholding would spend a place on each and share one
coefficient among them. The lowest index wins a tie, and so only the first of them is ever used.
"""

import numpy as np

from sparsesweep.common.arrays import Floats
from sparsesweep.solvers.linalg.lanes import padded
from sparsesweep.solvers.linalg.least_squares import DEPENDENT
from sparsesweep.solvers.problem import Matrix


def originals(matrix: Matrix) -> Floats:
    """0 for each working column that is ± an earlier one, else 1; padded to whole lanes."""
    n, d = matrix.A.shape
    mask, useful = np.ones(padded(d)), np.flatnonzero(matrix.diag)
    # Copies have the same inner product with any vector, so sorting by one brings them together.
    probe = np.random.default_rng(0).standard_normal(n)
    key = np.abs(probe @ matrix.A)[useful] / np.sqrt(matrix.squared_norms[useful])
    order = np.argsort(key)
    close = np.flatnonzero(np.diff(key[order]) <= 10 * DEPENDENT)
    for run in np.split(close, np.flatnonzero(np.diff(close) > 1) + 1) if len(close) else ():
        distinct: list[int] = []
        for j in np.sort(useful[order[run[0] : run[-1] + 2]]):
            if any(_equal(matrix, i, j) for i in distinct):
                mask[j] = 0.0
            else:
                distinct.append(j)
    return mask


def _equal(matrix: Matrix, i: int, j: int) -> bool:
    a, b = (matrix.A[:, k] * matrix.scale[k] for k in (i, j))
    difference = a - b if a @ b > 0 else a + b
    return bool(difference @ difference <= DEPENDENT**2 * matrix.diag[i])
