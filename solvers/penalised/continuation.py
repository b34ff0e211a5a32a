"""The path of a concave penalty: a chain of stationary points, each found from the one before."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from sparsesweep.common.arrays import Floats, Ints
from sparsesweep.solvers.linalg.jit import part, step
from sparsesweep.solvers.linalg.lanes import WIDTH, absolute, largest, load, maximum, splat
from sparsesweep.solvers.penalised.descent import Active, blank_active, descend, hold, rounding
from sparsesweep.solvers.penalised.penalties import Penalty
from sparsesweep.solvers.penalised.polish import polish_ends
from sparsesweep.solvers.penalised.rows import assign, subtract_rows
from sparsesweep.solvers.penalised.trail import (
    TIE,
    Point,
    Problems,
    Trail,
    above_path,
    blank_point,
    prepare,
    record_below,
    record_rest,
)
from sparsesweep.solvers.problem import Batch
from sparsesweep.solvers.results import Path

#: How often a step that skips a level is halved, in search of a point with that many columns.
HALVINGS = 12


class Rule(NamedTuple):
    """A solver's options."""

    penalty: Penalty
    ratio: float
    tol: float
    max_iter: int


class Work(NamedTuple):
    """Room for one path at a time."""

    active: Active
    corr: Floats  #: (d,) with the residual
    reach: Floats  #: (d,) 1/weight, which turns a correlation into a λ
    last: Point  #: the path's latest point
    ahead: Point  #: the point after it
    between: Point  #: a point between those two


def continuation_cost(n: int, d: int, levels: Ints, options: Mapping[str, Any]) -> float:
    """A descent and a pass over k Gram rows for each λ, and for each column that enters."""
    k = min(int(levels.max(initial=0)) + 1, n, d)
    descents = (2 + 2 * k / min(n, d)) / (1 - options["ratio"]) + 2 * k + 2 * len(levels)
    each = 5e-7 + d * (1e-9 + 5e-11 * k) + 1e-7 * k + 1e-11 * k**3 * (1 + 4 * k / n)
    return float(descents * each)


def concave_path(batch: Batch, levels: Ints, rule: Rule, normalize: bool) -> Path:
    """The points of each problem's path that answer `levels`."""
    problems, trail, path = prepare(batch, levels, normalize)
    room, d = min(int(levels.max(initial=0)), problems.rank) + 1, batch.corr.shape[1]
    corr, reach = np.zeros((2, len(problems.weight)))
    reach[:d] = 1 / problems.weight[:d]
    work = Work(blank_active(room, d), corr, reach, *(blank_point(room) for _ in range(3)))
    for t in range(len(batch)):
        _follow(problems, trail, work, rule, t)
    polish_ends(problems, trail)
    return path


@step
def _follow(problems: Problems, trail: Trail, work: Work, rule: Rule, t: int) -> None:
    levels, last, ahead = trail.levels, work.last, work.ahead
    size = level = steps = int(np.int64(0))  # a literal would compile each callee twice
    lam = top = above_path(problems, t) / 2
    while top > 0 and level < len(levels):
        low = rule.ratio * top
        k, peak, next_top = _settle(problems, work, rule, t, last, size, low, levels[-1])
        _keep(work.active, k, ahead)
        while level < len(levels) and levels[level] < peak:
            found, at, bound = _bisect(
                problems, work, rule, t, size, lam, top, levels[level:], peak
            )
            level = record_below(trail, t, level, bound, work.between, found, at, steps)
        if not next_top >= 0:
            break
        _keep_point(ahead, k, last)
        size, lam, top, steps = k, low, min(next_top, low), steps + 1
    record_rest(trail, t, level, last, size, lam if top else 0.0, steps)


@part
def _bisect(
    problems: Problems,
    work: Work,
    rule: Rule,
    t: int,
    size: int,
    lam: float,
    high: float,
    levels: Ints,
    peak: int,
) -> tuple[int, float, int]:
    """Search the step from `high` for the point of ``levels[0]``, and leave it in `between`.

    The path goes on as if there had been no search, so no level depends on the others. Returns
    the point's size and λ, and the first level for which the search could have gone otherwise.
    """
    point, low = work.between, rule.ratio * high
    _keep_point(work.last, size, point)
    for _ in range(HALVINGS):
        if size == levels[0]:
            return size, lam, size + 1
        middle = np.sqrt(high * low)
        k, reached, top = _settle(problems, work, rule, t, point, size, middle, levels[-1])
        if reached <= levels[0] and top >= 0:
            _keep(work.active, k, point)
            size, lam, high = k, middle, middle
        else:
            low, peak = middle, min(peak, max(reached, levels[0] + 1))
    return size, lam, peak


@part
def _settle(
    problems: Problems, work: Work, rule: Rule, t: int, start: Point, k: int, lam: float, most: int
) -> tuple[int, int, float]:
    """Descend from `start` to a stationary point at λ, letting in one column at a time.

    Returns its size, the largest size on the way, and the largest λ at which some correlation
    with its residual is at its limit. That λ is NaN if the descent failed or outgrew `most`.
    """
    active, corr, weight = work.active, work.corr, problems.weight
    norm = np.sqrt(problems.energy[t])
    for i in range(k):
        j = start.column[i]
        hold(problems, active, i, j)
        active.x[i], active.lam[i] = start.coef[i], lam * weight[j]
        active.corr[i] = problems.corr[t, j]
    subtract_rows(active.corr[: k + -k % WIDTH], active.gram, active.x, k)
    peak, budget = int(np.int64(0)), rule.max_iter
    while True:
        k, budget = descend(active, k, rule.penalty, rule.tol, norm, problems.rank, budget)
        if budget < 0:
            return k, peak, np.nan
        peak = max(peak, k)
        if peak > most:
            return k, peak, np.nan
        assign(corr, problems.corr[t])
        subtract_rows(corr, active.rows, active.x, k)
        noise = rounding(active, k, norm)
        top = _limit(corr, work.reach, 8 * noise)
        for i in range(k):
            corr[active.column[i]] = 0.0
        # The margin keeps out a copy of an active column, which is as near to its limit as that.
        worst = _limit(corr, work.reach, 4 * noise)
        if not worst > lam * (1 + 2 * rule.tol):
            return k, peak, top
        j = int(np.int64(0))  # a literal would compile each callee twice
        while (abs(corr[j]) - 3 * noise) * work.reach[j] < worst * (1 - min(TIE, rule.tol)):
            j += 1
        hold(problems, active, k, j)
        active.x[k], active.corr[k], active.lam[k] = 0.0, corr[j], lam * weight[j]
        k, budget = k + 1, budget - 1


@part
def _limit(corr: Floats, reach: Floats, noise: float) -> float:
    """The largest λ at which a correlation, less `noise`, is at its limit."""
    top = splat(0.0)
    for j in range(0, len(corr), WIDTH):
        top = maximum((absolute(load(corr, j)) - splat(noise)) * load(reach, j), top)
    return float(largest(top))


@part
def _keep(active: Active, size: int, point: Point) -> None:
    _keep_point(Point(active.column, active.x), size, point)


@part
def _keep_point(source: Point, size: int, target: Point) -> None:
    for i in range(size):
        target.column[i], target.coef[i] = source.column[i], source.coef[i]
