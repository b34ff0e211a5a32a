"""The greedy loop's view of a matrix: unit-norm columns, centred or not, and never a copy."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sparsesweep.solvers.arrays import EPS, Floats
from sparsesweep.solvers.lanes import padded
from sparsesweep.solvers.matrix import Matrix

#: Centring works on blocks of about this many entries.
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
    data, transposed = (matrix.A, False) if matrix.A.flags.c_contiguous else (matrix.A.T, True)
    n = len(matrix.A)
    shift, scale, diag = matrix.derived(_moments)
    pays = matrix.gram_pays(rows / ROWS_AHEAD)
    gram = matrix.derived(_centred_gram) if pays else np.empty((0, 0))
    return Design(data, transposed, shift, scale, diag, gram, n - 1, EPS * (16 + n**0.5))


def moments(A: Floats) -> tuple[Floats, Floats]:
    """Each column's mean, and its squared norm once centred: 0 if only rounding is left."""
    n = len(A)
    rough = np.ones(n) @ A / n
    total, squares = np.zeros_like(rough), np.zeros_like(rough)
    for part, block in _blocks(A, rough, by_rows=A.flags.c_contiguous):
        total[part] += np.ones(len(block)) @ block
        squares[part] += np.einsum("ij,ij->j", block, block)
    mean = rough + total / n
    squares -= total**2 / n
    return mean, np.where(squares > n * (4 * EPS * mean) ** 2, squares, 0.0)


def _moments(matrix: Matrix) -> tuple[Floats, Floats, Floats]:
    mean, squares = moments(matrix.A)
    varies = squares > 0
    return mean, np.where(varies, squares, 1.0) ** -0.5, varies.astype(np.float64)


def _centred_gram(matrix: Matrix) -> Floats:
    # AᵀA − n·μμᵀ would cancel for a column whose mean dwarfs its spread.
    shift, scale, diag = matrix.derived(_moments)
    d = len(shift)
    gram = np.zeros((d, padded(d)))
    for _, block in _blocks(matrix.A, shift, by_rows=True, least=d):
        gram[:, :d] += block.T @ block
    gram[:, :d] *= scale * diag
    gram *= (scale * diag)[:, None]
    return gram


def _blocks(
    A: Floats, shift: Floats, *, by_rows: bool, least: int = 1
) -> Iterator[tuple[slice, Floats]]:
    """``A - shift`` in blocks of `least` rows or columns or more, with the columns they span."""
    count, length = A.shape if by_rows else A.T.shape
    size = max(least, BLOCK_ENTRIES // length)
    for start in range(0, count, size):
        part = slice(start, start + size)
        yield (slice(None), A[part] - shift) if by_rows else (part, A[:, part] - shift[part])
