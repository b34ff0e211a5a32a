"""The lasso, by its exact homotopy."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from sparsesweep.common.arrays import EPS, Ints
from sparsesweep.solvers.api import solver
from sparsesweep.solvers.linalg.jit import step
from sparsesweep.solvers.penalised.rows import load_column
from sparsesweep.solvers.penalised.segment import next_break, point_at, reset, support_between
from sparsesweep.solvers.penalised.tableau import (
    Tableau,
    blank_tableau,
    enter,
    leave,
    project,
    purify,
    refresh,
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

#: The Gram matrix multiplies rounding by the squared norm of a basis vector's coefficients. Past
#: this growth, every further step is refined against A itself.
MAX_GROWTH = 1e6
#: Up to this growth, the path's end is as good as a QR solve without refinement.
MILD_GROWTH = 30.0
#: A column is dependent if its orthogonal part is under this share of its coefficients' norm.
DEPENDENT = 1e-11


def lasso_cost(n: int, d: int, levels: Ints, options: Mapping[str, Any]) -> float:
    """A pass over the tableau for each breakpoint; drops are common only as the rank nears."""
    k = min(int(levels.max(initial=0)) + 1, n, d)
    return 2e-6 + k * (4e-7 + 2e-9 * d + 5e-11 * k * d * (1 + 3 * k / n))


@solver(cost=lasso_cost)
def lasso(batch: Batch, levels: Ints, *, normalize: bool = True) -> Path:
    """The lasso: minimise ½‖y − Ax‖² + λ‖x‖₁, along its exact path as λ falls to 0.

    Level s is the last point of the path before the support first exceeds s, and `penalty` is its
    λ. Tied columns enter together, so a level can hold fewer than s. The coefficients are the
    lasso's own, shrunk towards 0. At s = min(n, d) the path runs to its end, the least-squares fit
    of least ℓ₁ norm: without noise that is basis pursuit, the level to use for a phase diagram.
    An end with fewer than s columns is ``exhausted``. `iterations` counts breakpoints; a path of
    more than 200·min(n, d) of them stops as ``max_iter``.

    One run gives every level, in O(s²d) time and O(sd) memory, plus a pass over A for each
    breakpoint if there is no Gram matrix. Use it as the convex baseline.

    Options:
        normalize: penalise the coefficients of unit-norm columns, or else those of A as given.
    """
    problems, trail, path = prepare(batch, levels, normalize)
    follow_all(_follow, blank_tableau, problems, trail)
    return path


@step
def _follow(problems: Problems, trail: Trail, tableau: Tableau, first: int) -> int:
    """Follow the paths from problem `first` on. Returns the first that needs a larger tableau."""
    segment, point = tableau.segment, tableau.point
    for t in range(first, len(problems.energy)):
        reset(segment, problems.corr[t], problems.weight)
        lam, tableau.ahead.done[0] = above_path(problems, t), 0
        noise = zero = ZERO * np.sqrt(problems.energy[t])
        k = size = level = steps = int(np.int64(0))  # a literal compiles callees twice
        growth, careful, refined = 1.0, False, False
        while level < len(trail.levels) and lam > 0 and steps < MAX_STEPS * problems.rank:
            if careful and not refined:
                residual = refresh(problems, tableau, k, t, lam)
                noise, refined = 16 * EPS * residual if residual > zero else np.inf, True
            j, low = next_break(segment, lam, noise if k < problems.rank else np.inf, zero)
            active = tableau.active[:k]
            if j < 0 and not careful and (k < problems.rank or growth > MILD_GROWTH):
                careful = True  # The Gram matrix may hide a nearly dependent column.
                continue
            norm = 0.0
            if j >= 0 and segment.sign[j] == 0:
                if k + 1 >= len(tableau.active):
                    return t
                pivot, squares = project(problems, tableau, k, j)
                if careful or squares > MAX_GROWTH * pivot:
                    load_column(problems.columns, j, problems.vector)
                    for _ in range(2):
                        norm = purify(problems, tableau, k, tableau.line)
                    if norm < DEPENDENT * np.sqrt(squares) or abs(segment.base[j]) < zero * norm:
                        segment.base[j] = 0.0
                        continue
                    careful = True
                else:
                    norm, growth = np.sqrt(pivot), max(growth, squares / pivot)
            if low < lam:
                if k > trail.levels[level]:
                    grown = support_between(segment, active, lam, low, zero)
                    level = record_below(trail, t, level, grown, point, size, lam, steps)
                size, lam = point_at(segment, active, active, low, zero, point), low
            if j < 0 or level == len(trail.levels):
                break
            if norm:
                enter(tableau, k, j, norm, lam)
            else:
                leave(problems, tableau, k, j, lam)
            k, steps, refined = k + (1 if norm else -1), steps + 1, False
        record_rest(trail, t, level, point, size, lam, steps)
    return len(problems.energy)
