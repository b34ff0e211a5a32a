"""The Dantzig selector, by the parametric simplex method."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from sparsesweep.common.arrays import Ints
from sparsesweep.solvers.api import solver
from sparsesweep.solvers.linalg.jit import part, step
from sparsesweep.solvers.penalised.basis import border, exchange, loosen, put, reinvert, solve
from sparsesweep.solvers.penalised.lasso import lasso, lasso_cost
from sparsesweep.solvers.penalised.polish import polish_ends
from sparsesweep.solvers.penalised.rows import assign
from sparsesweep.solvers.penalised.segment import next_break, point_at, support_between
from sparsesweep.solvers.penalised.simplex import (
    ROUNDING,
    Simplex,
    advance,
    blank_simplex,
    fill_segment,
    move_dual,
    row_size,
)
from sparsesweep.solvers.penalised.trail import (
    MAX_STEPS,
    ZERO,
    Problems,
    Trail,
    above_path,
    follow_all,
    prepare,
    record_below,
    record_rest,
)
from sparsesweep.solvers.problem import Batch
from sparsesweep.solvers.results import Path

#: The inverse is rebuilt once its residuals are this many times what rounding alone leaves.
DRIFT = 1e3
#: A path stops short of a point that would break a constraint by this share of ‖y‖.
FEASIBLE = 1e-7


def dantzig_cost(n: int, d: int, levels: Ints, options: Mapping[str, Any]) -> float:
    """Five passes over k Gram rows for each pivot; the pivots multiply as the rank nears."""
    early = levels[levels < min(n, d)]
    k = int(early.max(initial=0)) + 1
    ends = lasso_cost(n, d, levels, options) if len(early) < len(levels) else 0.0
    return ends + k * (1 + 8 * k / n) * (1e-6 + 8e-9 * d + 2.5e-10 * k * (d + k))


@solver(cost=dantzig_cost)
def dantzig(batch: Batch, levels: Ints, *, normalize: bool = True) -> Path:
    """The Dantzig selector: minimise ‖x‖₁ subject to ‖Aᵀ(y − Ax)‖∞ ≤ λ, as λ falls to 0.

    The path of this linear programme is followed exactly. Level s is its last point before the
    support first exceeds s, and `penalty` is that λ. The coefficients are shrunk, as the lasso's
    are. The path has the same end as the lasso's, so levels from min(n, d) up are `lasso`'s. An end
    with fewer than s columns is ``exhausted``. `iterations` counts pivots.

    The programme is posed in AᵀA. Where A's condition number passes about 1e5, rounding can stall
    the path at a tiny λ. The levels left then get the last sound point, as ``max_iter``, and so do
    they after 200·min(n, d) pivots.

    One run gives every level, with O(sd) time a pivot and O(sd) memory. There are about s pivots,
    and several times more as s nears n. Use it to compare with results stated for this estimator;
    `lasso` behaves much alike and is faster.

    Options:
        normalize: apply the norm and the bound to unit-norm columns, or else to A as given.
    """
    problems, trail, path = prepare(batch, levels, normalize)
    count = int(np.searchsorted(levels, problems.rank))
    if count:
        early = trail._replace(levels=levels[:count])
        follow_all(_follow, blank_simplex, problems, early)
        polish_ends(problems, early)
    if count < len(levels):
        ends = lasso.solve(batch, levels[count:], normalize=normalize)
        for name in ends.estimates._fields:
            getattr(path.estimates, name)[:, count:] = getattr(ends.estimates, name)
        trail.penalty[:, count:] = ends.extras["penalty"]
    return path


@step
def _follow(problems: Problems, trail: Trail, simplex: Simplex, t: int) -> int:
    """Follow the path of problem t. Returns t + 1, or t if the basis has too little room."""
    basis, segment, point, weight = simplex.basis, simplex.segment, simplex.point, problems.weight
    corr, norm, lam = problems.corr[t], np.sqrt(problems.energy[t]), above_path(problems, t)
    basis.inverse[:], simplex.dual[:], simplex.now[:] = 0.0, 0.0, 0.0
    assign(simplex.now, corr)
    k = size = level = steps = int(np.int64(0))  # a literal would compile each callee twice
    noise, filled = 0.0, False
    while lam > 0 and steps < MAX_STEPS * problems.rank:
        if k + 1 >= len(simplex.place) and k < problems.rank:
            return t
        for attempt in range(0 if filled else 2):
            extent, residual = fill_segment(simplex, k, corr, weight, lam)
            noise, filled = ROUNDING * (norm + extent), True
            if attempt or residual <= DRIFT * noise:
                break
            reinvert(basis, k)
        j, low = next_break(segment, lam, noise if k < problems.rank else np.inf, ZERO * norm)
        span, slot, blocker = k, j - len(weight), j
        if j >= 0:
            if slot < 0:
                span, slot, sign = k + 1, k, 1.0 if segment.base[j] > 0 else -1.0
                put(problems, basis.tight, k, j, sign)
                border(basis, k)
            else:
                sign = -basis.free.sign[slot]
            real = abs(segment.base[j]) > noise * row_size(basis, span, slot)
            blocker = move_dual(simplex, span, slot, sign, weight) if real else -1
            if blocker < 0:  # Only rounding made this a breakpoint.
                basis.inverse[k], segment.sign[j], segment.bound[j] = 0.0, 0.0, 0.0
                continue
        if low < lam:
            if not advance(simplex, k, corr, weight, low) <= FEASIBLE * norm:
                break
            place = simplex.place[:k]
            grown = support_between(segment, place, lam, low, ZERO * norm)
            level = record_below(trail, t, level, grown, point, size, lam, steps)
            size, lam = point_at(segment, place, basis.free.column, low, ZERO * norm, point), low
        if j < 0 or level == len(trail.levels):
            break
        k, steps, filled = _pivot(problems, simplex, span, slot, blocker), steps + 1, False
    record_rest(trail, t, level, point, size, lam, steps)
    return t + 1


@part
def _pivot(problems: Problems, simplex: Simplex, k: int, slot: int, blocker: int) -> int:
    """Let what blocked the dual take `slot`, and return the basis's new size."""
    basis, dual, now, first = simplex.basis, simplex.dual, simplex.now, len(problems.weight)
    now[first + slot] = 0.0
    if blocker >= first:
        loosen(basis, k, slot, blocker - first)
        dual[blocker], now[first + slot] = dual[first + k - 1], now[first + k - 1]
        dual[first + k - 1], now[first + k - 1] = 0.0, 0.0
        return k - 1
    put(problems, basis.free, slot, blocker, 1.0 if simplex.move[blocker] > 0 else -1.0)
    solve(basis, k, basis.free.rows[slot])
    exchange(basis, k, slot)
    return k
