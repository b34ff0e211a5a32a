"""The result of a direct call."""

from dataclasses import dataclass
from typing import Any

from sparsesweep.solvers.arrays import Floats


@dataclass(frozen=True)
class Fit:
    """An estimate of x in ``y ≈ A x``.

    For a 2-D y, `coef` has a column for each problem and the other fields an item for each.
    The targets of a multi-output problem share all fields but `coef` and `intercept`.
    A fit that diverged has NaN coefficients and an empty support.
    """

    coef: Floats  #: (d,) or (d, m), in the scale of the A given
    support: Any  #: column indices: in order of selection for greedy solvers, else ascending
    outcome: Any  #: "converged", "max_iter", "diverged" or "exhausted"
    iterations: Any
    losses: Any = None  #: ‖Ax − y‖² after each iteration, if ``history=True`` was asked for
    scores: Any = None  #: each pick's score (``fastcan``)
    intercept: Any = 0.0  #: non-zero only for solvers that centre
    penalty: Any = None  #: λ at the point returned (penalised solvers)
