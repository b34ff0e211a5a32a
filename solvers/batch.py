"""What a solver is given: several right-hand sides on one matrix."""

from dataclasses import dataclass, replace

import numpy as np

from sparsesweep.solvers.arrays import Bools, Floats
from sparsesweep.solvers.matrix import Matrix


@dataclass(frozen=True)
class Batch:
    """m problems ``y[t] ≈ A x``.

    A tall problem may come rotated into its column space: A is then R from A = QR, y is Qᵀy,
    and `energy` still counts the part of y that no x can fit. AᵀA, Aᵀy and ‖y‖² are unchanged.
    """

    matrix: Matrix
    y: Floats  #: (m, n), in any memory layout
    corr: Floats  #: (m, d) inner products of the working columns with y; C-contiguous
    energy: Floats  #: (m,) ‖y‖²
    #: How many problems the matrix will serve in all, if that is more than m.
    siblings: int = 1
    #: (m, d). If given, the caller asks only for the first level whose support holds these
    #: columns. A solver may then skip `coef` and `loss` on a nested path, and stop at that level.
    goal: Bools | None = None
    #: (m,). If given, the user's y was divided by this to keep its squares within float64's range.
    #: An option in the units of y must be divided likewise.
    unit: Floats | None = None
    #: The rows of y are the targets of one multi-output problem.
    joint: bool = False

    @classmethod
    def of(cls, matrix: Matrix, y: Floats) -> "Batch":
        """The batch for right-hand sides `y` (m, n)."""
        corr = y @ matrix.A
        corr *= matrix.scale
        return cls(matrix, y, corr, np.einsum("ij,ij->i", y, y))

    def __len__(self) -> int:
        return len(self.energy)

    def __getitem__(self, part: slice) -> "Batch":
        goal = None if self.goal is None else self.goal[part]
        y, corr, energy = self.y[part], self.corr[part], self.energy[part]
        unit = None if self.unit is None else self.unit[part]
        return Batch(self.matrix, y, corr, energy, self.problems, goal, unit, self.joint)

    @property
    def problems(self) -> int:
        """How many problems share the cost of a Gram matrix."""
        return max(len(self), self.siblings)

    def scaled(self, normalize: bool) -> "Batch":
        """This batch on unit-norm columns, or else on the columns as given."""
        if normalize:
            return self
        return replace(self, matrix=self.matrix.literal, corr=self.corr / self.matrix.scale)
