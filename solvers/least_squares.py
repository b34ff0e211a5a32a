"""Least squares on given columns, for kernels: from the Gram matrix where that is accurate.

Both routes leave R of ``[A_S y] = QR`` in `Factor.upper`, and the coefficients follow from it.
"""

from typing import NamedTuple

import numpy as np

from sparsesweep.common.arrays import Floats, Ints
from sparsesweep.solvers.columns import row_count
from sparsesweep.solvers.jit import step
from sparsesweep.solvers.lanes import WIDTH, fma, load, padded, splat, store, total
from sparsesweep.solvers.problem import Columns

#: The Gram matrix is trusted while its estimated 1/λmin, on unit-norm columns, is under this.
TRUSTED = 1e4
#: A column is dependent if its part orthogonal to the earlier ones is under this share of it.
DEPENDENT = 1e-9
#: QR takes this many rows at a time, so that its memory does not grow with n.
_ROWS = 64


class Factor(NamedTuple):
    """Work space for `least_squares`."""

    upper: Floats
    block: Floats  #: some rows of ``[A_S y]``, transposed

    @classmethod
    def blank(cls, width: int) -> "Factor":
        """Room for up to `width` columns."""
        return cls(np.zeros((width + 1, padded(width + 2))), np.zeros((width + 1, _ROWS)))


@step
def least_squares(
    columns: Columns, y: Floats, corr: Floats, index: Ints, factor: Factor, coef: Floats
) -> int:
    """Put in `coef` the best fit to `y` by the working columns at `index`; return their rank.

    `corr` (d,) holds the columns' inner products with y. A column that is zero, or depends on
    those before it in `index`, gets a coefficient of exactly 0.
    """
    upper, count = factor.upper, len(index)
    if len(columns.gram) == 0 or not _cholesky(columns, corr, index, upper):
        _qr(columns, y, index, upper, factor.block)
    rank = 0
    for i in range(count - 1, -1, -1):
        value = upper[i, count]
        for j in range(count - 1, i, -1):
            value -= upper[i, j] * coef[j]
        coef[i] = value / upper[i, i] if upper[i, i] else 0.0
        rank += upper[i, i] != 0
    return rank


@step
def _cholesky(columns: Columns, corr: Floats, index: Ints, upper: Floats) -> bool:
    """Factor the Gram matrix a row at a time, or give up if it is too near to singular.

    Pivots alone can hide that, so a further column solves Rᵀz = ±1, with the signs that make z
    grow (LINPACK's estimate of the condition).
    """
    count, width = len(index), upper.shape[1]
    for i in range(count):
        row, first = upper[i], i - i % WIDTH
        for j in range(first, count):
            row[j] = columns.gram[index[i], index[j]]
        row[count] = corr[index[i]]
        for j in range(count + 1, width):
            row[j] = 0.0
        for j in range(first, count + 2, WIDTH):
            even = odd = splat(0.0)
            for p in range(0, i - 1, 2):
                even = fma(splat(upper[p, i]), load(upper, p * width + j), even)
                odd = fma(splat(upper[p + 1, i]), load(upper, (p + 1) * width + j), odd)
            if i % 2:
                even = fma(splat(upper[i - 1, i]), load(upper, (i - 1) * width + j), even)
            store(row, j, load(row, j) - (even + odd))
        row[count + 1] += np.copysign(np.sqrt(columns.diag[index[i]]), row[count + 1])
        if not row[count + 1] * row[count + 1] < TRUSTED * row[i]:
            return False
        inverse = splat(1 / np.sqrt(row[i]))
        for j in range(first, count + 2, WIDTH):
            store(row, j, load(row, j) * inverse)
    return True


@step
def _qr(columns: Columns, y: Floats, index: Ints, upper: Floats, block: Floats) -> None:
    """Householder QR, which leaves a row of zeros for each dependent column."""
    count, n, data = len(index), row_count(columns), columns.data
    for i in range(count):
        for j in range(count + 1):
            upper[i, j] = 0.0
    for top in range(0, n, _ROWS):
        rows = min(_ROWS, n - top)
        for k in range(count):
            j = index[k]
            for i in range(rows):
                entry = data[j, top + i] if columns.transposed else data[top + i, j]
                block[k, i] = entry * columns.scale[j]
        for i in range(rows):
            block[count, i] = y[top + i]
        _absorb(upper, block, rows, 0, count)
    for k in range(count):
        if upper[k, k] ** 2 <= DEPENDENT**2 * columns.diag[index[k]]:
            # The rest of its row is still data on the later columns.
            for j in range(k, count + 1):
                block[j, 0], upper[k, j] = upper[k, j], 0.0
            _absorb(upper, block, 1, k + 1, count)


@step
def _absorb(upper: Floats, block: Floats, rows: int, first: int, count: int) -> None:
    """Reflect the first `rows` rows in `block` into `upper`, from the column `first` on."""
    filled = rows + -rows % WIDTH
    for k in range(first, count + 1):
        for i in range(rows, filled):
            block[k, i] = 0.0
    for k in range(first, count):
        below = _dot(block, k, k, filled)
        # Rounding's leftovers shrink from column to column, and would soon underflow.
        if below <= 1e-60 * upper[k, k] ** 2 or below < 1e-290:
            continue
        diagonal = -np.copysign(np.sqrt(upper[k, k] ** 2 + below), upper[k, k])
        head = upper[k, k] - diagonal  # the reflector is (head, block[k])
        upper[k, k], inverse = diagonal, 1 / (diagonal * head)
        for j in range(k + 1, count + 1):
            weight = (head * upper[k, j] + _dot(block, k, j, filled)) * inverse
            upper[k, j] += weight * head
            for i in range(0, filled, WIDTH):
                at = j * _ROWS + i
                store(block, at, fma(splat(weight), load(block, k * _ROWS + i), load(block, at)))


@step
def _dot(block: Floats, k: int, j: int, rows: int) -> float:
    value = splat(0.0)
    for i in range(0, rows, WIDTH):
        value = fma(load(block, k * _ROWS + i), load(block, j * _ROWS + i), value)
    return float(total(value))
