"""The dictionary that greedy solvers pick from: A's columns at unit norm, centred or not.

A is never copied. Each entry is centred and scaled as it is read.
"""

import math
from typing import NamedTuple

import numpy as np
import scipy

from sparsesweep.common.arrays import EPS, Floats, Ints, read_only
from sparsesweep.solvers.linalg.columns import laid_out, scaled_gram
from sparsesweep.solvers.linalg.jit import inlined, step
from sparsesweep.solvers.linalg.lanes import WIDTH, fma, load, padded, prefetch, splat, total
from sparsesweep.solvers.linalg.products import GROUP as GROUP
from sparsesweep.solvers.linalg.products import STREAMS, add_products
from sparsesweep.solvers.problem import Matrix

#: About this many of a group's rows of the Gram matrix turn out to be of use.
USEFUL_ROWS = 3
#: Limits on ‖R⁻¹‖² that keep about 11 digits of a fit, and 9 in a sweep, which averages its errors.
MAX_CONDITION, MAX_CONDITION_IN_SWEEPS = 500.0, 5e4
#: If A lies by columns, it is read in tiles so that the vectors stay in the nearest cache.
TILE_ROWS, TILE_COLUMNS = 512, 32
#: The centred Gram matrix is summed over blocks of about this many entries.
GRAM_BLOCK = 2**17
#: Each further block rounds a QR factor once more, so those are as large as memory well allows.
QR_BLOCK = 2**22
#: Rotating a problem into its column space pays from this many rows for each column.
TALL = 8


class Dictionary(NamedTuple):
    """The working columns are ``(A[:, j] - shift[j]) * scale[j]``."""

    data: Floats  #: A, or Aᵀ if `transposed`
    transposed: bool
    shift: Floats  #: (d,)
    scale: Floats  #: (d,)
    diag: Floats  #: (d,) 1, or 0 for a column that can never be picked
    entry_error: Floats  #: (d,) the rounding error that centring exposes in a column's entries
    gram: Floats  #: (d, d or more), or empty if it was not formed
    rank: int  #: an upper bound
    tall: bool  #: whether it pays to be `rotated`
    rounding: float  #: a generous bound on the relative error of one inner product
    max_condition: float  #: the ‖R⁻¹‖² up to which inner products give good enough coefficients

    @classmethod
    def of(cls, matrix: Matrix, picks: int, *, centred: bool = False) -> Dictionary:
        """The dictionary for a job of so many `picks` in all."""
        (n, d), passes = matrix.A.shape, picks / USEFUL_ROWS
        pays = matrix.gram_pays(passes)
        if not centred and matrix.pays_with_others(passes):
            passes = math.inf
        data, transposed, scale, diag, gram, *_ = matrix.columns(0 if centred else passes)
        shift = error = np.zeros(d)
        if centred:
            shift, _, scale, diag, error = matrix.derived(_centring)
            error = error * scale
            if pays:
                gram = matrix.derived(_centred_gram)
        rank, rounding = n - centred, EPS * (16 + math.sqrt(n))
        tall = pays and rank >= TALL * d
        limit = MAX_CONDITION_IN_SWEEPS if matrix.reused else MAX_CONDITION
        return cls(data, transposed, shift, scale, diag, error, gram, rank, tall, rounding, limit)


def _centring(matrix: Matrix) -> Centring:
    return moments(matrix.A)


