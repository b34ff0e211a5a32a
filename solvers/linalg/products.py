"""Inner products with a matrix that lies by rows, each summed in one chain down the rows.

BLAS orders a sum by the shape of the whole job. Here an entry of AᵀA has the same bits whether it
is formed with its row alone, with all the others, or by adding rows of A to an earlier sum.
"""

import numpy as np

from sparsesweep.common.arrays import Floats
from sparsesweep.solvers.linalg.jit import inlined, step
from sparsesweep.solvers.linalg.lanes import WIDTH, fma, load, prefetch, splat, store
from sparsesweep.solvers.linalg.vectors import copy, zero_rows

#: Products with this many vectors cost little more than with one, since reading A takes the time.
GROUP = 4
#: Rows of A that are read side by side: from memory, and when they serve every group in turn.
STREAMS, PANEL = 6, 32
#: Cache lines that are on their way at once.
_PREFETCHED = 144


@inlined
def add_products(
    rows: Floats, shift: Floats | None, vectors: Floats, first: int, out: Floats, end: int
) -> None:
    """Add ``vectors[:, first:] @ (rows - shift)`` to the group `out`, in its first `end` places."""
    (count, d), width = rows.shape, out.shape[1]
    whole, reach = min(end, d & -WIDTH), _PREFETCHED // count * WIDTH
    for j in range(0, whole, WIDTH):
        a, b = load(out, j), load(out, width + j)
        c, e = load(out, 2 * width + j), load(out, 3 * width + j)
        for row in range(count):
            entries, i = load(rows, row * d + j), np.uintp(first + row)
            if shift is not None:
                entries = entries - load(shift, j)
            prefetch(rows, row * d + j + reach)
            a, b = fma(splat(vectors[0, i]), entries, a), fma(splat(vectors[1, i]), entries, b)
            c, e = fma(splat(vectors[2, i]), entries, c), fma(splat(vectors[3, i]), entries, e)
        store(out, j, a)
        store(out, width + j, b)
        store(out, 2 * width + j, c)
        store(out, 3 * width + j, e)
    for j in range(whole, end):
        for row in range(count):
            entry = rows[row, j] if shift is None else rows[row, j] - shift[j]
            for member in range(GROUP):
                out[member, j] += vectors[member, first + row] * entry


class RunningGram:
    """AᵀA, for matrices each of which is the first rows of the next. Only new rows are summed."""

    def __init__(self) -> None:
        self.rows = 0  #: that are in the sum

    def scaled(self, A: Floats, scale: Floats, diag: Floats, out: Floats) -> None:
        """Fill `out` with the inner products of the columns ``A[:, j] * scale[j]``."""
        if not 0 < self.rows <= len(A):
            self.rows, self._sums = 0, zero_rows(len(scale) + GROUP, len(scale))
        _add_rows(
            A[self.rows :], zero_rows(PANEL, len(scale)), np.empty((GROUP, PANEL)), self._sums
        )
        self.rows = len(A)
        _mirror(self._sums, scale, diag, out)


@step
def _add_rows(A: Floats, panel: Floats, vectors: Floats, sums: Floats) -> None:
    """Add the lower triangle of AᵀA to `sums`."""
    n, d = A.shape
    for top in range(0, n, PANEL):
        rows = panel[: n - top]
        for i in range(len(rows)):  # A's own rows may all fall in a few of the cache's sets
            copy(A[top + i], rows[i])
        for j in range(0, d, GROUP):
            for i in range(len(rows)):
                for member in range(GROUP):
                    vectors[member, i] = rows[i, np.uintp(j + member)]
            add_products(rows, None, vectors, 0, sums[j : j + GROUP], j + GROUP)


@step
def _mirror(sums: Floats, scale: Floats, diag: Floats, out: Floats) -> None:
    d = len(scale)
    for top in range(0, d, WIDTH):
        bottom = min(top + WIDTH, d)
        for i in range(top, bottom):
            for j in range(0, top, WIDTH):
                lanes = load(sums, i * sums.shape[1] + j) * load(scale, j) * splat(scale[i])
                store(out, i * out.shape[1] + j, lanes)
        for i in range(bottom):
            for j in range(np.uintp(top), np.uintp(bottom)):
                entry = sums[j, i] if i < top else sums[max(i, np.intp(j)), min(i, np.intp(j))]
                out[i, j] = entry * scale[j] * scale[i]
    for i in range(d):
        out[i, i] = diag[i]
        for j in range(d, out.shape[1]):
            out[i, j] = 0.0
