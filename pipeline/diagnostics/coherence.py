"""Mutual coherence, and the sparsity that it guarantees."""

import math

from numpy.typing import ArrayLike

from sparsesweep.pipeline.diagnostics.bracket import Bracket
from sparsesweep.pipeline.diagnostics.geometry import Geometry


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
