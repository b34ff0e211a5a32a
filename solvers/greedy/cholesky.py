"""The fast step: the next row of a pivoted Cholesky factorisation of the Gram matrix G.

Row k is qₖᵀA = (G[pick] − Σᵢ R[i, k]·rowᵢ)/R[k, k].
"""

from typing import NamedTuple

import numpy as np

from sparsesweep.common.arrays import Floats, aligned
from sparsesweep.solvers.greedy.candidates import CORR, LEFT, Candidates
from sparsesweep.solvers.greedy.triangle import Triangle
from sparsesweep.solvers.linalg.jit import inlined
from sparsesweep.solvers.linalg.lanes import WIDTH, fma, load, prefetch, splat, store

#: Places summed together: enough independent sums to keep the processor's multipliers busy.
TILE = 4 * WIDTH


class Cholesky(NamedTuple):
    """The rows so far. One lane's places come first, for every row, then the next lane's."""

    rows: Floats  #: flat
    depth: int  #: room for this many rows


def blank_cholesky(d: int, steps: int) -> Cholesky:
    """Room for `steps` rows."""
    depth = steps | 1  # an odd stride spreads over the cache's sets
    return Cholesky(aligned(depth, d + -d % TILE).reshape(-1), depth)


@inlined
def first_entry(work: Cholesky, p: int) -> np.uintp:
    """Where row 0 has place p. Each later row has it `WIDTH` further on."""
    lane = p & (WIDTH - 1)
    return np.uintp((p - lane) * work.depth + lane)


@inlined
def take_column(work: Cholesky, k: int, p: int, last: int, out: Floats) -> None:
    """Put minus the first k rows' entries at place p in `out`, and move those at `last` there."""
    hole, end = work.rows[first_entry(work, p) :], work.rows[first_entry(work, last) :]
    for i in range(k):
        out[i] = -hole[i * WIDTH]
        hole[i * WIDTH] = end[i * WIDTH]


@inlined
def add_row(
    work: Cholesky,
    columns: Candidates,
    factor: Triangle,
    sums: Floats,
    done: int,
    k: int,
    live: int,
) -> None:
    """Finish row k from `sums`, which hold G[pick] and `done` terms, and update the columns."""
    rows, depth, table, weights = work.rows, work.depth, columns.table, factor.above[k]
    width, panel, end = table.shape[1], depth * WIDTH, (live - 1) & -WIDTH
    shrink, drop = splat(factor.shrink[k]), splat(-factor.z[0, k])
    for first in range(0, live, TILE):
        a, b = load(sums, first), load(sums, min(first + WIDTH, end))
        c, e = load(sums, min(first + 2 * WIDTH, end)), load(sums, min(first + 3 * WIDTH, end))
        for lanes in range(0, TILE, WIDTH):
            prefetch(sums, first + 3 * TILE + lanes)
        for i in range(done, k):
            weight, entry = splat(weights[np.uintp(i)]), first * depth + i * WIDTH
            a = fma(weight, load(rows, entry), a)
            b = fma(weight, load(rows, entry + panel), b)
            c = fma(weight, load(rows, entry + 2 * panel), c)
            e = fma(weight, load(rows, entry + 3 * panel), e)
        for lanes in range(0, TILE, WIDTH):
            p, row = first + lanes, a * shrink
            if p >= live:
                break
            store(rows, p * depth + k * WIDTH, row)
            store(table, CORR * width + p, fma(drop, row, load(table, CORR * width + p)))
            store(table, LEFT * width + p, load(table, LEFT * width + p) - row * row)
            a, b, c = b, c, e
    for target in range(1, len(factor.z)):
        drop, corr = splat(-factor.z[target, k]), (CORR + target) * width
        for p in range(0, live, WIDTH):
            row = load(rows, p * depth + k * WIDTH)
            store(table, corr + p, fma(drop, row, load(table, corr + p)))
