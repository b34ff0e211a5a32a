"""The best subset of columns, by a depth-first search with a bound where the matrix allows one.

Taking a column is a pivot on the Gram matrix. Passing one over is a pivot on its inverse, whose
gain is what the fit by all columns loses without those passed over: no subset of the rest does
better. The Gram matrix only screens; a subset that it cannot place for sure is fitted from A.
"""

from collections.abc import Mapping
from math import exp, lgamma, log
from typing import Any, NamedTuple

import numpy as np

from sparsesweep.common.arrays import EPS, Floats, Ints, read_only
from sparsesweep.common.errors import InputError
from sparsesweep.solvers.api import solver
from sparsesweep.solvers.linalg.cholesky import eliminated
from sparsesweep.solvers.linalg.columns import mix
from sparsesweep.solvers.linalg.jit import inlined, part, step
from sparsesweep.solvers.linalg.lanes import WIDTH, fma, largest, load, padded, splat, store
from sparsesweep.solvers.linalg.least_squares import Factor, least_squares
from sparsesweep.solvers.linalg.vectors import copy
from sparsesweep.solvers.problem import Batch, Columns, Matrix
from sparsesweep.solvers.results import ROUNDING_RESIDUE, Estimates, Outcome, Path

#: The most that s·C(d + 1, s), the work of a search that prunes nothing, may be: about a minute.
MAX_WORK = 5e10
#: From s = 2 up the search needs the Gram matrix.
MAX_COLUMNS = 8192
#: The bound needs the Gram matrix's inverse, so it is for few enough, well enough placed columns.
BOUND_COLUMNS = 256
BOUND_CONDITION = 1e10
#: A coefficient under this share of ‖y‖ is a zero that rounding has disturbed.
ZERO = 1e-13
#: Residual norms that differ by less than this share of ‖y‖ are tied.
TIE = 1e-13
#: The first screen's margin, as a share of ‖y‖² over the smallest pivot. Rounding is near 1e-16
#: of that; the rest allows for a condition number that the pivots understate.
MARGIN = 1e-9
#: A smaller pivot, on unit-norm columns, is lost in the Gram matrix's rounding.
LOST = 1e-13


class Spectrum(NamedTuple):
    """What the Gram matrix's eigenvalues tell, with each zero column taken as a new direction."""

    inverse: Floats  #: empty if it is too ill-conditioned
    condition: float
    rank: int


class Stages(NamedTuple):
    """Row k of each array holds what is left of a matrix M and a vector v after k pivots.

    Keeping every stage lets the search undo a pivot. Pivots come in ascending order, and only the
    entries after the latest are kept up to date.
    """

    matrix: Floats  #: M, with rows of whole lanes
    factor: Floats  #: the rows of M's Cholesky factor
    diag: Floats
    vector: Floats
    gain: Floats  #: vᵀM⁻¹v over the pivots
    growth: Floats  #: the largest 1/pivot, or infinity once one is lost

    @classmethod
    def blank(cls, matrix: Floats, depth: int, d: int) -> Stages:
        factor, diag, vector = np.zeros((3, depth + 1, padded(d)))
        return cls(matrix, factor, diag, vector, np.zeros(depth + 1), np.ones(depth + 1))


class Workspace(NamedTuple):
    """Scratch for a search."""

    chosen: Ints  #: positions in the order of search
    subset: Ints  #: their columns, ascending
    best: Ints
    coef: Floats
    fitted: Floats  #: (n,)
    factor: Factor

    @classmethod
    def blank(cls, s: int, n: int) -> Workspace:
        chosen, subset, best = np.zeros((3, s), np.int64)
        return cls(chosen, subset, best, np.zeros(s), np.zeros(n), Factor.blank(s))


class Search(NamedTuple):
    """One problem, and the room to search it."""

    columns: Columns
    y: Floats
    corr: Floats
    energy: float
    order: Ints  #: the column at each position
    taken: Stages
    passed: Stages  #: with an empty matrix if there is no bound
    full_loss: float  #: the loss of the fit by all columns, less the bound's rounding error
    floor: float  #: a residual norm that no subset can beat
    work: Workspace


def best_subset_cost(n: int, d: int, levels: Ints, options: Mapping[str, Any]) -> float:
    """Refuse a search past the limits; else time it, guessing that a bound prunes much of it."""
    seconds = 3e-5
    for s in levels.tolist():
        work = log(max(s, 1)) + _log_choose(d + 1, s)
        if work > log(MAX_WORK) or (s > 1 and d > MAX_COLUMNS):
            raise InputError(
                f"best_subset: s = {s} of d = {d} columns is too large to search. It needs "
                f"s·C(d + 1, s) ≤ {MAX_WORK:.0e} (here about 1e+{work / log(10):.0f}), and "
                f"d ≤ {MAX_COLUMNS} from s = 2 up; use ols or mcp instead"
            )
        branches = exp(_log_choose(d, s - 1)) if 0 < s < n else 1.0
        if d <= min(n, BOUND_COLUMNS):
            branches = 8 * min(branches**0.55, s * d * d / 10)
        seconds += 1e-6 + branches * (4e-8 + 3e-10 * d)
    return seconds


