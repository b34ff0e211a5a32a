"""γ: how much of the other columns a support can imitate."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from sparsesweep.common.arrays import Floats, Ints
from sparsesweep.pipeline.diagnostics.bracket import Bracket
from sparsesweep.pipeline.diagnostics.geometry import Geometry


def gamma(
    A: ArrayLike,
    support: Iterable[int],
    true_support: Iterable[int] | None = None,
    *,
    normalize: bool = True,
) -> Bracket:
    """γ = ‖A_{S*∖S}ᵀ A_S (A_SᵀA_S)⁻¹‖∞ for the `support` S: the largest absolute row sum.

    Without a `true_support` S*, every column outside S counts. On unit-norm columns, a value
    under 1 then proves that OMP recovers every noiseless signal on S. Dependent columns in S
    give infinity.
    """
    return gamma_of(Geometry(A, normalize), support, true_support)


def gamma_of(
    geometry: Geometry, support: Iterable[int], true_support: Iterable[int] | None
) -> Bracket:
    chosen = geometry.whole_numbers(support, "support", 0)
    true = range(geometry.d) if true_support is None else true_support
    missing = np.setdiff1d(geometry.whole_numbers(true, "true_support", 0), chosen)
    if geometry.dependent(chosen):
        return Bracket(np.inf, np.inf, "dependent columns")
    if not len(missing):
        return Bracket(0.0, 0.0, "no column is missing")
    sums = np.abs(regress(geometry, chosen, missing)).sum(axis=1)
    value = float(sums.max())
    return Bracket(value, value, "closed form", (int(missing[sums.argmax()]),))


def regress(geometry: Geometry, support: Ints, others: Ints) -> Floats:
    """A row for each of `others`, with its least-squares coefficients on an independent support."""
    Q, R = np.linalg.qr(geometry.unit[:, support])
    coefficients: Floats = np.linalg.solve(R, Q.T @ geometry.A[:, others]).T
    return coefficients / geometry.norms[support]
