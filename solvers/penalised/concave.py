"""SCAD, MCP and the log-sum penalty: three shapes of penalty on one path.

The path is a chain of stationary points, each found from the one before by coordinate descent and
Newton steps on the active columns.
"""

from collections.abc import Mapping
from typing import Annotated, Any, NamedTuple

import numpy as np
from pydantic import Field

from sparsesweep.common.arrays import EPS, WIDTH, Floats, Ints, padded
from sparsesweep.solvers.api import solver
from sparsesweep.solvers.linalg.cholesky import solve_definite
from sparsesweep.solvers.linalg.columns import gram_row
from sparsesweep.solvers.linalg.jit import part, step
from sparsesweep.solvers.linalg.lanes import absolute, largest, load, maximum, splat
from sparsesweep.solvers.linalg.vectors import add_rows, axpy, clear, copy, scale, zero_rows
from sparsesweep.solvers.penalised.path import (
    TIE,
    Output,
    Point,
    Problems,
    Stop,
    close_levels,
    close_rest,
    first_penalty,
    prepare,
    refit_ends,
)
from sparsesweep.solvers.penalised.penalties import (
    LOG_SUM,
    MCP,
    SCAD,
    Penalty,
    derivatives,
    shrink,
    value,
)
from sparsesweep.solvers.problem import Batch
from sparsesweep.solvers.results import Path

#: How often a step that skips a level is halved, in search of a point with that many columns.
HALVINGS = 12
#: Added to the Hessian's diagonal for each column, so that rounding leaves it positive definite.
#: On dependent columns a step then runs along the null direction until one of them drops out.
RIDGE = 2 * EPS

Ratio = Annotated[float, Field(ge=0.1, le=0.999)]
Tolerance = Annotated[float, Field(ge=1e-14, le=1e-2)]
Sweeps = Annotated[int, Field(ge=1, le=10**9)]


def concave_cost(n: int, d: int, levels: Ints, options: Mapping[str, Any]) -> float:
    """A descent and a pass over k Gram rows for each λ, and for each column that enters."""
    k = min(int(levels.max(initial=0)) + 1, n, d)
    descents = (2 + 2 * k / min(n, d)) / (1 - options["ratio"]) + 2 * k + 2 * len(levels)
    each = 5e-7 + d * (1e-9 + 5e-11 * k) + 1e-7 * k + 1e-11 * k**3 * (1 + 4 * k / n)
    return float(descents * each)


@solver(cost=concave_cost, may_diverge=False)
def mcp(
    batch: Batch,
    levels: Ints,
    *,
    gamma: Annotated[float, Field(gt=1, le=1e12)] = 3.0,
    penalty: Stop = None,
    ratio: Ratio = 0.95,
    tol: Tolerance = 1e-8,
    max_iter: Sweeps = 100_000,
    normalize: bool = True,
) -> Path:
    """The minimax concave penalty: ½‖y − Ax‖² + Σp(|xⱼ|), where p′(x) = max(λ − x/γ, 0).

    Coefficients above γλ are not shrunk, so it has less bias than `lasso`, and usually finds the
    true support from fewer rows. The objective is not convex. Each point of the path is a
    stationary point, not always the global minimum, reached by descent from the point before with
    the most correlated column entering first. Each step sets λ to `ratio` times the largest
    correlation with the residual, and the path ends at λ = 0 in a least-squares fit.

    Level s is the last point before the support first exceeds s, and `penalty` is its λ. A step
    that goes from under s columns to over s is halved, up to 12 times, to find a point with s.
    Columns that tie, or a jump in the path, can still leave fewer. An end with fewer than s is
    ``exhausted``. `iterations` counts steps of λ. One run gives every level, in O(sd) memory and
    O(sd + s³) time for each step and each column that enters.

    Options:
        gamma: above 1. Near 1 it acts as hard thresholding, and when large as the lasso.
        penalty: end the path at this λ, unless the level stops it first.
        ratio: the factor by which λ falls.
        tol: how closely, as a share of λ, each point meets the conditions for stationarity.
        max_iter: sweeps of coordinate descent at one λ. If they run out, the levels left get the
            point before, as ``max_iter``.
        normalize: if false, column j as given has the penalty p(‖aⱼ‖²|xⱼ|)/‖aⱼ‖². It enters when
            |aⱼᵀr| passes λ, and γ keeps its meaning at any scale of A.
    """
    settings = Settings(Penalty(MCP, gamma), ratio, tol, max_iter)
    return _path(batch, levels, settings, normalize, penalty)


