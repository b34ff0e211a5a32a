"""Least squares on given columns, for kernels: from the Gram matrix where that is accurate.

Both routes leave R of ``[A_S y] = QR`` in `Factor.upper`, and the coefficients follow from it.
"""

from typing import NamedTuple

import numpy as np

from sparsesweep.common.arrays import Floats, Ints
from sparsesweep.solvers.linalg.cholesky import back_substitute, factor_row
from sparsesweep.solvers.linalg.columns import Columns, copy_column, form_rows
from sparsesweep.solvers.linalg.jit import part
from sparsesweep.solvers.linalg.lanes import WIDTH
from sparsesweep.solvers.linalg.vectors import axpy, clear, copy, dot, zero_rows

#: The Gram matrix is trusted while its estimated 1/λmin, on unit-norm columns, is under this.
TRUSTED = 1e4
#: Up to this, one correction from the residual makes its solution as accurate as QR's.
_CORRECTABLE = 1e7
#: A column is dependent if its part orthogonal to the earlier ones is under this share of it.
DEPENDENT = 1e-9
#: A is read this many rows at a time, so that the memory does not grow with n.
_ROWS = 128


class Factor(NamedTuple):
    """Work space for `least_squares`."""

    upper: Floats
    block: Floats  #: some rows of ``[A_S y]``, transposed

    @classmethod
    def blank(cls, width: int) -> Factor:
        """Room for up to `width` columns."""
        return cls(zero_rows(width + 1, width + 2), zero_rows(width + 1, _ROWS))


@part
def least_squares(
    columns: Columns, y: Floats, corr: Floats, index: Ints, factor: Factor, coef: Floats
) -> int:
    """Put in `coef` the best fit to `y` by the working columns at `index`; return their rank.

    `corr` (d,) holds the columns' inner products with y. A column that is zero, or depends on
    those before it in `index`, gets a coefficient of exactly 0.
    """
    upper, count = factor.upper, len(index)
    condition = _cholesky(columns, corr, index, upper) if len(columns.gram) else np.inf
    if condition >= _CORRECTABLE:
        _qr(columns, y, index, upper, factor.block)
    elif condition >= TRUSTED:
        back_substitute(upper, count, coef)
        _correct(columns, y, index, coef, factor)
    return back_substitute(upper, count, coef)


@part
def _cholesky(columns: Columns, corr: Floats, index: Ints, upper: Floats) -> float:
    """Factor the Gram matrix and estimate its 1/λmin, or give up with infinity if that is too high.

    Pivots alone can hide that, so a further column solves Rᵀz = ±1, with the signs that make z
    grow (LINPACK's estimate of the condition).
    """
    count, condition = len(index), 0.0
    form_rows(columns, index)
    for i in range(count):
        row, products, first = upper[i], columns.gram[index[i]], i & -WIDTH
        clear(row[count & -WIDTH : count + 2])
        for j in range(np.uintp(first), np.uintp(count)):
            row[j] = products[np.uintp(index[j])]
        row[count] = corr[index[i]]
    for i in range(count):
        if not factor_row(upper, i, count, count + 2):
            return np.inf
        row = upper[i]
        row[count + 1] += np.copysign(np.sqrt(columns.diag[index[i]]) / row[i], row[count + 1])
        if not row[count + 1] * row[count + 1] < _CORRECTABLE:
            return np.inf
        condition = max(condition, row[count + 1] * row[count + 1])
    return condition


@part
def _correct(columns: Columns, y: Floats, index: Ints, coef: Floats, factor: Factor) -> None:
    """Add R⁻ᵀA_Sᵀr to Qᵀy, for the residual r of `coef`: the corrected seminormal equations."""
    upper, block, count = factor.upper, factor.block, len(index)
    gradient = upper[count]
    clear(gradient)
    for top in range(0, len(y), _ROWS):
        residual = block[count, : _read_rows(columns, y, index, top, block)]
        for k in range(count):
            axpy(-coef[k], block[k], residual, residual)
        for k in range(count):
            gradient[k] += dot(residual, block[k])
    for k in range(count):
        z, rest = gradient[k] / upper[k, k], gradient[k & -WIDTH : count]
        axpy(-z, upper[k, k & -WIDTH :], rest, rest)
        upper[k, count] += z


@part
def _read_rows(columns: Columns, y: Floats, index: Ints, top: int, block: Floats) -> int:
    """Fill `block` with the rows of ``[A_S y]`` from `top` on, and return how many it took."""
    rows = min(_ROWS, len(y) - top)
    for k in range(len(index)):
        copy_column(columns, index[k], top, block[k, :rows])
    copy(y[top : top + rows], block[len(index)])
    return rows


@part
def _qr(columns: Columns, y: Floats, index: Ints, upper: Floats, block: Floats) -> None:
    """Householder QR, which leaves a row of zeros for each dependent column."""
    count = len(index)
    for i in range(count):
        for j in range(count + 1):
            upper[i, j] = 0.0
    for top in range(0, len(y), _ROWS):
        _absorb(upper, block, _read_rows(columns, y, index, top, block), int(np.intp(0)), count)
    for k in range(count):
        if upper[k, k] ** 2 <= DEPENDENT**2 * columns.diag[index[k]]:
            # The rest of its row is still data on the later columns.
            for j in range(k, count + 1):
                block[j, 0], upper[k, j] = upper[k, j], 0.0
            _absorb(upper, block, int(np.intp(1)), k + 1, count)


@part
def _absorb(upper: Floats, block: Floats, rows: int, first: int, count: int) -> None:
    """Reflect the first `rows` rows in `block` into `upper`, from the column `first` on."""
    filled = rows + -rows % WIDTH
    for k in range(first, count + 1):
        for i in range(rows, filled):
            block[k, i] = 0.0
    for k in range(first, count):
        tail = block[k, :filled]
        below = dot(tail, tail)
        # Rounding's leftovers shrink from column to column, and would soon underflow.
        if below <= 1e-60 * upper[k, k] ** 2 or below < 1e-290:
            continue
        diagonal = -np.copysign(np.sqrt(upper[k, k] ** 2 + below), upper[k, k])
        head = upper[k, k] - diagonal  # the reflector is (head, tail)
        upper[k, k], inverse = diagonal, 1 / (diagonal * head)
        for j in range(k + 1, count + 1):
            weight = (head * upper[k, j] + dot(tail, block[j])) * inverse
            upper[k, j] += weight * head
            axpy(weight, tail, block[j], block[j, :filled])
