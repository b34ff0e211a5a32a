"""Gaussian elimination that a depth-first search can undo, because it keeps every stage."""

from typing import NamedTuple

import numpy as np

from sparsesweep.common.arrays import Floats
from sparsesweep.solvers.linalg.jit import inlined
from sparsesweep.solvers.linalg.lanes import WIDTH, fma, load, padded, splat, store

#: A smaller pivot, on unit-norm columns, is lost in the Gram matrix's rounding.
LOST = 1e-13


class Stages(NamedTuple):
    """Row k of each array holds what is left of a matrix M and a vector v after k pivots.

    Pivots come in ascending order, and only the entries after the latest are kept up to date.
    """

    matrix: Floats  #: M, with rows of whole lanes
    factor: Floats  #: the rows of M's Cholesky factor
    diag: Floats
    vector: Floats
    gain: Floats  #: vᵀM⁻¹v over the pivots
    growth: Floats  #: the largest 1/pivot, or infinity once one is lost


def blank_stages(matrix: Floats, depth: int, d: int) -> Stages:
    """Room for `depth` pivots among d columns."""
    factor, diag, vector = np.zeros((3, depth + 1, padded(d)))
    return Stages(matrix, factor, diag, vector, np.zeros(depth + 1), np.ones(depth + 1))


@inlined
def eliminate(stages: Stages, k: int, j: int) -> None:
    """Make stage k + 1 from stage k, by a pivot on column j."""
    factor, width, pivot = stages.factor, stages.factor.shape[1], stages.diag[k, j]
    shrink = 1 / np.sqrt(pivot) if pivot > LOST else 0.0
    along = stages.vector[k, j] * shrink
    stages.gain[k + 1] = stages.gain[k] + along**2
    stages.growth[k + 1] = max(stages.growth[k], shrink**2) if shrink else np.inf
    for at in range(j + 1 - (j + 1) % WIDTH, width, WIDTH):
        row, here = load(stages.matrix, j * width + at), k * width + at
        for i in range(k):
            row = fma(splat(-factor[i, j]), load(factor, i * width + at), row)
        row = row * splat(shrink)
        store(factor, here, row)
        store(stages.diag, here + width, load(stages.diag, here) - row * row)
        store(stages.vector, here + width, fma(splat(-along), row, load(stages.vector, here)))
