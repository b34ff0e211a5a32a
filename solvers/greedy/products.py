"""Products of the working columns with four vectors, which cost little more than with one."""

import numpy as np

from sparsesweep.common.arrays import Floats
from sparsesweep.solvers.greedy.design import Design
from sparsesweep.solvers.linalg.jit import inlined, step
from sparsesweep.solvers.linalg.lanes import WIDTH, fma, load, prefetch, splat, store, total

GROUP = 4
#: Rows of A, if it lies by rows, that are read side by side.
STREAMS = 6
#: If it lies by columns, it is read in tiles so that the vectors stay in the nearest cache.
TILE_ROWS, TILE_COLUMNS = 512, 32


def correlate_all(design: Design, vectors: Floats) -> Floats:
    """The inner products (m, d) of the working columns with `vectors` (m, n)."""
    m, n = vectors.shape
    groups = np.zeros((m + -m % GROUP, n))
    groups[:m] = vectors
    out = np.empty((len(groups), len(design.scale)))
    for first in range(0, m, GROUP):
        correlate_group(design, groups[first : first + GROUP], out[first : first + GROUP])
    return out[:m]


@inlined
def copy_column(design: Design, j: int, out: Floats) -> None:
    """Put working column j at the start of `out`."""
    data, shift, scale = design.data, design.shift[j], design.scale[j]
    if design.transposed:
        for i in range(data.shape[1]):
            out[i] = (data[j, i] - shift) * scale
    else:
        for i in range(data.shape[0]):
            out[i] = (data[i, j] - shift) * scale


@step
def correlate_group(design: Design, vectors: Floats, out: Floats) -> None:
    """Set `out` (4, d) to the inner products with `vectors` (4, n or more), in one pass over A."""
    for c in range(GROUP):
        for j in range(out.shape[1]):
            out[c, j] = 0.0
    if design.transposed:
        _by_columns(design.data, design.shift, vectors, out)
    else:
        _by_rows(design.data, design.shift, vectors, out)
    for c in range(GROUP):
        for j in range(out.shape[1]):
            out[c, j] *= design.scale[j] * design.diag[j]


@inlined
def _by_rows(data: Floats, shift: Floats, vectors: Floats, out: Floats) -> None:
    n, d = data.shape
    whole = d - d % WIDTH
    for first in range(0, n, STREAMS):
        last = min(first + STREAMS, n)
        for j in range(0, whole, WIDTH):
            mean = load(shift, j)
            a, b = load(out, j), load(out, d + j)
            c, e = load(out, 2 * d + j), load(out, 3 * d + j)
            for row in range(first, last):
                i = np.uintp(row)
                entries = load(data, row * d + j) - mean
                prefetch(data, row * d + j + 24 * WIDTH)
                a = fma(splat(vectors[0, i]), entries, a)
                b = fma(splat(vectors[1, i]), entries, b)
                c = fma(splat(vectors[2, i]), entries, c)
                e = fma(splat(vectors[3, i]), entries, e)
            store(out, j, a)
            store(out, d + j, b)
            store(out, 2 * d + j, c)
            store(out, 3 * d + j, e)
        for j in range(whole, d):
            for row in range(first, last):
                for v in range(GROUP):
                    out[v, j] += vectors[v, row] * (data[row, j] - shift[j])


@inlined
def _by_columns(data: Floats, shift: Floats, vectors: Floats, out: Floats) -> None:
    d, n = data.shape
    whole, stride = n - n % WIDTH, vectors.shape[1]
    for left in range(0, d, TILE_COLUMNS):
        for first in range(0, whole, TILE_ROWS):
            for j in range(left, min(left + TILE_COLUMNS, d)):
                mean = splat(shift[j])
                a = b = c = e = splat(0.0)
                for i in range(first, min(first + TILE_ROWS, whole), WIDTH):
                    entries = load(data, j * n + i) - mean
                    prefetch(data, (j + 1) * n + i)
                    a = fma(load(vectors, i), entries, a)
                    b = fma(load(vectors, stride + i), entries, b)
                    c = fma(load(vectors, 2 * stride + i), entries, c)
                    e = fma(load(vectors, 3 * stride + i), entries, e)
                out[0, j] += total(a)
                out[1, j] += total(b)
                out[2, j] += total(c)
                out[3, j] += total(e)
        for j in range(left, min(left + TILE_COLUMNS, d)):
            for i in range(whole, n):
                for v in range(GROUP):
                    out[v, j] += vectors[v, i] * (data[j, i] - shift[j])
