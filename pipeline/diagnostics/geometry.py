"""What every quantity shares: the matrix at the chosen scale, and a bracket for the answer."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike

from sparsesweep.common.arrays import EPS, Floats, Ints, as_real, require_finite
from sparsesweep.common.errors import InputError

MAX_COLUMNS = 100_000
MAX_WORK = 2 * 10**13  #: n·d², the cost of meeting every pair of columns
_GRAM_COLUMNS = 8_000
_BLOCK_ENTRIES = 2**22
_NEIGHBOURS = 128
#: The ends of a bracket this close, relative to their size, differ by rounding alone.
ROUNDING = 1e-8


@dataclass(frozen=True)
class Bracket:
    """The true value lies from `lower` to `upper`. They are equal only if it is known exactly."""

    lower: float
    upper: float
    method: str
    columns: tuple[int, ...] = ()  #: the columns that reach the worst value found, if any do

    @property
    def exact(self) -> bool:
        return self.lower == self.upper


def between(reached: float, bound: float, method: str, columns: tuple[int, ...] = ()) -> Bracket:
    """The bracket from a value that some vector reaches to a `bound` that none can pass."""
    if abs(bound - reached) <= ROUNDING * abs(reached):
        bound = reached
    return Bracket(float(min(reached, bound)), float(max(reached, bound)), method, columns)


class Geometry:
    """The columns of A, scaled to unit norm if `normalize`. Zero columns stay zero."""

    def __init__(self, A: ArrayLike, normalize: bool) -> None:
        given = _checked(A)
        self.n, self.d = given.shape
        self.normalize = normalize
        peak = np.maximum(given.max(axis=0), -given.min(axis=0))
        self.zero = peak == 0
        # Dividing by the peak first keeps the squares within range.
        unit = given / np.where(self.zero, 1, peak)
        if self.n > self.d:
            # R has the same inner products and null space, in fewer rows.
            unit = np.asarray(np.linalg.qr(unit, mode="r"))
        length = np.sqrt(np.einsum("ij,ij->j", unit, unit))
        unit /= np.where(self.zero, 1, length)
        self.unit: Floats = unit
        self.norms: Floats = (~self.zero).astype(np.float64) if normalize else peak * length
        if np.abs(np.log10(self.norms[~self.zero])).max() > 50:
            raise InputError("columns taken as given must have norms from 1e-50 to 1e50")
        self.A: Floats = unit if normalize else unit * self.norms
        self.diagonal = self.norms**2
        self.holds_gram = self.d <= _GRAM_COLUMNS

    @cached_property
    def gram(self) -> Floats:
        return self.A.T @ self.A

    def gram_rows(self, columns: Ints) -> Floats:
        return self.gram[columns] if self.holds_gram else self.A[:, columns].T @ self.A

    @cached_property
    def neighbours(self) -> tuple[Floats, Ints]:
        """Each column's largest |cosines| with the others, descending, and its nearest column."""
        keep = min(_NEIGHBOURS, self.d)
        largest, nearest = np.empty((self.d, keep)), np.empty(self.d, np.int64)
        inverse = 1 / np.where(self.zero, 1, self.norms)
        for block in np.array_split(np.arange(self.d), 1 + self.d**2 // _BLOCK_ENTRIES):
            cosines = np.abs(self.gram_rows(block))
            if not self.normalize:
                cosines *= np.outer(inverse[block], inverse)
            cosines[np.arange(len(block)), block] = -1
            nearest[block] = cosines.argmax(axis=1)
            cosines.partition(self.d - keep, axis=1)
            largest[block] = np.sort(cosines[:, -keep:], axis=1)[:, ::-1]
        return largest.clip(0, 1), nearest

    def rounding(self, s: int) -> float:
        """Room for rounding in an eigenvalue of the Gram matrix of s unit columns."""
        return float(4 * EPS * s * (s + np.sqrt(self.n)))

    def rank_floor(self, largest: float, columns: int) -> float:
        """The singular value that counts as zero beside the `largest`, as in ``matrix_rank``."""
        return max(self.n, columns, 8) * EPS * largest

    def dependent(self, columns: Ints) -> bool:
        """Whether the columns are linearly dependent, to rounding."""
        if len(columns) > self.n:
            return True
        singular = np.linalg.svd(self.unit[:, columns], compute_uv=False)
        return bool(singular[-1] <= self.rank_floor(singular[0], len(columns)))

    def whole_numbers(self, given: Iterable[int], name: str, first: int) -> Ints:
        """Column numbers (`first` is 0) or levels (1), checked against d and kept in order."""
        numbers, last = list(given), self.d - 1 + first
        for number in numbers:
            whole = isinstance(number, Integral) and not isinstance(number, bool)
            if not whole or not first <= number <= last:
                raise InputError(f"{name} holds {number}; use whole numbers from {first} to {last}")
        if not numbers or len(set(numbers)) < len(numbers):
            raise InputError(f"{name} {'repeats a number' if numbers else 'is empty'}")
        return np.array(numbers, np.int64)


def _checked(A: ArrayLike) -> Floats:
    if np.iscomplexobj(A):
        raise InputError("A is complex; conditioning is measured only for real matrices")
    matrix = as_real(A, "A")
    if matrix.ndim != 2 or not matrix.size:
        raise InputError(f"A must be a matrix with rows and columns; its shape is {matrix.shape}")
    n, d = matrix.shape
    if d > MAX_COLUMNS or n * d * d > MAX_WORK:
        raise InputError(
            f"A is {n:,}×{d:,}; conditioning takes up to {MAX_COLUMNS:,} columns, "
            f"with n·d² up to {MAX_WORK:.0e}"
        )
    require_finite(matrix, "A")
    if not matrix.any():
        raise InputError("every entry of A is zero")
    return matrix