def _centred_gram(matrix: Matrix) -> Floats:
    # AᵀA − n·μμᵀ would cancel for a column whose mean dwarfs its spread.
    shift, _, scale, diag, _ = matrix.derived(_centring)
    d = len(shift)
    gram = np.zeros((d, padded(d)))
    size = max(d, GRAM_BLOCK // d)
    for start in range(0, len(matrix.A), size):
        block = matrix.A[start : start + size] - shift
        gram[:, :d] += block.T @ block
    return scaled_gram(gram, scale * diag, diag)


class Centring(NamedTuple):
    """For each column of an array."""

    mean: Floats
    squares: Floats  #: its squared norm once centred: 0 if only rounding is left
    scale: Floats  #: what brings that to 1, if it is not 0
    varies: Floats  #: 1, or 0 if it is
    error: Floats  #: the rounding error of an entry about as large as the mean


def moments(A: Floats) -> Centring:
    found = np.zeros((len(Centring._fields), A.shape[1]))
    data, by_rows = laid_out(A.T)  # so that a single column is read by lanes
    _moments(data, not by_rows, found)
    return Centring(found[0], found[1], found[2], found[3], found[4])


@step
def _moments(data: Floats, transposed: bool, out: Floats) -> None:
    """Fill the rows of `out`, which start as zeros, with the fields of `Centring`."""
    mean, squares, sums = out[0], out[1], out[2]
    n = data.size // len(mean)
    for _ in range(2):  # the second round measures from the first one's mean, and corrects it
        for j in range(len(mean)):
            sums[j] = squares[j] = 0.0
        if transposed:
            for j in range(len(mean)):
                sums[j], squares[j] = _deviations(data[j], mean[j])
        else:
            for i in range(n):
                for j in range(len(mean)):
                    deviation = data[i, j] - mean[j]
                    sums[j] += deviation
                    squares[j] += deviation * deviation
        for j in range(len(mean)):
            mean[j] += sums[j] / n
    for j in range(len(mean)):
        centred = squares[j] - sums[j] ** 2 / n
        out[4, j] = error = 2 * EPS * abs(mean[j])
        if centred > n * (2 * error) ** 2:
            squares[j], out[2, j], out[3, j] = centred, 1 / np.sqrt(centred), 1.0
        else:
            squares[j], out[2, j] = 0.0, 1.0


@step
def _deviations(column: Floats, mean: float) -> tuple[float, float]:
    whole = len(column) & -WIDTH
    lane_sums = lane_squares = splat(0.0)
    for i in range(0, whole, WIDTH):
        lanes = load(column, i) - splat(mean)
        lane_sums, lane_squares = lane_sums + lanes, fma(lanes, lanes, lane_squares)
    sums, squares = total(lane_sums), total(lane_squares)
    for i in range(whole, len(column)):
        sums, squares = sums + (column[i] - mean), squares + (column[i] - mean) ** 2
    return sums, squares


def correlate_all(atoms: Dictionary, vectors: Floats) -> Floats:
    """The inner products (m, d) of the working columns with `vectors` (m, n)."""
    m, n = vectors.shape
    groups = np.zeros((m + -m % GROUP, n))
    groups[:m] = vectors
    out = np.empty((len(groups), len(atoms.scale)))
    for first in range(0, m, GROUP):
        correlate_group(atoms, groups[first : first + GROUP], out[first : first + GROUP])
    return out[:m]


@inlined
def copy_atom(atoms: Dictionary, j: int, out: Floats) -> None:
    """Put working column j at the start of `out`."""
    _copy_centred(atoms, j, atoms.scale[j], out)


@inlined
def _copy_centred(atoms: Dictionary, j: int, scale: float, out: Floats) -> None:
    data, shift = atoms.data, atoms.shift[j]
    if atoms.transposed:
        for i in range(data.shape[1]):
            out[i] = (data[j, i] - shift) * scale
    else:
        for i in range(data.shape[0]):
            out[i] = (data[i, j] - shift) * scale


@inlined
def gram_rows(atoms: Dictionary, group: Ints, vectors: Floats, out: Floats) -> None:
    """Set `out` (4, d) to rows of the Gram matrix. They are a `RunningGram`'s, to the bit."""
    for c in range(GROUP):
        _copy_centred(atoms, group[c], 1.0, vectors[c])
    correlate_group(atoms, vectors, out)
    for c in range(GROUP):
        scale = atoms.scale[group[c]]
        for j in range(out.shape[1]):
            out[c, j] *= scale


@step
def correlate_group(atoms: Dictionary, vectors: Floats, out: Floats) -> None:
    """Set `out` (4, d) to the inner products with `vectors` (4, n or more), in one pass over A."""
    for c in range(GROUP):
        for j in range(out.shape[1]):
            out[c, j] = 0.0
    if atoms.transposed:
        _by_columns(atoms.data, atoms.shift, vectors, out)
    else:
        for top in range(0, len(atoms.data), STREAMS):
            rows = atoms.data[top : top + STREAMS]
            add_products(rows, atoms.shift, vectors, top, out, out.shape[1])
    for c in range(GROUP):
        for j in range(out.shape[1]):
            out[c, j] *= atoms.scale[j] * atoms.diag[j]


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


def rotated(atoms: Dictionary, y: Floats) -> tuple[Dictionary, Floats]:
    """R and Qᵀy for the centred columns QR and right-hand sides y (m, n), by blocks of rows.

    A last row, 0 in R, holds the norm of the part of y that no x can fit. Unless A is tall, and the
    job was worth a Gram matrix, that does not pay, and the problem is returned as it is.
    """
    if not atoms.tall:
        return atoms, y
    A, d = atoms.data.T if atoms.transposed else atoms.data, len(atoms.scale)
    R, inside, outside = np.empty((0, d)), np.empty((len(y), 0)), np.zeros(len(y))
    size = max(QR_BLOCK // d, TALL * d)
    for start in range(0, len(A), size):
        rows = slice(start, start + size)
        block = np.vstack([R, (A[rows] - atoms.shift) * atoms.diag])
        reflectors, R = scipy.linalg.qr(block, mode="raw", overwrite_a=True, check_finite=False)
        stacked = np.hstack([inside, y[:, rows]])
        for t, target in enumerate(stacked):  # singly, so that its neighbours change no rounding
            stacked[t] = scipy.linalg.lapack.dormqr("L", "T", *reflectors, target, 1)[0]
            outside[t] += np.square(stacked[t, d:]).sum()
        inside = stacked[:, :d]
    data = read_only(np.ascontiguousarray(np.vstack([R, np.zeros(d)])))
    small = atoms._replace(data=data, transposed=False, shift=np.zeros(d))
    return small, np.column_stack([inside, np.sqrt(outside)])
