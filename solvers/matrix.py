"""A design matrix, with its column norms and, where it pays, its Gram matrix."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from sparsesweep.solvers.arrays import Floats, read_only
from sparsesweep.solvers.lanes import padded

#: A Gram matrix may always take this many entries (512 MB), or half as many as A has.
GRAM_ENTRIES = 8192**2
#: One pass over A, for one row of AᵀA, costs about as much as this many rows made together.
ROWS_A_PASS = 12


class Columns(NamedTuple):
    """What a kernel sees of a matrix: the working columns ``A[:, j] * scale[j]``."""

    data: Floats  #: A, or Aᵀ if `transposed`; C-contiguous and read-only
    transposed: bool
    scale: Floats  #: (d,)
    diag: Floats  #: (d,) squared norms of the working columns; 0 for a zero column
    gram: Floats  #: (d, d padded with zeros to whole lanes), or empty if it was not formed


class Matrix:
    """A finite float64 matrix, never changed or copied, and what solvers derive from it.

    With `normalize`, the working columns have unit norm. A `reused` matrix serves many batches,
    so its Gram matrix is formed whenever it fits.
    """

    def __init__(self, A: Floats, *, normalize: bool = True, reused: bool = False) -> None:
        self.A = read_only(A if A.flags.forc else np.ascontiguousarray(A))
        self.normalize = normalize
        self.reused = reused
        self.squared_norms: Floats = np.einsum("ij,ij->j", self.A, self.A)
        useful = self.squared_norms > 0
        self.scale: Floats = np.where(useful & normalize, self.squared_norms, 1.0) ** -0.5
        self.diag: Floats = useful.astype(np.float64) if normalize else self.squared_norms

    @cached_property
    def literal(self) -> "Matrix":
        """The same matrix, with its columns as given."""
        return Matrix(self.A, normalize=False, reused=self.reused)

    @cached_property
    def gram(self) -> Floats:
        """Inner products of the working columns, with rows padded to whole lanes."""
        d = self.A.shape[1]
        gram = np.zeros((d, padded(d)))
        np.matmul(self.A.T, self.A, out=gram[:, :d])
        gram[:, :d] *= self.scale
        gram *= self.scale[:, None]
        np.fill_diagonal(gram, self.diag)
        return gram

    def columns(self, passes: float) -> Columns:
        """The kernels' view, for a job that would take `passes` over A without the Gram matrix."""
        n, d = self.A.shape
        fits = d * d <= max(GRAM_ENTRIES, n * d // 2)
        gram = self.gram if fits and (self.reused or passes * ROWS_A_PASS >= d) else _NO_GRAM
        transposed = not self.A.flags.c_contiguous
        return Columns(self.A.T if transposed else self.A, transposed, self.scale, self.diag, gram)


_NO_GRAM = np.empty((0, 0))
