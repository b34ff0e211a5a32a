"""A design matrix, and its rotation into its own column space."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from sparsesweep.solvers.arrays import Floats
from sparsesweep.solvers.matrix import Matrix


class Frame:
    """A = QR, with each part worked out only when it is first asked for."""

    def __init__(self, A: Floats, *, reused: bool) -> None:
        self._dense = Matrix(A, reused=reused)
        #: Whether working from R is worth the factorisation.
        self.shrinks = reused and A.shape[0] > A.shape[1]

    @property
    def dense(self) -> Matrix:
        """A itself, n×d."""
        return self._dense

    @cached_property
    def rotated(self) -> Matrix:
        """R, d×d."""
        return Matrix(np.asfortranarray(np.linalg.qr(self.dense.A, mode="r")), reused=True)

    @cached_property
    def basis(self) -> Floats:
        """Q, n×d."""
        return np.asarray(np.linalg.qr(self.dense.A).Q)


class FactoredFrame(Frame):
    """A design whose R is known, so that nothing of size n is built unless a solver needs rows."""

    def __init__(self, R: Floats, make_basis: Callable[[], Floats]) -> None:
        self.rotated = Matrix(np.asfortranarray(R), reused=True)
        self._make_basis = make_basis
        self.shrinks = True

    @cached_property
    def dense(self) -> Matrix:
        return Matrix(self.basis @ self.rotated.A, reused=True)

    @cached_property
    def basis(self) -> Floats:
        return self._make_basis()
