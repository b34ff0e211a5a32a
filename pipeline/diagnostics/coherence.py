"""When OMP must succeed: mutual coherence μ for every support, and γ for a given one."""

import math
from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from sparsesweep.common.arrays import Floats, Ints
from sparsesweep.pipeline.diagnostics.geometry import Bracket, Geometry


def coherence(A: ArrayLike) -> Bracket:
    """μ, the largest |cosine| between two columns, and that pair. Zero columns are left out."""
    return coherence_of(Geometry(A, normalize=True))


def omp_guarantee(A: ArrayLike) -> int:
    """The largest s with μ < 1/(2s − 1), or 0 if A has a zero column.

    Without noise, OMP and basis pursuit recover every x with at most that many non-zeros.
    """
    return guarantee_of(Geometry(A, normalize=True))


def coherence_of(geometry: Geometry) -> Bracket:
    largest, nearest = geometry.neighbours
    first = int(largest[:, 0].argmax())
    value = float(largest[first, 0])
    pair = tuple(sorted((first, int(nearest[first])))) if value else ()
    return Bracket(value, value, "every pair", pair)


def guarantee_of(geometry: Geometry) -> int:
    if geometry.zero.any():
        return 0
    # The inequality is strict, so rounding must not turn a tie into a guarantee.
    mu = coherence_of(geometry).upper + geometry.rounding(1)
    return min(math.ceil((1 + 1 / mu) / 2) - 1, geometry.d)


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
