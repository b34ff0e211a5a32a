"""The best subset of columns, exactly."""

from collections.abc import Mapping
from math import exp, lgamma, log
from typing import Any, NamedTuple

import numpy as np

from sparsesweep.common.arrays import EPS, Floats, Ints, read_only
from sparsesweep.common.errors import InputError
from sparsesweep.solvers.api import solver
from sparsesweep.solvers.exact.elimination import Stages, blank_stages
from sparsesweep.solvers.exact.search import Search, blank_room, find_best
from sparsesweep.solvers.linalg.jit import part, step
from sparsesweep.solvers.linalg.lanes import padded
from sparsesweep.solvers.linalg.least_squares import least_squares
from sparsesweep.solvers.problem import Batch, Matrix
from sparsesweep.solvers.results import Estimates, Outcome, Path

#: The most that s·C(d + 1, s), the work of a search that prunes nothing, may be: about a minute.
MAX_WORK = 5e10
#: From s = 2 up the search needs the Gram matrix.
MAX_COLUMNS = 8192
#: The bound needs the Gram matrix's inverse, so it is for few enough, well enough placed columns.
BOUND_COLUMNS = 256
BOUND_CONDITION = 1e10
#: A coefficient under this share of ‖y‖ is a zero that rounding has disturbed.
ZERO = 1e-13


class Spectrum(NamedTuple):
    """What the Gram matrix's eigenvalues tell, with each zero column taken as a new direction."""

    inverse: Floats  #: empty if it is too ill-conditioned
    condition: float
    rank: int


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


@solver(cost=best_subset_cost)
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
    taken = blank_stages(np.zeros((d, padded(d))) if bounded else columns.gram, top, d)
    passed = blank_stages(np.zeros((size, padded(size))), size, size)
    room = blank_room(top, n)
    path, targets = Path.blank(batch, levels, top), read_only(np.ascontiguousarray(batch.y))
    for t, (y, corr) in enumerate(zip(targets, batch.corr, strict=True)):
        # On a rotated problem this leaves out a part of ‖y‖² that every subset's loss shares.
        energy, order, loose, floor = float(y @ y), np.arange(d), 0.0, 0.0
        if bounded:
            full = spectrum.inverse @ corr
            # The columns missed most come first, so good subsets are met early and prune the rest.
            order = np.argsort(-(full**2) / spectrum.inverse.diagonal())
            loose = energy * (1 - 64 * EPS * spectrum.condition) - float(full @ corr)
            _arrange(passed, spectrum.inverse, full, order)
            _arrange(taken, columns.gram, corr, order)
        else:
            taken.vector[0, :d] = corr
        taken.diag[0] = 1.0  # A zero column then acts as one orthogonal to all else.
        if spectrum.rank <= top:
            floor = _distance_to_range(matrix, y)
        search = Search(columns, y, corr, energy, order, taken, passed, loose, floor, room)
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
            out.iterations[t, level] = find_best(search, s)
            size = _fit_needed(search, s)
            for k in range(size):
                out.column[t, level, k] = search.room.best[k]
                out.coef[t, level, k] = search.room.coef[k]
        out.size[t, level] = size
        out.outcome[t, level] = Outcome.EXHAUSTED.value if size < s else Outcome.CONVERGED.value


@part
def _fit_needed(search: Search, size: int) -> int:
    """Fit the best subset, and return its size once the columns that get no weight are gone.

    The others had made up for those columns' rounding errors, so they are fitted again.
    """
    room, before = search.room, -1
    while size != before:
        before, size = size, 0
        best = room.best[:before]
        least_squares(search.columns, search.y, search.corr, best, room.factor, room.coef)
        for k in range(before):
            best[size] = best[k]
            size += abs(room.coef[k]) > ZERO * np.sqrt(search.energy)
    return size
