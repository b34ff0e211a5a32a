"""The working columns of a matrix, whichever way it lies in memory: products and Gram matrix."""

from typing import NamedTuple

import numpy as np

from sparsesweep.common.arrays import Bools, Floats, Ints, Numbers, aligned, read_only
from sparsesweep.solvers.linalg.jit import kernel, part, step
from sparsesweep.solvers.linalg.lanes import WIDTH, padded
from sparsesweep.solvers.linalg.products import GROUP, STREAMS, add_products
from sparsesweep.solvers.linalg.vectors import clear, copy, dot

NO_GRAM = np.empty((0, 0))


class Columns(NamedTuple):
    """What a kernel sees of a matrix: the working columns ``A[:, j] * scale[j]``."""

    data: Floats  #: A, or Aᵀ if `transposed`; C-contiguous and read-only
    transposed: bool
    scale: Floats  #: (d,)
    diag: Floats  #: (d,) squared norms of the working columns; 0 for a zero column
    #: (d, d padded with zeros to whole lanes), or empty if it was not formed.
    gram: Floats = NO_GRAM
    #: (d,) the rows of `gram` that `form_rows` has yet to fill; empty if it is whole or absent.
    missing: Bools = np.empty(0, np.bool_)
    spare: Floats = NO_GRAM  #: work space for `form_rows`


def laid_out(A: Numbers) -> tuple[Numbers, bool]:
    """`data` and `transposed`. A is copied only if it lies neither by rows nor by columns."""
    transposed = A.flags.fnc
    return read_only(A.T if transposed else np.ascontiguousarray(A)), transposed


def measure(data: Floats, transposed: bool, *, normalize: bool) -> tuple[Floats, Floats, Floats]:
    """The squared norms of A's columns, their `scale` and their `diag`."""
    out = np.empty((3, data.shape[not transposed]))
    _measure(data, transposed, normalize, out)
    return out[0], out[1], out[2]


@step
def _measure(data: Floats, transposed: bool, normalize: bool, out: Floats) -> None:
    squares = out[0]
    for j in range(len(squares)):
        squares[j] = dot(data[j], data[j]) if transposed else 0.0
    for i in range(0 if transposed else len(data)):
        for j in range(len(squares)):
            squares[j] += data[i, j] * data[i, j]
    for j in range(len(squares)):
        scaled = normalize and squares[j] > 0
        out[1, j], out[2, j] = (1 / np.sqrt(squares[j]), 1.0) if scaled else (1.0, squares[j])


@step
def row_count(columns: Columns) -> int:
    """n, the length of a column."""
    return int(columns.data.shape[1] if columns.transposed else columns.data.shape[0])


@part
def copy_column(columns: Columns, j: int, first: int, out: Floats) -> None:
    """Fill `out` with the working column j, from its row `first` on."""
    data, scale = columns.data, columns.scale[j]
    for i in range(len(out)):
        out[i] = (data[j, first + i] if columns.transposed else data[first + i, j]) * scale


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


@part
def form_rows(columns: Columns, index: Ints) -> None:
    """See to it that the Gram matrix, if there is one, has its rows at `index`."""
    count = p = q = r = s = 0
    for k in range(len(index) if len(columns.missing) else 0):
        if columns.missing[index[k]]:
            p, q, r, s, count = index[k], p, q, r, count + 1
        if count == GROUP or (count and k == len(index) - 1):
            _form_group(columns, (p, q, r, s))  # a short group is filled up with earlier rows
            count = 0


@part
def _form_group(columns: Columns, group: tuple[int, int, int, int]) -> None:
    (n, d), scale = columns.data.shape, columns.scale
    sums, vectors = columns.spare[:GROUP], columns.spare[GROUP:]
    for member in range(GROUP):
        clear(sums[member])
    for top in range(0, n, STREAMS):
        rows = columns.data[top : top + STREAMS]
        for member in range(GROUP):
            for i in range(len(rows)):
                vectors[member, i] = rows[i, group[member]]
        add_products(rows, None, vectors, 0, sums, d)
    for member in range(GROUP):
        i = group[member]
        clear(columns.gram[i, d & -WIDTH :])
        for j in range(d):
            columns.gram[i, j] = sums[member, j] * scale[j] * scale[i]
        columns.gram[i, i], columns.missing[i] = columns.diag[i], False


@part
def gram_row(columns: Columns, j: int, scratch: Floats, out: Floats) -> None:
    """Put row j of the Gram matrix in `out`. If that was not formed, it takes `scratch` (n,)."""
    if len(columns.gram):
        if len(columns.missing) and columns.missing[j]:
            _form_group(columns, (j, j, j, j))
        copy(columns.gram[j], out)
    else:
        copy_column(columns, j, int(np.intp(0)), scratch)
        correlate(columns, scratch, out)
        out[j] = columns.diag[j]


def gram_matrix(A: Floats, scale: Floats, diag: Floats) -> Floats:
    """Inner products of the columns ``A[:, j] * scale[j]``, with rows padded to whole lanes."""
    d = A.shape[1]
    # NumPy mirrors one triangle down the columns, which is slow if rows are 2ᵏ entries apart.
    products = aligned(d, padded(d) | WIDTH)
    np.matmul(A.T, A, out=products[:, :d])
    return scaled_gram(products, scale, diag)


def scaled_gram(products: Floats, scale: Floats, diag: Floats) -> Floats:
    """Turn `products` (d, padded d or more), in place, into the Gram matrix of scaled columns."""
    d, width = len(scale), padded(len(scale))
    gram = products.reshape(-1)[: d * width].reshape(d, width)
    _scale(products, scale, diag, gram)
    return gram


@step
def _scale(products: Floats, scale: Floats, diag: Floats, gram: Floats) -> None:
    for i in range(len(scale)):
        for j in range(len(scale)):
            gram[i, j] = products[i, j] * scale[j] * scale[i]
        for j in range(len(scale), gram.shape[1]):
            gram[i, j] = 0.0
        gram[i, i] = diag[i]
