"""The factor R of the picks, A_S = QR, and the coefficients that it gives at every level."""

from typing import NamedTuple

import numpy as np

from sparsesweep.common.arrays import Floats, aligned
from sparsesweep.solvers.linalg.jit import inlined, part
from sparsesweep.solvers.linalg.lanes import (
    WIDTH,
    fma,
    load,
    padded,
    splat,
    store,
    total,
    where_at_least,
)
from sparsesweep.solvers.results import Estimates

#: A loss from ‖y‖² − ‖z‖² errs by about eps·‖x‖², so it is withheld past this ‖x‖²/‖y‖².
CANCELLATION = 1e3


class Triangle(NamedTuple):
    """Its arrays are padded to whole lanes, and every entry is finite."""

    above: Floats  #: (steps, steps); row k holds −R[:k, k]
    shrink: Floats  #: (steps,) 1/R[k, k]
    probe: Floats  #: (steps,) see `amplification`
    z: Floats  #: (targets, steps) Qᵀy
    loss: Floats  #: (targets, steps + 1) after each number of picks
    x: Floats  #: ((steps + 1)·lanes,) room for the coefficients of several levels


def blank_triangle(steps: int, targets: int) -> Triangle:
    """Room for `steps` picks."""
    size = padded(steps)
    above = aligned(size, size)
    above.fill(0.0)
    shrink, probe, z = np.zeros(size), np.zeros(size), np.zeros((targets, size))
    return Triangle(
        above, shrink, probe, z, np.empty((targets, size + 1)), aligned(size + 1, WIDTH).ravel()
    )


@inlined
def amplification(factor: Triangle, k: int, shrink: float) -> float:
    """Estimate how much pick k, whose column of R is in place, magnifies rounding errors.

    As in LINPACK's condition estimate, solve Rᵀv = ±1 with each sign chosen to make v grow.
    A small pivot alone can miss a large ‖R⁻¹‖.
    """
    factor.probe[k] = 0.0
    sums, row = splat(0.0), k * factor.above.shape[1]
    for i in range(0, k, WIDTH):
        sums = fma(load(factor.above, row + i), load(factor.probe, i), sums)
    known = total(sums)
    size: float = (1.0 + abs(known)) * shrink
    factor.probe[k] = size if known > 0 else -size
    return size


@part
def write_coefficients(factor: Triangle, target: int, first: int, out: Estimates, t: int) -> None:
    """Fill the coefficients and losses of row t, for the levels from `first` on."""
    x, spare, levels = factor.x, len(factor.x) - WIDTH, out.size.shape[1]
    for start in range(first, levels, WIDTH):
        count = min(WIDTH, levels - start)
        for lane in range(WIDTH):
            x[spare + lane] = out.size[t, start + lane] if lane < count else 0
        _back_substitute(factor, factor.z[target], out.size[t, start + count - 1])
        for lane in range(count):
            size, coef, solved = out.size[t, start + lane], out.coef[t, start + lane], x[lane:]
            for i in range(size):
                coef[i] = solved[i * WIDTH]
            sound = x[spare + lane] <= CANCELLATION * factor.loss[target, 0]
            out.loss[t, start + lane] = max(factor.loss[target, size], 0.0) if sound else np.nan


@inlined
def _back_substitute(factor: Triangle, z: Floats, most: int) -> None:
    """Solve Rx = z with a level in each lane, four rows at a time.

    The end of x holds the levels' sizes, and is left holding their ‖x‖². Past its size a lane
    holds zeros, which add nothing: no level's rounding depends on the others.
    """
    above, shrink, x = factor.above, factor.shrink, factor.x
    spare, zero = len(x) - WIDTH, splat(0.0)
    sizes, squares = load(x, spare), zero
    top = (most + 3) // 4 * 4
    for i in range(top - 4, -1, -4):
        a = where_at_least(sizes, splat(i + 1.0), splat(z[i]), zero)
        b = where_at_least(sizes, splat(i + 2.0), splat(z[i + 1]), zero)
        c = where_at_least(sizes, splat(i + 3.0), splat(z[i + 2]), zero)
        e = where_at_least(sizes, splat(i + 4.0), splat(z[i + 3]), zero)
        for j in range(top - 1, i + 3, -1):
            known, r = load(x, j * WIDTH), above[np.uintp(j), i:]
            a, b = fma(splat(r[0]), known, a), fma(splat(r[1]), known, b)
            c, e = fma(splat(r[2]), known, c), fma(splat(r[3]), known, e)
        e, r = e * splat(shrink[i + 3]), above[i + 3, i:]
        a, b, c = fma(splat(r[0]), e, a), fma(splat(r[1]), e, b), fma(splat(r[2]), e, c)
        c, r = c * splat(shrink[i + 2]), above[i + 2, i:]
        a, b = fma(splat(r[0]), c, a), fma(splat(r[1]), c, b)
        b = b * splat(shrink[i + 1])
        a = fma(splat(above[i + 1, i]), b, a) * splat(shrink[i])
        store(x, i * WIDTH, a)
        store(x, (i + 1) * WIDTH, b)
        store(x, (i + 2) * WIDTH, c)
        store(x, (i + 3) * WIDTH, e)
        squares = squares + (a * a + b * b + c * c + e * e)
    store(x, spare, squares)
