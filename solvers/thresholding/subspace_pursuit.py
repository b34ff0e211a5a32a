"""Subspace pursuit (Dai and Milenkovic, 2009)."""

from collections.abc import Iterator
from functools import partial

from sparsesweep.common.arrays import Ints
from sparsesweep.solvers.api import general_solver
from sparsesweep.solvers.general import Estimate, Problem
from sparsesweep.solvers.linalg import jit
from sparsesweep.solvers.linalg.least_squares import Factor
from sparsesweep.solvers.linalg.vectors import scale
from sparsesweep.solvers.problem import NEVER, Batch, Recovery
from sparsesweep.solvers.results import Path
from sparsesweep.solvers.thresholding.iterate import accept, propose, threshold
from sparsesweep.solvers.thresholding.options import LINEAR, Iterations, Tolerance, refit_cost
from sparsesweep.solvers.thresholding.points import (
    Point,
    best_fit,
    fitted,
    follow,
    lowers,
    origin,
    widened,
)
from sparsesweep.solvers.thresholding.refit import final_outcome, improves, refit, widen
from sparsesweep.solvers.thresholding.runs import (
    RUNNING,
    Runs,
    finish,
    has_more,
    outcome_after,
    solve,
    start,
)


@general_solver(cost=refit_cost(8, 2), supports=LINEAR)
def subspace_pursuit(
    problem: Problem,
    levels: Ints,
    *,
    tol: Tolerance = 1e-8,
    max_iter: Iterations = 10_000,
    history: bool = False,
) -> Iterator[Estimate]:
    """Subspace pursuit: add the s columns of largest gradient, fit, keep the s largest, fit again.

    On a wide matrix it adds no more than bring the fit to n columns. An iteration that does not
    lower the loss is undone, and ends the run. The options are those of `iht`.

    An iteration costs O(s·d + (2s)³), and about ten are needed. Use it for s under n/2, where it
    tends to recover the most of these methods.
    """

    def points(one: Problem, s: int) -> Iterator[Point]:
        at = origin(one)
        while True:
            support = widened(one, at, s)
            if len(support) > s:
                support = one.structure.largest(best_fit(one, at, support)[0], s)
            new = fitted(one, at, support)
            yield (at := new if lowers(one, at, new) else at._replace(moved=0.0))

    return follow(points, problem, levels, tol, max_iter, history, refits=True)


@subspace_pursuit.fast_path
def _dense(
    batch: Batch,
    levels: Ints,
    *,
    tol: float,
    max_iter: int,
    history: bool,
    normalize: bool,
    until: Recovery = NEVER,
) -> Path:
    batch = batch.scaled(normalize)
    factor = Factor.blank(min(2 * int(levels.max(initial=0)), *batch.matrix.A.shape))
    kernel = partial(_subspace_pursuit, factor)
    return solve(kernel, batch, levels, until, tol, max_iter, history, passes=20, refits=True)


@jit.compact_step
def _subspace_pursuit(factor: Factor, runs: Runs) -> None:
    gram, it = runs.gram, runs.iterate
    while has_more(runs):
        run = start(runs)
        iteration, outcome, dependent = 0, RUNNING, False
        while outcome == RUNNING and iteration < run.max_iter:
            widen(gram, run, it, run.s)
            rank, dependent = refit(gram, run, it, factor)
            if rank > run.s:
                scale(1.0, it.proposal, it.target)
                threshold(gram, it, run.s)
                _, dependent = refit(gram, run, it, factor)
            length, curvature = propose(gram, it)
            if improves(it, curvature):
                accept(it)
            else:
                length = 0.0
            iteration += 1
            outcome = outcome_after(gram, run, it, iteration, length)
        finish(runs, iteration, final_outcome(gram, run, it, outcome, dependent))
