"""Vector arithmetic for kernels.

Vectors are contiguous. A routine that works "by lanes" rounds the length of `out` up to whole
lanes, so every argument must have that much room. `out` may be one of the inputs.
"""

import numpy as np

from sparsesweep.common.arrays import Floats, Ints, aligned
from sparsesweep.solvers.linalg.jit import inlined, part
from sparsesweep.solvers.linalg.lanes import WIDTH, fma, load, padded, splat, store, total

#: A squared norm that subtraction has brought down by this factor is measured afresh.
STALE = 1e-8


def zero_rows(count: int, length: int) -> Floats:
    """A matrix of zeros whose rows hold at least `length` entries, and each start a cache line."""
    # An odd number of lines to a row keeps the rows out of one another's cache sets.
    rows = aligned(count, padded(length) | WIDTH)
    rows.fill(0.0)
    return rows


@inlined
def dot(x: Floats, y: Floats) -> float:
    """The inner product over the length of x, which may be any."""
    whole, sums = len(x) & -WIDTH, splat(0.0)
    for j in range(0, whole, WIDTH):
        sums = fma(load(x, j), load(y, j), sums)
    value: float = total(sums)
    for j in range(len(x) & (WIDTH - 1)):
        value += x[np.uintp(whole + j)] * y[np.uintp(whole + j)]
    return value


@inlined
def axpy(a: float, x: Floats, y: Floats, out: Floats) -> None:
    """``out = a·x + y``, by lanes."""
    for j in range(0, len(out), WIDTH):
        store(out, j, fma(splat(a), load(x, j), load(y, j)))


@inlined
def scale(a: float, x: Floats, out: Floats) -> None:
    """``out = a·x``, by lanes."""
    for j in range(0, len(out), WIDTH):
        store(out, j, splat(a) * load(x, j))


@inlined
def clear(out: Floats) -> None:
    """``out = 0``, by lanes."""
    for j in range(0, len(out), WIDTH):
        store(out, j, splat(0.0))


@inlined
def copy(x: Floats | Ints, out: Floats | Ints) -> None:
    """Copy x, of any length, to the start of `out`. Slice assignment is far slower to compile."""
    for j in range(len(x)):
        out[j] = x[j]


@part
def add_rows(a: float, weights: Floats, rows: Floats, index: Ints | None, out: Floats) -> None:
    """``out += a·(weights @ rows[index])``, by lanes; with no `index`, the first rows.

    A 1-D `rows` is read as rows as long as `out`, lying end to end.
    """
    count, stride = len(weights), rows.shape[-1] if rows.ndim == 2 else len(out)
    for k in range(0, count - 3, 4):
        p, q = _row(index, k) * stride, _row(index, k + 1) * stride
        r, s = _row(index, k + 2) * stride, _row(index, k + 3) * stride
        wp, wq = splat(a * weights[k]), splat(a * weights[k + 1])
        wr, ws = splat(a * weights[k + 2]), splat(a * weights[k + 3])
        for j in range(0, len(out), WIDTH):
            value = fma(wq, load(rows, q + j), wp * load(rows, p + j))
            value = fma(ws, load(rows, s + j), fma(wr, load(rows, r + j), value))
            store(out, j, load(out, j) + value)  # last, so that a pass need not wait for another
    for k in range(count & -4, count):
        p, wp = _row(index, k) * stride, splat(a * weights[k])
        for j in range(0, len(out), WIDTH):
            store(out, j, fma(wp, load(rows, p + j), load(out, j)))


@inlined
def _row(index: Ints | None, k: int) -> int:
    if index is None:
        return k
    return int(index[k])
