"""What goes into a solver: a matrix, a batch of right-hand sides, and a stopping rule."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from threading import RLock
from typing import Any, NamedTuple

import numpy as np

from sparsesweep.common.arrays import Bools, Floats, aligned, padded
from sparsesweep.solvers.linalg.columns import NO_GRAM, gram_matrix, laid_out, measure
from sparsesweep.solvers.linalg.columns import Columns as Columns
from sparsesweep.solvers.linalg.products import GROUP, RunningGram
from sparsesweep.solvers.linalg.vectors import zero_rows

#: A Gram matrix may always take this many entries (512 MB), or half as many as A has.
GRAM_ENTRIES = 8192**2
#: One pass over A, for one row of AᵀA, costs about as much as this many rows made together.
ROWS_A_PASS = 12


def shares_gram(n: int, d: int) -> bool:
    """Whether room for a Gram matrix costs so little beside drawing A that it can always be had."""
    return d <= min(4096, max(1024, 10 * n))


class Matrix:
    """A finite float64 matrix, never changed or copied, and what solvers derive from it.

    With `normalize`, the working columns have unit norm. A `reused` matrix serves many batches,
    so its Gram matrix is formed whenever it fits.

    With `sums`, it serves several jobs, in one thread. Rows of its Gram matrix are formed as they
    are needed, unless the jobs so far and those to come would pay for all of them. They have the
    same bits either way, so no job's result depends on the others.
    """

    def __init__(
        self,
        A: Floats,
        *,
        normalize: bool = True,
        reused: bool = False,
        sums: RunningGram | None = None,
    ) -> None:
        self._layout = data, transposed = laid_out(A)
        self.A: Floats = data.T if transposed else data
        self.normalize = normalize
        self.reused = reused
        self.sums = sums if sums and not transposed and shares_gram(*A.shape) else None
        self._passes = 0.0  # of all the jobs so far
        self.jobs_to_come = 0  #: each is taken to be as long as the latest
        self.squared_norms, self.scale, self.diag = measure(data, transposed, normalize=normalize)
        self._derived: dict[Callable[[Matrix], Any], Any] = {}
        self._lock = RLock()

    def derived[T](self, function: Callable[[Matrix], T]) -> T:
        """``function(self)``, computed once however many threads ask for it."""
        # A cached_property has no lock.
        with self._lock:
            if function not in self._derived:
                self._derived[function] = function(self)
            result: T = self._derived[function]
        return result

    @property
    def literal(self) -> Matrix:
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

    def columns(self, passes: float, *, lazily: bool = False) -> Columns:
        """The kernels' view, for a job that would take `passes` over A without the Gram matrix.

        A kernel that calls `form_rows` before it reads any can take that matrix `lazily`.
        """
        if self.gram_pays(passes) or (lazily and self.pays_with_others(passes)):
            return self._columns(self.gram)
        if lazily and self.sums:
            return self._columns(*self.derived(_blank_gram))
        return self._columns()

    def pays_with_others(self, passes: float) -> bool:
        """Count a job, and tell whether to form a shared Gram matrix now."""
        if not self.sums:
            return False
        self._passes += passes
        # If it paid on fewer rows, it is only brought up to date.
        return self.sums.rows > 0 or self.gram_pays(self._passes + self.jobs_to_come * passes)

    def columns_at_hand(self) -> Columns:
        """The kernels' view, with the Gram matrix only if that is formed already."""
        return self._columns(self._derived.get(_gram, NO_GRAM))

    def _columns(self, *gram: Any) -> Columns:
        return Columns(*self._layout, self.scale, self.diag, *gram)

    def __getstate__(self) -> tuple[Floats, bool, bool]:
        return self.A, self.normalize, self.reused

    def __setstate__(self, state: tuple[Floats, bool, bool]) -> None:
        Matrix.__init__(self, state[0], normalize=state[1], reused=state[2])


def _literal(matrix: Matrix) -> Matrix:
    return Matrix(matrix.A, normalize=False, reused=matrix.reused, sums=matrix.sums)


def _gram(matrix: Matrix) -> Floats:
    if not matrix.sums:
        return gram_matrix(matrix.A, matrix.scale, matrix.diag)
    gram, missing, _ = matrix.derived(_blank_gram)
    matrix.sums.scaled(matrix.A, matrix.scale, matrix.diag, gram)
    missing[:] = False
    return gram


def _blank_gram(matrix: Matrix) -> tuple[Floats, Bools, Floats]:
    d = len(matrix.scale)
    return aligned(d, padded(d)), np.ones(d, np.bool_), zero_rows(2 * GROUP, d)


@dataclass(slots=True)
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
    #: (m,). If given, the user's y was divided by this to keep its squares within float64's range.
    #: An option in the units of y must be divided likewise.
    unit: Floats | None = None
    #: Each run of this many rows of y is one problem, whose snapshots or targets share a support.
    snapshots: int = 1

    @classmethod
    def of(cls, matrix: Matrix, y: Floats) -> Batch:
        """The batch for right-hand sides `y` (m, n)."""
        corr = y @ matrix.A
        corr *= matrix.scale
        return cls(matrix, y, corr, np.einsum("ij,ij->i", y, y))

    def __len__(self) -> int:
        return len(self.energy)

    def __getitem__(self, part: slice) -> Batch:
        y, corr, energy = self.y[part], self.corr[part], self.energy[part]
        unit = None if self.unit is None else self.unit[part]
        return Batch(self.matrix, y, corr, energy, self.problems, unit, self.snapshots)

    @property
    def problems(self) -> int:
        """How many problems share the cost of a Gram matrix."""
        return max(len(self), self.siblings)

    def scaled(self, normalize: bool) -> Batch:
        """This batch on unit-norm columns, or else on the columns as given."""
        if normalize:
            return self
        return replace(self, matrix=self.matrix.literal, corr=self.corr / self.matrix.scale)


class Recovery(NamedTuple):
    """A stopping rule: leave a problem at the first level whose support holds the given columns.

    A solver that can use it takes ``until: Recovery = NEVER``, which is not one of its options.
    Under the rule it may leave later levels empty, and on a nested path skip `coef` and `loss`.
    """

    wanted: Bools  #: (m, d); empty if the rule is off


NEVER = Recovery(np.empty((0, 0), np.bool_))
