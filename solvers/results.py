"""What comes out of a solver: a sparse path for sweeps, and a `Fit` for direct calls."""

from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sparsesweep.common.arrays import Floats, Ints, Numbers, padded

if TYPE_CHECKING:
    from sparsesweep.solvers.problem import Batch


class Outcome(IntEnum):
    """How a solver ended at one level. Stores hold these codes, so they never change."""

    CONVERGED = 0
    MAX_ITER = 1
    DIVERGED = 2
    EXHAUSTED = 3  #: no useful column was left
    IMPOSSIBLE = 4  #: the level exceeds d at this grid point; set by sweeps, not by solvers
    SEPARABLE = 5  #: the loss falls for ever as x grows, so the fit was stopped at a finite x


#: As plain numbers, for kernels, and because NumPy takes far longer over an enum.
CONVERGED, DIVERGED = Outcome.CONVERGED.value, Outcome.DIVERGED.value
EXHAUSTED = Outcome.EXHAUSTED.value
#: Each outcome as a `Fit` names it.
OUTCOME_NAMES = np.array([outcome.name.lower() for outcome in Outcome], object)
#: On unit-norm columns, what an iteration leaves behind is under this share of the largest entry.
RESIDUE = 1e-6
#: The same for a solver that ends in an exact solve, and so leaves only rounding errors.
ROUNDING_RESIDUE = 1e-10
#: A loss within this share of that of x = 0 is no worse.
SAME_LOSS = 1e-10
#: The fields of a `Fit` that grow with y, and by which power.
POWER_OF_Y = {"losses": 2, "intercept": 1, "penalty": 1}


class Estimates(NamedTuple):
    """The arrays that a kernel fills, for m problems and L levels.

    The estimate at ``[t, l]`` has ``size[t, l]`` entries; the rest of its row is undefined. On a
    nested path all levels share one row of `column`, which is in order of selection.
    """

    column: Ints  #: (m, L, width), or (m, 1, width) if nested
    coef: Floats  #: (m, L, width) on the working columns; width is padded to whole lanes
    size: Ints  #: (m, L)
    loss: Floats  #: (m, L) ‖Ax − y‖², or NaN; given only if right to about 1e-13·‖y‖²
    iterations: Ints  #: (m, L)
    outcome: NDArray[np.int8]  #: (m, L) an `Outcome`

    @classmethod
    def blank(cls, m: int, levels: int, width: int, *, nested: bool = False) -> Estimates:
        shape, width, loss = (m, levels), padded(width), np.empty((m, levels))
        loss.fill(np.nan)
        column = np.empty((m, 1 if nested else levels, width), np.int64)
        size, iterations = np.zeros(shape, np.int64), np.zeros(shape, np.int64)
        coef, outcome = np.empty((m, levels, width)), np.zeros(shape, np.int8)
        return cls(column, coef, size, loss, iterations, outcome)


@dataclass(slots=True)
class Path:
    """Estimates, and how to read them.

    The support of a `nested` path is every column picked. Otherwise it leaves out the entries
    that, on unit-norm columns, are under `residue` times the largest.
    """

    estimates: Estimates
    scale: Floats  #: (d,) ``coef * scale[column]`` is in the scale of the A given
    nested: bool = False
    #: Further fields of `Fit` (such as ``losses``), each with a row of levels for each problem.
    extras: dict[str, Any] = field(default_factory=dict)
    residue: float = RESIDUE

    @classmethod
    def blank(cls, batch: Batch, levels: Ints, width: int, *, residue: float = RESIDUE) -> Path:
        """Empty estimates with room for `width` entries each."""
        estimates = Estimates.blank(len(batch), len(levels), width)
        return cls(estimates, batch.matrix.scale, residue=residue)

    def __getitem__(self, part: slice) -> Path:
        """That of some of the problems."""
        estimates = Estimates._make(values[part] for values in self.estimates)
        extras = {name: rows[part] for name, rows in self.extras.items()}
        return replace(self, estimates=estimates, extras=extras)

    @classmethod
    def from_dense(
        cls, batch: Batch, levels: Ints, x: Floats, iterations: Any, outcome: Any
    ) -> Path:
        """The path of the estimates x (m, L, d), which are on the batch's working columns."""
        kept = x != 0
        size = kept.sum(axis=2)
        path = cls.blank(batch, levels, int(size.max(initial=0)))
        filled = np.arange(path.estimates.coef.shape[2]) < size[..., None]
        path.estimates.column[filled], path.estimates.coef[filled] = kept.nonzero()[2], x[kept]
        path.estimates.size[:] = size
        path.estimates.iterations[:], path.estimates.outcome[:] = iterations, outcome
        return path


@dataclass(frozen=True)
class Fit:
    """An estimate of x in ``y ≈ A x``.

    For a 2-D y, `coef` has a column for each problem and the other fields an item for each.
    Snapshots, and a multi-output problem's targets, share all fields but `coef` and `intercept`.
    A fit that diverged has NaN coefficients and an empty support.
    """

    coef: Numbers  #: y's shape with d for n, in the scale of the A given
    support: Any  #: column indices: in order of selection for greedy solvers, else ascending
    outcome: Any  #: "converged", "max_iter", "diverged", "exhausted" or "separable"
    iterations: Any
    losses: Any = None  #: ‖Ax − y‖² after each iteration, if ``history=True`` was asked for
    scores: Any = None  #: each pick's score (``fastcan``)
    intercept: Any = 0.0  #: non-zero only for solvers that centre
    penalty: Any = None  #: λ at the point returned (penalised solvers)
