"""A depth-first search of all subsets of one size, with a bound where the matrix allows one.

Taking a column is a pivot on the Gram matrix. Passing one over is a pivot on its inverse, whose
gain is what the fit by all columns loses without those passed over: no subset of the rest does
better. The Gram matrix only screens; a subset that it cannot place for sure is fitted from A.
"""

from typing import NamedTuple

import numpy as np

from sparsesweep.common.arrays import EPS, Floats, Ints
from sparsesweep.solvers.exact.elimination import LOST, Stages, eliminate
from sparsesweep.solvers.linalg.columns import mix
from sparsesweep.solvers.linalg.jit import inlined, part
from sparsesweep.solvers.linalg.lanes import WIDTH, fma, largest, load, splat
from sparsesweep.solvers.linalg.least_squares import Factor, least_squares
from sparsesweep.solvers.problem import Columns

#: Residual norms that differ by less than this share of ‖y‖ are tied.
TIE = 1e-13
#: The first screen's margin, as a share of ‖y‖² over the smallest pivot. Rounding is near 1e-16
#: of that; the rest allows for a condition number that the pivots understate.
MARGIN = 1e-9


class Room(NamedTuple):
    """Scratch for a search."""

    chosen: Ints  #: positions in the order of search
    subset: Ints  #: their columns, ascending
    best: Ints
    coef: Floats
    fitted: Floats  #: (n,)
    factor: Factor


def blank_room(s: int, n: int) -> Room:
    """For subsets of up to s columns of length n."""
    chosen, subset, best = np.zeros((3, s), np.int64)
    return Room(chosen, subset, best, np.zeros(s), np.zeros(n), Factor.blank(s))


class Search(NamedTuple):
    """One problem, and the room to search it."""

    columns: Columns
    y: Floats
    corr: Floats
    energy: float
    order: Ints  #: the column at each position
    taken: Stages
    passed: Stages  #: with an empty matrix if there is no bound
    loose: float  #: the loss of the fit by all columns, less the bound's rounding error
    floor: float  #: a residual norm that no subset can beat
    room: Room


@part
def find_best(search: Search, s: int) -> int:
    """Put in ``best[:s]`` the subset of least loss, and return how many branches were opened."""
    d, bounded, tie = len(search.order), len(search.passed.matrix) > 0, TIE * np.sqrt(search.energy)
    k = j = branches = int(np.int64(0))  # a literal would compile each callee twice
    least = np.inf
    while True:
        while k < s - 1:
            eliminate(search.taken, k, j)
            search.room.chosen[k] = j
            k, j = k + 1, j + 1
        least, branches = _scan(search, k, j, least, tie), branches + 1
        # Later subsets can only tie. With no bound they come in ascending order, and so lose;
        # with one the columns are independent, so they give the same x.
        if least <= search.floor + tie:
            return branches
        k = _retreat(search, s, d, (least + tie) ** 2 if bounded else np.nan)
        if k < 0:
            return branches
        j = search.room.chosen[k] + 1


@inlined
def _retreat(search: Search, s: int, d: int, cutoff: float) -> int:
    """Pass over the latest column taken that can be done without; return its depth, or -1."""
    passed = search.passed
    for k in range(s - 2, -1, -1):
        j = search.room.chosen[k]
        if j + s - k >= d:
            continue
        if np.isnan(cutoff):
            return k
        rise = passed.gain[j - k] + passed.vector[j - k, j] ** 2 / passed.diag[j - k, j]
        if search.loose + rise <= cutoff:
            eliminate(passed, j - k, j)
            return k
    return -1


@inlined
def _scan(search: Search, k: int, first: int, least: float, tie: float) -> float:
    """Try each position from `first` on as the last; return the least residual norm so far."""
    taken, width, margin = search.taken, search.taken.diag.shape[1], MARGIN * search.energy
    left = search.energy - taken.gain[k] - margin * min(taken.growth[k], 1 / MARGIN**2)
    for at in range(first - first % WIDTH, width, WIDTH):
        # Column j gains corr²/pivot, and passes if that, with the margin, is what is needed.
        need = max(left - (least + tie) ** 2, 0.0)
        corr, pivot = load(taken.vector, k * width + at), load(taken.diag, k * width + at)
        excess = fma(corr, corr, splat(margin)) - splat(need) * pivot
        if largest(excess) < 0:
            continue
        for j in range(max(at, first), min(at + WIDTH, len(search.order))):
            if taken.vector[k, j] ** 2 + margin >= need * taken.diag[k, j]:
                search.room.chosen[k] = j
                least = _judge(search, k + 1, least, tie)
    return least


@part
def _judge(search: Search, s: int, least: float, tie: float) -> float:
    """Keep the chosen subset if it beats the best so far; return the least residual norm."""
    subset = search.room.subset[:s]
    for k in range(s):
        column = search.order[search.room.chosen[k]]
        while k > 0 and subset[k - 1] > column:
            subset[k] = subset[k - 1]
            k -= 1
        subset[k] = column
    k = 0
    while k < s - 1 and subset[k] == search.room.best[k]:
        k += 1
    limit = least + tie if subset[k] < search.room.best[k] else least - tie
    if limit < 0:
        return least
    loss, error = _estimate(search, s)
    if loss - error > limit**2:
        return least
    sure = error**2 < tie**2 * loss
    norm = float(np.sqrt(loss)) if sure else _residual_norm(search, subset)
    if norm > limit:
        return least
    for k in range(s):
        search.room.best[k] = subset[k]
    return min(norm, least)


@inlined
def _estimate(search: Search, s: int) -> tuple[float, float]:
    """The chosen subset's loss by the Gram matrix, and a bound on its error."""
    taken, chosen, coef, size = search.taken, search.room.chosen, search.room.coef, 0.0
    last = taken.diag[s - 1, chosen[s - 1]]
    if last < LOST or taken.growth[s - 1] == np.inf:
        return 0.0, np.inf
    for k in range(s - 1, -1, -1):
        root = np.sqrt(taken.diag[k, chosen[k]])
        rest = taken.vector[k, chosen[k]] / root
        for i in range(k + 1, s):
            rest -= taken.factor[k, chosen[i]] * coef[i]
        coef[k] = rest / root
        size += abs(coef[k])
    loss = search.energy - taken.gain[s - 1] - taken.vector[s - 1, chosen[s - 1]] ** 2 / last
    return loss, 8 * EPS * (search.energy + size**2)


@part
def _residual_norm(search: Search, subset: Ints) -> float:
    least_squares(
        search.columns, search.y, search.corr, subset, search.room.factor, search.room.coef
    )
    mix(search.columns, subset, search.room.coef, search.room.fitted)
    squares = 0.0
    for i in range(len(search.y)):
        squares += (search.y[i] - search.room.fitted[i]) ** 2
    return float(np.sqrt(squares))
