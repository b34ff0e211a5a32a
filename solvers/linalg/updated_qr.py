"""A QR factorisation that follows a matrix B as its rows and columns come and go.

Plane rotations make each change in O(k²), and stay backward stable however near to singular B has
been, which an updated inverse does not. B is k×k, or has one more row between two changes. A row
or column is added at the end, and the last takes the place of one that is dropped.
"""

from typing import Any, NamedTuple

import numpy as np

from sparsesweep.common.arrays import WIDTH, Floats, Ints
from sparsesweep.solvers.linalg.jit import inlined, part
from sparsesweep.solvers.linalg.lanes import fma, load, splat, store
from sparsesweep.solvers.linalg.vectors import axpy, clear, dot, zero_rows


class UpdatedQR(NamedTuple):
    """QᵀB = R, where R is upper triangular once its columns are put in `order`."""

    qt: Floats
    r: Floats
    order: Ints

    @classmethod
    def blank(cls, room: int) -> UpdatedQR:
        """Room for this many rows."""
        return cls(zero_rows(room, room), zero_rows(room, room), np.zeros(room, np.int64))


@part
def solve(qr: UpdatedQR, k: int, transposed: Any, b: Floats, x: Floats) -> None:
    """Solve Bx = b, or Bᵀx = b. It overwrites b."""
    for i in range(k, k + -k % WIDTH):
        b[i] = 0.0
    b, x = b[: k + -k % WIDTH], x[: k + -k % WIDTH]
    clear(x)
    if transposed:
        for i in range(k):
            value = b[qr.order[i]] * (1 / qr.r[i, qr.order[i]])
            axpy(-value, qr.r[i], b, b)
            axpy(value, qr.qt[i], x, x)
    else:
        for i in range(k - 1, -1, -1):
            x[qr.order[i]] = (dot(b, qr.qt[i]) - dot(x, qr.r[i])) * (1 / qr.r[i, qr.order[i]])


@part
def add_row(qr: UpdatedQR, k: int, row: Floats) -> None:
    """Add a row to a k×k matrix."""
    clear(qr.qt[k])
    clear(qr.r[k])
    qr.qt[k, k] = 1.0
    for i in range(k):
        qr.r[k, i] = row[i]
    for i in range(k):
        _rotate(qr, k + 1, qr.r, qr.order[i], i, k)


@part
def add_column(qr: UpdatedQR, k: int, column: Floats) -> None:
    """Add a column to a (k + 1)×k matrix."""
    qr.order[k] = k
    for i in range(k + 1):
        qr.r[i, k] = dot(column[: k + 1], qr.qt[i])


@part
def drop_column(qr: UpdatedQR, k: int, j: int) -> None:
    """Drop column j, to leave a (k + 1)×k matrix."""
    passed = False
    for i in range(k):
        passed |= qr.order[i] == j
        if passed:
            qr.order[i] = qr.order[i + 1]
            _rotate(qr, k + 1, qr.r, qr.order[i], i, i + 1)
    for i in range(k + 1):
        qr.r[i, j] = qr.r[i, k]
        qr.r[i, k] = 0.0
        if qr.order[i] == k:
            qr.order[i] = j


@part
def drop_row(qr: UpdatedQR, k: int, j: int) -> None:
    """Drop row j of a (k + 1)×k matrix, by gathering all of it in R's last row."""
    for i in range(k - 1, -1, -1):
        _rotate(qr, k + 1, qr.qt, j, k, i)
    for i in range(k):
        qr.qt[i, j] = qr.qt[i, k]
        qr.qt[i, k] = 0.0


@inlined
def _rotate(qr: UpdatedQR, size: int, matrix: Floats, j: int, kept: int, zeroed: int) -> None:
    """Rotate two rows of both factors, so that ``matrix[zeroed, j]`` becomes 0."""
    a, b = matrix[kept, j], matrix[zeroed, j]
    if abs(b) > 1e-150:
        shrink = 1 / np.sqrt(a * a + b * b)
        cos, sin = splat(a * shrink), splat(b * shrink)
        first, second = kept * qr.r.shape[1], zeroed * qr.r.shape[1]
        for at in range(0, size, WIDTH):
            _turn(qr.r, first + at, second + at, cos, sin)
            _turn(qr.qt, first + at, second + at, cos, sin)
    matrix[zeroed, j] = 0.0


@inlined
def _turn(matrix: Floats, first: int, second: int, cos: Any, sin: Any) -> None:
    x, y = load(matrix, first), load(matrix, second)
    store(matrix, first, fma(cos, x, sin * y))
    store(matrix, second, cos * y - sin * x)
