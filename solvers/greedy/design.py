"""The greedy loop's view of a matrix: unit-norm columns, centred or not, and never a copy."""

import math
from typing import NamedTuple

import numpy as np

from sparsesweep.common.arrays import EPS, Floats
from sparsesweep.solvers.greedy.moments import moments
from sparsesweep.solvers.linalg.columns import scaled_gram
from sparsesweep.solvers.linalg.lanes import padded
from sparsesweep.solvers.problem import Matrix

#: The centred Gram matrix is summed over blocks of about this many entries.
BLOCK_ENTRIES = 2**17
#: The loop gets about this many useful rows of the Gram matrix from one pass over A.
ROWS_AHEAD = 3
#: These keep about 11 digits of a fit, and 9 in a sweep, which only averages its errors.
TRUST, REUSED_TRUST = 500.0, 5e4


class Design(NamedTuple):
    """The working columns are ``(A[:, j] - shift[j]) * scale[j]``."""

    data: Floats  #: A, or Aᵀ if `transposed`
    transposed: bool
    shift: Floats  #: (d,)
    scale: Floats  #: (d,)
    diag: Floats  #: (d,) 1, or 0 for a column that can never be picked
    grain: Floats  #: (d,) the rounding error that centring exposes in a working column's entries
    gram: Floats  #: (d, d or more), or empty if it was not formed
    rank: int  #: an upper bound
    rounding: float  #: a generous bound on the relative error of one inner product
    trust: float  #: the ‖R⁻¹‖² up to which inner products give good enough coefficients


def plain_design(matrix: Matrix, rows: int) -> Design:
    """The design for a job that needs `rows` rows of the Gram matrix in all."""
    data, transposed, scale, diag, gram = matrix.columns(rows / ROWS_AHEAD)
    n, d = matrix.A.shape
    zeros = np.zeros(d)
    return Design(data, transposed, zeros, scale, diag, zeros, gram, n, *_errors(matrix))


def centred_design(matrix: Matrix, rows: int) -> Design:
    """The same with each column's mean removed. A constant column can never be picked."""
    data, transposed, *_ = matrix.columns(0)
    n = len(matrix.A)
    shift, scale, diag = matrix.derived(_moments)
    pays = matrix.gram_pays(rows / ROWS_AHEAD)
    gram = matrix.derived(_centred_gram) if pays else np.empty((0, 0))
    grain = grain_of(shift) * scale
    return Design(data, transposed, shift, scale, diag, grain, gram, n - 1, *_errors(matrix))


def grain_of(mean: Floats) -> Floats:
    """The rounding error of entries about as large as `mean`."""
    return 2 * EPS * np.abs(mean)


def _errors(matrix: Matrix) -> tuple[float, float]:
    return EPS * (16 + math.sqrt(len(matrix.A))), REUSED_TRUST if matrix.reused else TRUST


def _moments(matrix: Matrix) -> tuple[Floats, Floats, Floats]:
    mean, squares = moments(matrix.A)
    varies = squares > 0
    return mean, np.where(varies, squares, 1.0) ** -0.5, varies.astype(np.float64)


def _centred_gram(matrix: Matrix) -> Floats:
    # AᵀA − n·μμᵀ would cancel for a column whose mean dwarfs its spread.
    shift, scale, diag = matrix.derived(_moments)
    d = len(shift)
    gram = np.zeros((d, padded(d)))
    size = max(d, BLOCK_ENTRIES // d)
    for start in range(0, len(matrix.A), size):
        block = matrix.A[start : start + size] - shift
        gram[:, :d] += block.T @ block
    return scaled_gram(gram, scale * diag, diag)