@solver(cost=concave_cost, may_diverge=False)
def scad(
    batch: Batch,
    levels: Ints,
    *,
    gamma: Annotated[float, Field(gt=2, le=1e12)] = 3.7,
    penalty: Stop = None,
    ratio: Ratio = 0.95,
    tol: Tolerance = 1e-8,
    max_iter: Sweeps = 100_000,
    normalize: bool = True,
) -> Path:
    """The smoothly clipped absolute deviation: p′(x) = min(λ, max(γλ − x, 0)/(γ − 1)).

    It shrinks coefficients under λ as the lasso does, and those above γλ not at all, so it lies
    between `lasso` and `mcp`. Its path, levels, cost and other options are those of `mcp`.

    Options:
        gamma: above 2. When large it acts as the lasso.
    """
    settings = Settings(Penalty(SCAD, gamma), ratio, tol, max_iter)
    return _path(batch, levels, settings, normalize, penalty)


@solver(cost=concave_cost, may_diverge=False)
def log_sum(
    batch: Batch,
    levels: Ints,
    *,
    gamma: Annotated[float, Field(gt=1, le=1e12)] = 1.5,
    penalty: Stop = None,
    ratio: Ratio = 0.95,
    tol: Tolerance = 1e-8,
    max_iter: Sweeps = 100_000,
    normalize: bool = True,
) -> Path:
    """The log-sum penalty, which reweighted ℓ₁ minimises: p(x) = λε·log(1 + x/ε), with ε = γλ.

    Tying ε to λ frees the penalty from the scale of y. Large coefficients are shrunk by about
    γλ²/|x|: little, but unlike `mcp` never by nothing. Its path, levels, cost and other options
    are those of `mcp`.

    Options:
        gamma: above 1. The smaller, the more concave; when large it acts as the lasso.
    """
    settings = Settings(Penalty(LOG_SUM, gamma), ratio, tol, max_iter)
    return _path(batch, levels, settings, normalize, penalty)


class Settings(NamedTuple):
    """A solver's options."""

    penalty: Penalty
    ratio: float
    tol: float
    max_iter: int


class ActiveSet(NamedTuple):
    """The active columns, each in a slot. A slot keeps its Gram row until another takes it."""

    column: Ints  #: -1 in a slot never used
    rows: Floats  #: their rows of the Gram matrix
    gram: Floats  #: those rows at the active columns
    x: Floats
    corr: Floats  #: with the residual
    lam: Floats  #: λ times the column's weight
    upper: Floats  #: scratch: a Cholesky factor
    delta: Floats  #: scratch: a Newton step
    effect: Floats  #: scratch: that step's effect on `corr`
    all_corr: Floats  #: (d,) every column's correlation with the residual
    reach: Floats  #: (d,) 1/weight, which turns a correlation into a λ


class Descent(NamedTuple):
    """How a descent at one λ ended."""

    size: int
    peak: int  #: the largest size on the way
    #: The largest λ at which a correlation with the residual is at its limit. NaN if the descent
    #: ran out of sweeps or outgrew the top level.
    top: float


def _path(batch: Batch, levels: Ints, settings: Settings, normalize: bool, stop: Stop) -> Path:
    problems, output, path = prepare(batch, levels, normalize, stop)
    room, d = min(int(levels.max(initial=0)), problems.rank) + 1, batch.corr.shape[1]
    x, corr, lam, delta, effect = np.zeros((5, padded(room + 1)))
    all_corr, reach = np.zeros((2, padded(d)))
    reach[:d] = 1 / problems.weight[:d]
    rows, gram, upper = (zero_rows(room, length) for length in (d, room, room + 1))
    column = np.full(room, -1)
    active = ActiveSet(column, rows, gram, x, corr, lam, upper, delta, effect, all_corr, reach)
    points = [Point.blank(room) for _ in range(3)]
    for t in range(len(batch)):
        _follow(problems, output, active, settings, t, *points)
    refit_ends(problems, output)
    return path


