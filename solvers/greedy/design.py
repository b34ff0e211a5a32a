"""The greedy loop's view of a matrix: unit-norm columns, centred or not, and never a copy."""

from typing import NamedTuple

import numpy as np

from sparsesweep.solvers.arrays import EPS, Floats
from sparsesweep.solvers.greedy.moments import moments
from sparsesweep.solvers.lanes import padded
from sparsesweep.solvers.matrix import Matrix

#: The centred Gram matrix is summed over blocks of about this many entries.
BLOCK_ENTRIES = 2**17
#: The loop gets about this many useful rows of the Gram matrix from one pass over A.
ROWS_AHEAD = 3


class Design(NamedTuple):
    """The working columns are ``(A[:, j] - shift[j]) * scale[j]``."""

    data: Floats  #: A, or Aᵀ if `transposed`
    transposed: bool
    shift: Floats  #: (d,)
    scale: Floats  #: (d,)
    diag: Floats  #: (d,) 1, or 0 for a column that can never be picked
    gram: Floats  #: (d, d or more), or empty if it was not formed
    rank: int  #: an upper bound
    rounding: float  #: a generous bound on the relative error of one inner product


def plain_design(matrix: Matrix, rows: int) -> Design:
    """The design for a job that needs `rows` rows of the Gram matrix in all."""
    data, transposed, scale, diag, gram = matrix.columns(rows / ROWS_AHEAD)
    n, d = matrix.A.shape
    return Design(data, transposed, np.zeros(d), scale, diag, gram, n, EPS * (16 + n**0.5))


def centred_design(matrix: Matrix, rows: int) -> Design:
    """The same with each column's mean removed. A constant column can never be picked."""
    data, transposed, *_ = matrix.columns(0)
    n = len(matrix.A)
    shift, scale, diag = matrix.derived(_moments)
    pays = matrix.gram_pays(rows / ROWS_AHEAD)
    gram = matrix.derived(_centred_gram) if pays else np.empty((0, 0))
    return Design(data, transposed, shift, scale, diag, gram, n - 1, EPS * (16 + n**0.5))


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
    factor = scale * diag
    gram[:, :d] *= factor
    gram *= factor[:, None]
    return gram
