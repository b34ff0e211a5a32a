"""Products with the working columns, whichever way A lies in memory."""

import numpy as np

from sparsesweep.common.arrays import Floats, Ints
from sparsesweep.solvers.jit import kernel, step
from sparsesweep.solvers.problem import Columns


@step
def row_count(columns: Columns) -> int:
    """n, the length of a column."""
    return int(columns.data.shape[1] if columns.transposed else columns.data.shape[0])


@step
def mix(columns: Columns, index: Ints, weights: Floats, out: Floats) -> None:
    """Set `out` (n,) to the sum of `weights` times the working columns at `index`."""
    data, scale = columns.data, columns.scale
    if columns.transposed:
        out[:] = 0.0
        for k in range(len(index)):
            j, weight = index[k], weights[k] * scale[index[k]]
            for i in range(data.shape[1]):
                out[i] += weight * data[j, i]
    else:
        for i in range(data.shape[0]):
            value = 0.0
            for k in range(len(index)):
                value += weights[k] * scale[index[k]] * data[i, index[k]]
            out[i] = value


@kernel
def correlate(columns: Columns, vector: Floats, out: Floats) -> None:
    """Set ``out[:d]`` to the inner products of the working columns with `vector` (n,)."""
    d = len(columns.scale)
    if columns.transposed:
        np.dot(columns.data, vector, out[:d])
    else:
        np.dot(vector, columns.data, out[:d])
    for j in range(d):
        out[j] *= columns.scale[j]