def _log_choose(d: int, s: int) -> float:
    return lgamma(d + 1) - lgamma(s + 1) - lgamma(d - s + 1)


@solver(cost=best_subset_cost, may_diverge=False)
def best_subset(batch: Batch, levels: Ints, *, normalize: bool = True) -> Path:
    """The ℓ₀ optimum: of all x with at most s non-zeros, the one of least ‖y − Ax‖².

    Of subsets whose residual norms tie (to 1e-13·‖y‖), the one with the lowest indices wins. A
    fit that needs fewer than s columns is ``exhausted``. `iterations` counts branches searched.

    Each level is a search of its own, through up to C(d, s) subsets. Where the columns are
    independent, and at most 256, a bound prunes most of them. A level is refused unless
    s·C(d + 1, s) ≤ 5e10: any s for d ≤ 32, s ≤ 11 for d = 40, s ≤ 6 for d = 100, s ≤ 3 for
    d = 1000. From s = 2 up, d is at most 8192. Use it on small problems, as the baseline that
    attains the fast rate whatever the conditioning.

    Options:
        normalize: changes nothing, since the optimum does not depend on the columns' scales.
    """
    matrix, (n, d), top = batch.matrix, batch.matrix.A.shape, int(levels.max(initial=0))
    best_subset_cost(n, d, levels, {})
    columns = matrix.columns(passes=d if top > 1 else 0)
    spectrum = matrix.derived(_spectrum) if top > 1 and d <= BOUND_COLUMNS else _UNKNOWN
    bounded = len(spectrum.inverse) > 0
    size = d if bounded else 0
    taken = Stages.blank(np.zeros((d, padded(d))) if bounded else columns.gram, top, d)
    passed = Stages.blank(np.zeros((size, padded(size))), size, size)
    work = Workspace.blank(top, n)
    path = Path.blank(batch, levels, top, residue=ROUNDING_RESIDUE)
    targets = read_only(np.ascontiguousarray(batch.y))
    for t, (y, corr) in enumerate(zip(targets, batch.corr, strict=True)):
        # On a rotated problem this leaves out a part of ‖y‖² that every subset's loss shares.
        energy, order, full_loss, floor = float(y @ y), np.arange(d), 0.0, 0.0
        if bounded:
            full = spectrum.inverse @ corr
            # The columns missed most come first, so good subsets are met early and prune the rest.
            order = np.argsort(-(full**2) / spectrum.inverse.diagonal())
            full_loss = energy * (1 - 64 * EPS * spectrum.condition) - float(full @ corr)
            _arrange(passed, spectrum.inverse, full, order)
            _arrange(taken, columns.gram, corr, order)
        else:
            taken.vector[0, :d] = corr
        taken.diag[0] = 1.0  # A zero column then acts as one orthogonal to all else.
        if spectrum.rank <= top:
            floor = _distance_to_range(matrix, y)
        search = Search(columns, y, corr, energy, order, taken, passed, full_loss, floor, work)
        _solve_levels(search, levels, path.estimates, t)
    return path


_UNKNOWN = Spectrum(np.empty((0, 0)), np.inf, MAX_COLUMNS + 1)


def _spectrum(matrix: Matrix) -> Spectrum:
    d, zero = len(matrix.diag), matrix.diag == 0
    values, vectors = np.linalg.eigh(matrix.gram[:, :d] + np.diag(zero))
    independent = int(np.count_nonzero(values * BOUND_CONDITION > values[-1]))
    if independent < d:
        return _UNKNOWN._replace(rank=independent - int(zero.sum()))
    return _UNKNOWN._replace(inverse=vectors / values @ vectors.T, condition=values[-1] / values[0])


def _distance_to_range(matrix: Matrix, y: Floats) -> float:
    """The residual norm that every subset which spans A's range has."""
    A = matrix.A * matrix.scale
    return float(np.linalg.norm(y - A @ np.linalg.lstsq(A, y)[0]))


@step
def _arrange(stages: Stages, matrix: Floats, vector: Floats, order: Ints) -> None:
    for i in range(len(order)):
        for j in range(len(order)):
            stages.matrix[i, j] = matrix[order[i], order[j]]
        stages.diag[0, i], stages.vector[0, i] = stages.matrix[i, i], vector[order[i]]


@step
def _solve_levels(search: Search, levels: Ints, out: Estimates, t: int) -> None:
    for level in range(len(levels)):
        s, size = levels[level], 0
        if s and search.energy:
            out.iterations[t, level] = _find_best(search, s)
            size = _fit_needed(search, s)
            for k in range(size):
                out.column[t, level, k] = search.work.best[k]
                out.coef[t, level, k] = search.work.coef[k]
        out.size[t, level] = size
        out.outcome[t, level] = Outcome.EXHAUSTED.value if size < s else Outcome.CONVERGED.value


