"""Test every set of s columns at a few operations each, by sharing Cholesky factors."""

import numpy as np

from sparsesweep.common.arrays import Floats, Ints
from sparsesweep.solvers.linalg.jit import kernel, step


@kernel
def next_indefinite(gram: Floats, sign: float, shift: float, chosen: Ints) -> int:
    """Find a principal block of sign·(gram − shift·I) that is not positive definite.

    Sets of len(chosen) columns are visited in lexicographic order, from `chosen` on. The first
    block that fails is left at the start of `chosen`, and its size returned: 0 if none fails.
    """
    d, s = len(gram), len(chosen)
    # Row k of `pivots` is the diagonal of the Schur complement of the first k columns chosen.
    factor, pivots = np.empty((s, d)), np.empty((s, d))
    for j in range(d):
        pivots[0, j] = sign * (gram[j, j] - shift)
    k, resuming = 0, True
    while k >= 0:
        p = chosen[k]
        if p > d - (s - k):
            k -= 1
            if k >= 0:
                chosen[k] += 1
        elif pivots[k, p] <= 0:
            return k + 1
        elif k == s - 1:
            rest, failures = pivots[k, p:], 0
            for j in range(len(rest)):
                failures += rest[j] <= 0
            chosen[k], resuming = p + 1 if failures else d, False
        else:
            _eliminate(gram[p, p + 1 :], sign, factor, pivots, k, p)
            k += 1
            chosen[k] = max(chosen[k], p + 1) if resuming else p + 1
    return 0


@step
def _eliminate(
    products: Floats, sign: float, factor: Floats, pivots: Floats, k: int, p: int
) -> None:
    """Step k of Cholesky, with pivot p, on the columns after p. Slices let the loops vectorise."""
    row = factor[k, p + 1 :]
    for j in range(len(row)):
        row[j] = sign * products[j]
    for i in range(k):
        weight, earlier = factor[i, p], factor[i, p + 1 :]
        for j in range(len(row)):
            row[j] -= weight * earlier[j]
    shrink, before, after = 1 / np.sqrt(pivots[k, p]), pivots[k, p + 1 :], pivots[k + 1, p + 1 :]
    for j in range(len(row)):
        row[j] *= shrink
        after[j] = before[j] - row[j] * row[j]
