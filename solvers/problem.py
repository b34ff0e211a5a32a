"""What goes into a solver: a matrix, and a batch of right-hand sides on it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from threading import RLock
from typing import Any, NamedTuple, TypeVar

import numpy as np

from sparsesweep.common.arrays import Bools, Floats, aligned, read_only
from sparsesweep.solvers.jit import step
from sparsesweep.solvers.lanes import WIDTH, padded

T = TypeVar("T")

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
        self._derived: dict[Callable[[Matrix], Any], Any] = {}
        self._lock = RLock()

    def derived(self, function: Callable[["Matrix"], T]) -> T:
        """``function(self)``, computed once however many threads ask for it."""
        # In Python 3.11 a cached_property has one lock for all matrices, and later it has none.
        with self._lock:
            if function not in self._derived:
                self._derived[function] = function(self)
            result: T = self._derived[function]
        return result

    @property
    def literal(self) -> "Matrix":
        """The same matrix, with its columns as given."""
        return self.derived(_literal)

    @property
    def gram(self) -> Floats:
        """Inner products of the working columns, with rows padded to whole lanes."""
        return self.derived(_gram)

    def gram_pays(self, passes: float) -> bool:
        """Whether to form the Gram matrix for a job that would else take `passes` over A."""
        n, d = self.A.shape
        fits = d * d <= max(GRAM_ENTRIES, n * d // 2)
        return fits and passes > 0 and (self.reused or passes * ROWS_A_PASS >= d)

    def columns(self, passes: float) -> Columns:
        """The kernels' view, for a job that would take `passes` over A without the Gram matrix."""
        gram = self.gram if self.gram_pays(passes) else _NO_GRAM
        transposed = not self.A.flags.c_contiguous
        return Columns(self.A.T if transposed else self.A, transposed, self.scale, self.diag, gram)

    def __getstate__(self) -> tuple[Floats, bool, bool]:
        return self.A, self.normalize, self.reused

    def __setstate__(self, state: tuple[Floats, bool, bool]) -> None:
        Matrix.__init__(self, state[0], normalize=state[1], reused=state[2])


def _literal(matrix: Matrix) -> Matrix:
    return Matrix(matrix.A, normalize=False, reused=matrix.reused)


def _gram(matrix: Matrix) -> Floats:
    d = matrix.A.shape[1]
    # NumPy mirrors one triangle down the columns, which is slow if rows are 2ᵏ entries apart.
    products = aligned(d, padded(d) | WIDTH)
    np.matmul(matrix.A.T, matrix.A, out=products[:, :d])
    return scaled_gram(products, matrix.scale, matrix.diag)


def scaled_gram(products: Floats, scale: Floats, diag: Floats) -> Floats:
    """Turn `products` (d, padded d or more), in place, into the Gram matrix of scaled columns."""
    d, width = len(scale), padded(len(scale))
    gram = products.reshape(-1)[: d * width].reshape(d, width)
    _scale(products, scale, diag, gram)
    return gram


@step
def _scale(products: Floats, scale: Floats, diag: Floats, gram: Floats) -> None:
    for i in range(len(scale)):
        for j in range(len(scale)):
            gram[i, j] = products[i, j] * scale[j] * scale[i]
        for j in range(len(scale), gram.shape[1]):
            gram[i, j] = 0.0
        gram[i, i] = diag[i]


_NO_GRAM = np.empty((0, 0))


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
