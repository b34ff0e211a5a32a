"""Cholesky's factorisation M = RᵀR, a row at a time. R's rows are padded to whole lanes."""

from typing import Any

import numpy as np

from sparsesweep.common.arrays import Floats
from sparsesweep.solvers.linalg.jit import inlined, part
from sparsesweep.solvers.linalg.lanes import WIDTH, fma, load, splat, store
from sparsesweep.solvers.linalg.vectors import dot

#: This many rows are eliminated together, so that the earlier ones are read once for them all.
_PANEL = 4


@inlined
def eliminated(entries: Any, upper: Floats, k: int, pivot: int, at: int) -> Any:
    """The lanes `entries`, which are ``M[pivot, at:]``, once R's first k rows are taken out."""
    for i in range(k):
        entries = fma(splat(-upper[i, pivot]), load(upper, i * upper.shape[1] + at), entries)
    return entries


@inlined
def _eliminate_panel(upper: Floats, k: int, end: int) -> None:
    """Take R's first k rows out of the panel of rows that starts at k."""
    width = upper.shape[1]
    for at in range(k & -WIDTH, end, WIDTH):
        a = b = c = d = splat(0.0)
        for i in range(k):
            entries, weights = load(upper, i * width + at), upper[i, k:]
            a, b = fma(splat(weights[0]), entries, a), fma(splat(weights[1]), entries, b)
            c, d = fma(splat(weights[2]), entries, c), fma(splat(weights[3]), entries, d)
        here = k * width + at
        store(upper, here, load(upper, here) - a)
        store(upper, here + width, load(upper, here + width) - b)
        store(upper, here + 2 * width, load(upper, here + 2 * width) - c)
        store(upper, here + 3 * width, load(upper, here + 3 * width) - d)


@inlined
def factor_row(upper: Floats, k: int, rows: int, end: int) -> bool:
    """Turn ``upper[k, k:end]`` into R's row. False if its pivot is not positive.

    `upper` starts as the `rows` rows of M, and they must be taken in order.
    """
    row, first, top = upper[k], k & -WIDTH, k & -_PANEL
    if top + _PANEL > rows:
        top = 0
    elif k == top:
        _eliminate_panel(upper, k, end)
    for at in range(first, end, WIDTH):
        store(row, at, eliminated(load(row, at), upper[top:], k - top, k, at))
    if not row[k] > 0:
        return False
    inverse = splat(1 / np.sqrt(row[k]))
    for at in range(first, end, WIDTH):
        store(row, at, load(row, at) * inverse)
    return True


@inlined
def back_substitute(upper: Floats, k: int, out: Floats) -> int:
    """Solve Rx = z, where z is column k of `upper`, and return R's rank. A zero pivot gives 0."""
    rank = 0
    for i in range(k - 1, -1, -1):
        value = upper[i, k] - dot(upper[i, i + 1 : k], out[i + 1 : k])
        out[i] = value / upper[i, i] if upper[i, i] else 0.0
        rank += upper[i, i] != 0
    return rank


@part
def solve_definite(upper: Floats, k: int, out: Floats) -> bool:
    """Solve Mx = b, given ``[M b]`` in `upper`'s first k rows. False unless M is definite."""
    for i in range(k):
        if not factor_row(upper, i, k, k + 1):
            return False
    back_substitute(upper, k, out)
    return True
