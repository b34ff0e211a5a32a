"""The checks on a direct call's arguments, and the rescaling of extreme ones."""

from collections.abc import Iterable
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike

from sparsesweep.common.arrays import Floats, as_real, require_finite
from sparsesweep.common.errors import InputError
from sparsesweep.solvers.problem import Matrix

#: Squared norms within this factor of 1 can be multiplied together without leaving float64.
SAFE_RANGE = 1e100


def checked_arrays(A: ArrayLike, y: ArrayLike) -> tuple[Floats, Floats]:
    """A and y as float64, with shapes that agree."""
    A, y = as_real(A, "A"), as_real(y, "y")
    if A.ndim != 2 or not A.size:
        raise InputError(f"A has shape {A.shape}; it must be 2-D, with a row and a column at least")
    if y.ndim not in (1, 2) or not y.size:
        raise InputError(f"y has shape {y.shape}; it must be (n,) or (n, m), and not empty")
    if len(y) != len(A):
        raise InputError(f"A has shape {A.shape} and y has shape {y.shape}; their rows must match")
    return A, y


def checked_levels(levels: Iterable[int], d: int) -> list[int]:
    """The sparsity levels, each a whole number from 0 to d."""
    if not np.iterable(levels) or not (levels := list(levels)):
        raise InputError(f"levels is {levels!r}; it must list one value of s or more")
    for s in levels:
        if isinstance(s, bool) or not isinstance(s, Integral):
            raise InputError(f"s is {s!r}; it must be an integer")
        if s < 0:
            raise InputError(f"s is {s}; it cannot be negative")
        if s > d:
            raise InputError(f"s is {s}; it cannot exceed the {d} columns of A")
    return [int(s) for s in levels]


def safe_matrix(A: Floats, normalize: bool) -> tuple[Matrix, Floats | None]:
    """The matrix for A, and what its columns were divided by, if they had to be."""
    matrix = Matrix(A)
    unit = units(A, matrix.squared_norms, "A")
    if unit is None:
        return matrix, None
    if not normalize:
        raise InputError("with normalize=False, A's column norms must lie between 1e-50 and 1e50")
    return Matrix(A / unit), unit


def units(array: Floats, squared_norms: Floats, name: str) -> Floats | None:
    """Powers of two that bring the columns of `array` into range, or None if all lie in it.

    NaN and infinity show in the squared norms, so a sound array is not read again.
    """
    if squared_norms.min() > 1 / SAFE_RANGE and squared_norms.max() < SAFE_RANGE:
        return None
    if not np.isfinite(squared_norms).all():
        require_finite(array, name)
    columns = array.reshape(len(array), -1)
    extreme = (squared_norms <= 1 / SAFE_RANGE) | (squared_norms >= SAFE_RANGE)
    peak = np.zeros(len(extreme))
    for j in np.flatnonzero(extreme):
        peak[j] = np.abs(columns[:, j]).max()
    return np.where(peak > 0, np.ldexp(0.5, np.frexp(peak)[1]), 1.0) if peak.any() else None
