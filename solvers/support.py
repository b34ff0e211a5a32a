"""Judging an estimate: which entries count as its support, and whether it has diverged."""

import numpy as np

from sparsesweep.common.arrays import EPS, Floats, Ints
from sparsesweep.solvers.linalg.columns import Columns, mix
from sparsesweep.solvers.linalg.jit import inlined, step
from sparsesweep.solvers.linalg.vectors import dot
from sparsesweep.solvers.problem import Batch
from sparsesweep.solvers.results import DIVERGED, SAME_LOSS, Estimates, Path


@step
def find_support(column: Ints, coef: Floats, weight: Floats, residue: float, out: Ints) -> int:
    """Put in `out` the columns whose entries reach `residue` times the largest; count them.

    ``coef[k] * weight[column[k]]`` is the entry on a unit-norm column.
    """
    biggest = 0.0
    for k in range(len(column)):
        biggest = max(biggest, abs(coef[k]) * weight[column[k]])
    size = 0
    for k in range(len(column)):
        entry = abs(coef[k]) * weight[column[k]]
        if entry > 0 and entry >= residue * biggest:
            out[size] = column[k]
            size += 1
    return size


def mark_diverged(batch: Batch, path: Path) -> int:
    """End as diverged each estimate that is not finite, or fits worse than x = 0. Count them."""
    columns, found = batch.matrix.columns_at_hand(), path.estimates
    scratch = np.empty(found.coef.shape[2]), np.empty(len(batch.matrix.A))
    rescale = path.scale / columns.scale
    return _mark_diverged(columns, batch.corr, batch.energy, rescale, found, *scratch)


@step
def _mark_diverged(
    columns: Columns,
    corr: Floats,
    energy: Floats,
    rescale: Floats,
    found: Estimates,
    x: Floats,
    image: Floats,
) -> int:
    count = 0
    for t in range(len(energy)):
        for level in range(found.size.shape[1]):
            row = min(level, found.column.shape[1] - 1)  # a nested path has one
            index = found.column[t, row, : found.size[t, level]]
            # ‖y − Ax‖² ≤ ‖y‖² just if ‖Ax‖² ≤ 2xᵀAᵀy.
            limit = SAME_LOSS * energy[t]
            for k in range(len(index)):
                x[k] = found.coef[t, level, k] * rescale[index[k]]
                limit += 2 * x[k] * corr[t, index[k]]
            if len(index) and not _image_within(columns, index, x, limit, image):
                found.outcome[t, level], found.size[t, level] = DIVERGED, 0
                count += 1
    return count


@inlined
def _image_within(columns: Columns, index: Ints, x: Floats, limit: float, image: Floats) -> bool:
    """Whether ‖Ax‖² ≤ `limit` < ∞: by the Gram matrix if that is sure of it, or else by A."""
    if not limit < np.inf:
        return False
    if len(columns.gram):
        squares = size = 0.0
        for k in range(len(index)):
            row, before = columns.gram[index[k]], 0.0
            for i in range(k):
                before += row[np.uintp(index[i])] * x[i]
            squares += x[k] * (2 * before + row[index[k]] * x[k])
            size += abs(x[k]) * np.sqrt(row[index[k]])
        if squares + (len(image) + len(index)) * EPS * size * size <= limit:
            return True
    mix(columns, index, x, image)
    return dot(image, image) <= limit
