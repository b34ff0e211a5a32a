"""Gram matrices whose columns fall into a few groups of interchangeable ones.

M(ε) has two groups, true columns and decoys, and an orthogonal design has one. Off the diagonal,
an entry then depends only on the groups of its row and column, and a product costs O(d).
"""

import numpy as np

from sparsesweep.common.arrays import Floats
from sparsesweep.solvers.linalg.jit import inlined
from sparsesweep.solvers.linalg.lanes import WIDTH, fma, load, splat, store, total
from sparsesweep.solvers.problem import Matrix

_MOST_GROUPS = 4
MOST_ROWS = 1 + 2 * _MOST_GROUPS
#: With fewer columns there is nothing to gain.
_FEWEST_COLUMNS = 16
#: Entries this close, beside the diagonal, differ by rounding alone.
_SAME = 1e-14

NO_GROUPS = np.empty((0, 0))


def find_groups(matrix: Matrix) -> Floats:
    """The Gram matrix as diag(rows[0]) + Σ outer(rows[2g + 1], rows[2g + 2]), or `NO_GROUPS`."""
    gram, d = matrix.gram, len(matrix.diag)
    slack = _SAME * matrix.diag[0]
    if d < _FEWEST_COLUMNS or np.ptp(matrix.diag) > slack:
        return NO_GROUPS
    groups: list[list[int]] = []
    for j in range(d):
        group = next((group for group in groups if _alike(gram, group[0], j, slack)), None)
        if group:
            group.append(j)
        elif len(groups) < _MOST_GROUPS:
            groups.append([j])
        else:
            return NO_GROUPS
    rows = np.zeros((1 + 2 * len(groups), gram.shape[1]))
    for group, shared, members in zip(groups, rows[1::2], rows[2::2], strict=True):
        shared[:] = gram[group[0]]
        shared[group] = gram[group[0], group[-1]]
        members[group] = 1.0
        rows[0, group] = matrix.diag[group] - shared[group]
    return rows


def _alike(gram: Floats, i: int, j: int, slack: float) -> bool:
    """Whether columns i and j have the same inner product with each of the others."""
    difference = np.abs(gram[i] - gram[j])
    difference[i] = difference[j] = 0.0
    return bool(difference.max() <= slack)


@inlined
def grouped_times(rows: Floats, count: int, vector: Floats, out: Floats) -> None:
    """Set `out` to the Gram matrix times `vector`, given its `count` rows, lying end to end."""
    width = len(out)
    for j in range(0, width, WIDTH):
        store(out, j, load(rows, j) * load(vector, j))
    for shared in range(width, count * width, 2 * width):
        sums = splat(0.0)
        for j in range(0, width, WIDTH):
            sums = fma(load(rows, shared + width + j), load(vector, j), sums)
        sums = splat(total(sums))
        for j in range(0, width, WIDTH):
            store(out, j, fma(sums, load(rows, shared + j), load(out, j)))