@step
def _follow(
    problems: Problems,
    output: Output,
    active: ActiveSet,
    settings: Settings,
    t: int,
    last: Point,
    following: Point,
    between: Point,
) -> None:
    levels, most, stop = output.levels, output.levels[-1], output.stop[t]
    level = steps = int(np.intp(0))  # a literal would compile each callee twice
    top = max(first_penalty(problems, t), stop)
    last = Point(last.column, last.coef, level, top)
    while top > 0 and last.penalty > stop and level < len(levels):
        lam = max(settings.ratio * top, stop)
        found = _stationary_point(problems, active, settings, t, last, lam, most)
        following = _copied(Point(active.column, active.x, found.size, lam), following)
        while level < len(levels) and levels[level] < found.peak:
            # Search the step for this level's point. The path goes on as if there had been no
            # search, so no level depends on the others.
            point, high, low, grown = _copied(last, between), top, lam, found.peak
            for _ in range(HALVINGS):
                if point.size == levels[level]:
                    grown = point.size + 1
                    break
                middle = np.sqrt(high * low)
                tried = _stationary_point(problems, active, settings, t, point, middle, most)
                if tried.peak <= levels[level] and tried.top >= 0:
                    point = _copied(Point(active.column, active.x, tried.size, middle), between)
                    high = middle
                else:
                    low, grown = middle, min(grown, max(tried.peak, levels[level] + 1))
            level = close_levels(output, t, level, point, grown, steps)
        if not found.top >= 0:
            break
        last, following = following, last
        top, steps = max(min(found.top, lam), stop), steps + 1
    end = Point(last.column, last.coef, last.size, last.penalty if top else 0.0)
    close_rest(output, t, level, end, steps)


@part
def _copied(point: Point, room: Point) -> Point:
    for i in range(point.size):
        room.column[i], room.coef[i] = point.column[i], point.coef[i]
    return Point(room.column, room.coef, point.size, point.penalty)


@part
def _stationary_point(
    problems: Problems,
    active: ActiveSet,
    settings: Settings,
    t: int,
    start: Point,
    lam: float,
    most: int,
) -> Descent:
    """Descend from `start` to a stationary point at λ, letting in one column at a time."""
    corr, weight, k = active.all_corr, problems.weight, start.size
    norm, tol = np.sqrt(problems.energy[t]), settings.tol
    for i in range(k):
        j = start.column[i]
        _put(problems, active, i, j)
        active.x[i], active.lam[i] = start.coef[i], lam * weight[j]
        active.corr[i] = problems.corr[t, j]
    add_rows(-1.0, active.x[:k], active.gram, None, active.corr[:k])
    peak, budget = int(np.intp(0)), settings.max_iter
    while True:
        k, budget = _descend(active, k, settings.penalty, tol, norm, problems.rank, budget)
        if budget >= 0:
            peak = max(peak, k)
        if budget < 0 or peak > most:
            return Descent(k, peak, np.nan)
        copy(problems.corr[t], corr)
        add_rows(-1.0, active.x[:k], active.rows, None, corr)
        noise = _rounding(active, k, norm)
        top = _limit(active, 8 * noise)
        for i in range(k):
            corr[active.column[i]] = 0.0
        # The margin keeps out a copy of an active column, which is as near to its limit as that.
        worst = _limit(active, 4 * noise)
        if not worst > lam * (1 + 2 * tol):
            return Descent(k, peak, top)
        j = int(np.intp(0))
        while (abs(corr[j]) - 3 * noise) * active.reach[j] < worst * (1 - min(TIE, tol)):
            j += 1
        _put(problems, active, k, j)
        active.x[k], active.corr[k], active.lam[k] = 0.0, corr[j], lam * weight[j]
        k, budget = k + 1, budget - 1


@part
def _limit(active: ActiveSet, noise: float) -> float:
    """The largest λ at which a correlation, less `noise`, is at its limit."""
    top = splat(0.0)
    for j in range(0, len(active.reach), WIDTH):
        corr = absolute(load(active.all_corr, j)) - splat(noise)
        top = maximum(corr * load(active.reach, j), top)
    return float(largest(top))


@part
def _put(problems: Problems, active: ActiveSet, slot: int, j: int) -> None:
    if active.column[slot] != j:
        gram_row(problems.columns, j, problems.vector, active.rows[slot])
        _adopt(active, slot, j)


