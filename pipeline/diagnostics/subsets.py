"""Test every set of s columns at a few operations each, by sharing Cholesky factors."""

import numpy as np

from sparsesweep.common.arrays import Floats, Ints
from sparsesweep.solvers.linalg.cholesky import eliminated
from sparsesweep.solvers.linalg.jit import inlined, kernel
from sparsesweep.solvers.linalg.lanes import WIDTH, load, splat, store


@kernel
def next_indefinite(gram: Floats, sign: float, shift: float, chosen: Ints) -> int:
    """Find a principal block of sign·(gram − shift·I) that is not positive definite.

    Sets of len(chosen) columns are visited in lexicographic order, from `chosen` on. The first
    block that fails is left at the start of `chosen`, and its size returned: 0 if none fails.
    Loads of lanes run on into the next row of `gram`, so rows shorter than `WIDTH` must be padded.
    """
    d, s = len(gram), len(chosen)
    # Row k of `pivots` is the diagonal of the Schur complement of the first k columns chosen.
    factor, pivots = np.zeros((s, d + WIDTH)), np.zeros((s, d + WIDTH))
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
            rest, failures = pivots[k, p:d], 0
            for j in range(len(rest)):
                failures += rest[j] <= 0
            chosen[k], resuming = p + 1 if failures else d, False
        else:
            _eliminate(gram, sign, factor, pivots, k, p)
            k += 1
            chosen[k] = max(chosen[k], p + 1) if resuming else p + 1
    return 0


@inlined
def _eliminate(gram: Floats, sign: float, factor: Floats, pivots: Floats, k: int, p: int) -> None:
    """Step k of Cholesky, with pivot p, on the columns after p."""
    width, inverse = factor.shape[1], splat(1 / np.sqrt(pivots[k, p]))
    for at in range((p + 1) & -WIDTH, len(gram), WIDTH):
        entries = splat(sign) * load(gram, p * gram.shape[1] + at)
        row = eliminated(entries, factor, k, p, at) * inverse
        store(factor, k * width + at, row)
        store(pivots, (k + 1) * width + at, load(pivots, k * width + at) - row * row)
