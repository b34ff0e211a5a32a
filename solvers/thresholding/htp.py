"""Hard thresholding pursuit (Foucart, 2011) and its partial form (Jain et al., 2011)."""

from collections.abc import Iterator
from functools import partial
from typing import Annotated

import numpy as np
from pydantic import Field

from sparsesweep.common.arrays import Ints
from sparsesweep.solvers.api import general_solver
from sparsesweep.solvers.general import Estimate, Problem
from sparsesweep.solvers.linalg import jit
from sparsesweep.solvers.linalg.lanes import WIDTH, load, splat, store
from sparsesweep.solvers.linalg.least_squares import Factor
from sparsesweep.solvers.linalg.vectors import axpy, dot
from sparsesweep.solvers.problem import Matrix
from sparsesweep.solvers.structure import squares
from sparsesweep.solvers.thresholding.gram import Gram
from sparsesweep.solvers.thresholding.iterate import Iterate, accept, exchanged, propose, threshold
from sparsesweep.solvers.thresholding.options import (
    LINEAR,
    Iterations,
    Step,
    Tolerance,
    first_step,
    refit_cost,
)
from sparsesweep.solvers.thresholding.points import (
    Point,
    fitted,
    follow,
    lowers,
    mean_curvature,
    origin,
    thresholded,
)
from sparsesweep.solvers.thresholding.refit import final_outcome, improves, refit
from sparsesweep.solvers.thresholding.runs import (
    RUNNING,
    Kernel,
    Runs,
    finish,
    has_more,
    kernel_for,
    outcome_after,
    start,
)
from sparsesweep.solvers.thresholding.sparsity import if_non_zero


@general_solver(cost=refit_cost(8, 1), supports=LINEAR | {"logistic"})
def htp(
    problem: Problem,
    levels: Ints,
    *,
    step: Step = "adaptive",
    tol: Tolerance = 1e-8,
    max_iter: Iterations = 10_000,
    history: bool = False,
) -> Iterator[Estimate]:
    """Hard thresholding pursuit: least squares on the s largest entries of x + step·Aᵀ(y − Ax).

    An "adaptive" `step` starts at 1. It is halved for good, and the iteration redone, whenever the
    new support does not lower the loss; a fixed one can cycle until `max_iter`. The other options
    are those of `iht`. With another `loss`, the fit minimises that, and a step that is not a number
    is divided by the loss's mean curvature.

    An iteration costs O(s·d + s³), and about ten are needed. Use it where IHT converges slowly.
    """
    points = partial(_points, first_step(step, problem.A), step, problem.A.shape[1], tol)
    return follow(points, problem, levels, tol, max_iter, history, refits=True)


@general_solver(cost=refit_cost(None, 1), supports=LINEAR | {"logistic"})
def pht(
    problem: Problem,
    levels: Ints,
    *,
    swaps: Annotated[int, Field(ge=1)] = 1,
    step: Step = "adaptive",
    tol: Tolerance = 1e-8,
    max_iter: Iterations = 10_000,
    history: bool = False,
) -> Iterator[Estimate]:
    """Partial hard thresholding: `htp` with at most `swaps` new columns an iteration.

    Of the columns outside the support, only the `swaps` with the largest gradient may compete. One
    swap gives OMP with replacement, and s give `htp`. With blocks, a swap is a block. The other
    options are those of `htp`.

    An iteration costs O(s·d + s³), and somewhat over s/`swaps` are needed, since it starts from 0.
    Use it to repair OMP's early mistakes.
    """
    points = partial(_points, first_step(step, problem.A), step, swaps, tol)
    return follow(points, problem, levels, tol, max_iter, history, refits=True)


def _points(
    rate: float, step: Step, swaps: int, tol: float, one: Problem, s: int
) -> Iterator[Point]:
    at, structure, s = origin(one), one.structure, min(s, one.A.shape[0])
    while True:
        gradient = one.descent(at.z)
        gradient[:, at.support] = 0.0  # as it is after a fit, but for rounding
        if (most := swaps * structure.block) < s:
            gradient = structure.restricted(gradient, structure.largest(gradient, most))
        if isinstance(step, str):
            gradient /= mean_curvature(one, at)
        while True:
            support = thresholded(one, at, gradient, rate, s)[0]
            if np.isin(support, at.support).all():
                new = at._replace(moved=0.0)
                break
            new = fitted(one, at, support)
            # A fit on more columns is no worse, and a move within `tol` ends the run anyway.
            sure = np.isin(at.support, support).all() or new.moved <= tol**2 * squares(at.coef)
            if step != "adaptive" or sure or lowers(one, at, new):
                break
            rate /= 2
        yield (at := new)


@kernel_for(htp, passes=20, refits=True)
def _dense_htp(matrix: Matrix, s: int, *, step: Step) -> Kernel:
    return _dense_pht(matrix, s, step=step, swaps=s)


@kernel_for(pht, refits=True)
def _dense_pht(matrix: Matrix, s: int, *, step: Step, swaps: int) -> Kernel:
    width, first = min(s, len(matrix.A)), first_step(step, matrix)
    return partial(_htp, first, step == "adaptive", min(swaps, width), Factor.blank(width))


@jit.compact_step
def _htp(first: float, adaptive: bool, swaps: int, factor: Factor, runs: Runs) -> None:
    gram, it = runs.gram, runs.iterate
    while has_more(runs):
        run = start(runs)
        s, step, dependent = min(run.s, len(run.y)), first, False
        iteration, outcome = 0, RUNNING
        while outcome == RUNNING and iteration < run.max_iter:
            if swaps < s:
                _partial_step(gram, it, step, swaps)
            else:
                axpy(step, it.gradient, it.x, it.target)
            threshold(gram, it, s)
            (entering, leaving), length = exchanged(it), 0.0
            if entering:
                _, dependent = refit(gram, run, it, factor)
                length, curvature = propose(gram, it)
                # A fit on more columns is no worse, and a move within `tol` ends the run anyway.
                doubtful = leaving and length > run.tol**2 * dot(it.x, it.x)
                if adaptive and doubtful and not improves(it, curvature):
                    step /= 2
                    continue
                accept(it)
            iteration += 1
            outcome = outcome_after(gram, run, it, iteration, length)
        finish(runs, iteration, final_outcome(gram, run, it, outcome, dependent))


@jit.inlined
def _partial_step(gram: Gram, it: Iterate, step: float, swaps: int) -> None:
    """Set `target` to x, plus the step on the `swaps` columns outside it of largest gradient."""
    for j in range(0, len(it.x), WIDTH):
        store(it.target, j, if_non_zero(load(it.x, j), splat(0.0), load(it.gradient, j)))
    threshold(gram, it, swaps)
    axpy(step, it.proposal, it.x, it.target)