@part
def _adopt(active: ActiveSet, slot: int, j: int) -> None:
    active.column[slot] = j
    for i in range(len(active.column)):
        if active.column[i] >= 0:
            active.gram[slot, i] = active.rows[slot, active.column[i]]
            active.gram[i, slot] = active.rows[i, j]


@part
def _prune(active: ActiveSet, k: int) -> int:
    """Drop the columns whose coefficients are zero, and return how many are left."""
    for slot in range(k - 1, -1, -1):
        if active.x[slot] == 0:
            k -= 1
            for values in (active.x, active.corr, active.lam):
                values[slot] = values[k]
            scale(1.0, active.rows[k], active.rows[slot])
            _adopt(active, slot, active.column[k])
    return k


@part
def _descend(
    active: ActiveSet, k: int, penalty: Penalty, tol: float, norm: float, rank: int, budget: int
) -> tuple[int, int]:
    """Descend until stationary. Returns the columns and the sweeps left; -1 sweeps on failure.

    Coordinate descent crawls on correlated columns, so it shares the time with Newton steps.
    """
    sweeps = 0
    while k > rank or not _stationary(active, k, penalty, tol, _rounding(active, k, norm)):
        if sweeps >= budget:
            return k, -1
        _sweep(active, k, penalty)
        sweeps += 1
        if sweeps % (3 + k // 16) == 0:
            # A sweep would bring back a column that a step has zeroed, and undo its progress.
            k, before = _prune(active, k), k + 1
            while k < before:
                if not _newton(active, k, penalty, 1.0):
                    _newton(active, k, penalty, 0.0)
                k, before = _prune(active, k), k
    return _prune(active, k), budget - sweeps


@part
def _rounding(active: ActiveSet, k: int, norm: float) -> float:
    """The rounding error of a correlation with the residual, where ‖y‖ is `norm`."""
    for i in range(k):
        norm += abs(active.x[i])
    return 4 * EPS * norm


@part
def _stationary(active: ActiveSet, k: int, penalty: Penalty, tol: float, noise: float) -> bool:
    for i in range(k):
        x, corr, lam = active.x[i], active.corr[i], active.lam[i]
        pull = np.copysign(derivatives(penalty, lam, abs(x))[0], x)
        if not (abs(corr - pull) if x else abs(corr) - lam) <= tol * lam + noise:
            return False
    return True


@part
def _sweep(active: ActiveSet, k: int, penalty: Penalty) -> None:
    corr = active.corr[:k]
    for i in range(k):
        z = active.x[i] + corr[i]
        x = np.copysign(shrink(penalty, active.lam[i], abs(z)), z)
        axpy(active.x[i] - x, active.gram[i], corr, corr)
        active.x[i] = x


@part
def _newton(active: ActiveSet, k: int, penalty: Penalty, curvature: float) -> bool:
    """Take a Newton step, as far as the first change of sign, if it lowers the objective.

    With a `curvature` of 0 the penalty is replaced by its tangent. That lies above it, so this
    step always succeeds.
    """
    x, delta, upper = active.x, active.delta, active.upper
    for i in range(k):
        slope, bend = derivatives(penalty, active.lam[i], abs(x[i]))
        copy(active.gram[i, :k], upper[i])
        upper[i, i] += curvature * bend + RIDGE * k
        upper[i, k] = active.corr[i] - np.copysign(slope, x[i])
    if not solve_definite(upper, k, delta):
        return False
    length, crossing = 1.0, -1
    for i in range(k):
        if (x[i] + length * delta[i]) * x[i] < 0:
            length, crossing = -x[i] / delta[i], i
    for i in range(k):
        delta[i] = -x[i] if i == crossing else length * delta[i]
    effect = active.effect[:k]
    clear(effect)
    add_rows(-1.0, delta[:k], active.gram, None, effect)
    if curvature and _rise(active, k, penalty) > 0:
        return False
    for i in range(k):
        x[i] += delta[i]
        active.corr[i] += effect[i]
    return True


@part
def _rise(active: ActiveSet, k: int, penalty: Penalty) -> float:
    """By how much more than rounding the step in `delta` would raise the objective."""
    rise = 0.0
    for i in range(k):
        x, delta, lam = active.x[i], active.delta[i], active.lam[i]
        rise += value(penalty, lam, abs(x + delta)) - value(penalty, lam, abs(x)) * (1 + 4 * EPS)
        rise -= delta * (active.corr[i] + active.effect[i] / 2)
    return rise