@part
def _find_best(search: Search, s: int) -> int:
    """Put in ``best[:s]`` the subset of least loss, and return how many branches were opened."""
    d, bounded, tie = len(search.order), len(search.passed.matrix) > 0, TIE * np.sqrt(search.energy)
    k = j = branches = int(np.int64(0))  # a literal would compile each callee twice
    least = np.inf
    while True:
        while k < s - 1:
            _eliminate(search.taken, k, j)
            search.work.chosen[k] = j
            k, j = k + 1, j + 1
        least, branches = _scan(search, k, j, least, tie), branches + 1
        # Later subsets can only tie. With no bound they come in ascending order, and so lose;
        # with one the columns are independent, so they give the same x.
        if least <= search.floor + tie:
            return branches
        k = _retreat(search, s, d, (least + tie) ** 2 if bounded else np.nan)
        if k < 0:
            return branches
        j = search.work.chosen[k] + 1


@inlined
def _retreat(search: Search, s: int, d: int, cutoff: float) -> int:
    """Pass over the latest column taken that can be done without; return its depth, or -1."""
    passed = search.passed
    for k in range(s - 2, -1, -1):
        j = search.work.chosen[k]
        if j + s - k >= d:
            continue
        if np.isnan(cutoff):
            return k
        rise = passed.gain[j - k] + passed.vector[j - k, j] ** 2 / passed.diag[j - k, j]
        if search.full_loss + rise <= cutoff:
            _eliminate(passed, j - k, j)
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
                search.work.chosen[k] = j
                least = _judge(search, k + 1, least, tie)
    return least


@part
def _judge(search: Search, s: int, least: float, tie: float) -> float:
    """Keep the chosen subset if it beats the best so far; return the least residual norm."""
    subset = search.work.subset[:s]
    for k in range(s):
        column = search.order[search.work.chosen[k]]
        while k > 0 and subset[k - 1] > column:
            subset[k] = subset[k - 1]
            k -= 1
        subset[k] = column
    k = 0
    while k < s - 1 and subset[k] == search.work.best[k]:
        k += 1
    limit = least + tie if subset[k] < search.work.best[k] else least - tie
    if limit < 0:
        return least
    loss, error = _estimate(search, s)
    if loss - error > limit**2:
        return least
    sure = error**2 < tie**2 * loss
    norm = float(np.sqrt(loss)) if sure else _residual_norm(search, subset)
    if norm > limit:
        return least
    copy(subset, search.work.best)
    return min(norm, least)


@inlined
def _estimate(search: Search, s: int) -> tuple[float, float]:
    """The chosen subset's loss by the Gram matrix, and a bound on its error."""
    taken, chosen, coef, size = search.taken, search.work.chosen, search.work.coef, 0.0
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
    data, transposed, scale, diag, gram, missing, spare = search.columns
    work, squares = search.work, 0.0
    # What a fit by inner products leaves of an exact one can exceed a tie, so QR does it again.
    for rows in (len(gram), 0):
        columns = Columns(data, transposed, scale, diag, gram[:rows], missing, spare)
        least_squares(columns, search.y, search.corr, subset, work.factor, work.coef)
        mix(columns, subset, work.coef, work.fitted)
        squares = 0.0
        for i in range(len(search.y)):
            squares += (search.y[i] - work.fitted[i]) ** 2
        if squares > TIE * search.energy:
            break
    return float(np.sqrt(squares))


@inlined
def _eliminate(stages: Stages, k: int, j: int) -> None:
    """Make stage k + 1 from stage k, by a pivot on column j."""
    factor, width, pivot = stages.factor, stages.factor.shape[1], stages.diag[k, j]
    inverse = 1 / np.sqrt(pivot) if pivot > LOST else 0.0
    along = stages.vector[k, j] * inverse
    stages.gain[k + 1] = stages.gain[k] + along**2
    stages.growth[k + 1] = max(stages.growth[k], inverse**2) if inverse else np.inf
    for at in range(j + 1 - (j + 1) % WIDTH, width, WIDTH):
        row = eliminated(load(stages.matrix, j * width + at), factor, k, j, at) * splat(inverse)
        here = k * width + at
        store(factor, here, row)
        store(stages.diag, here + width, load(stages.diag, here) - row * row)
        store(stages.vector, here + width, fma(splat(-along), row, load(stages.vector, here)))


@part
def _fit_needed(search: Search, size: int) -> int:
    """Fit the best subset, and return its size once the columns that get no weight are gone.

    The others had made up for those columns' rounding errors, so they are fitted again.
    """
    work, before = search.work, -1
    while size != before:
        before, size = size, 0
        best = work.best[:before]
        least_squares(search.columns, search.y, search.corr, best, work.factor, work.coef)
        for k in range(before):
            best[size] = best[k]
            size += abs(work.coef[k]) > ZERO * np.sqrt(search.energy)
    return size
