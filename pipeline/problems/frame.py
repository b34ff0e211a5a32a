"""A design matrix, and its rotation into its own column space."""

from collections.abc import Callable

import numpy as np

from sparsesweep.common.arrays import Floats
from sparsesweep.solvers.problem import Matrix


class Frame:
    """A = QR, with each factor worked out only when it is first asked for."""

    def __init__(self, given: Matrix) -> None:
        self._given = given
        #: Whether working from R is worth the factorisation.
        self.shrinks = given.reused and given.A.shape[0] > given.A.shape[1]

    @property
    def dense(self) -> Matrix:
        """A itself, n×d."""
        return self._given

    @property
    def rotated(self) -> Matrix:
        """R, d×d."""
        return self._given.derived(_triangle)

    @property
    def basis(self) -> Floats:
        """Q, n×d."""
        return self._given.derived(_basis)


def _triangle(matrix: Matrix) -> Matrix:
    return Matrix(np.asfortranarray(np.linalg.qr(matrix.A, mode="r")), reused=True)


def _basis(matrix: Matrix) -> Floats:
    return np.asarray(np.linalg.qr(matrix.A).Q)


class FactoredFrame(Frame):
    """A design given by R, so that nothing of size n is built unless a solver needs the rows."""

    def __init__(self, R: Floats, draw_basis: Callable[[], Floats]) -> None:
        super().__init__(Matrix(np.asfortranarray(R), reused=True))
        self.shrinks = True
        self._draw_basis = draw_basis

    @property
    def dense(self) -> Matrix:
        return self._given.derived(self._expand)[0]

    @property
    def rotated(self) -> Matrix:
        return self._given

    @property
    def basis(self) -> Floats:
        return self._given.derived(self._expand)[1]

    def _expand(self, R: Matrix) -> tuple[Matrix, Floats]:
        Q = self._draw_basis()
        return Matrix(Q @ R.A, reused=True), Q
