"""Compressive sampling matching pursuit (Needell and Tropp, 2009)."""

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
    follow,
    origin,
    reached,
    widened,
)
from sparsesweep.solvers.thresholding.refit import final_outcome, refit, widen
from sparsesweep.solvers.thresholding.runs import (
    RUNNING,
    Runs,
    finish,
    has_more,
    outcome_after,
    solve,
    start,
)


@general_solver(cost=refit_cost(50, 3), supports=LINEAR)
def cosamp(
    problem: Problem,
    levels: Ints,
    *,
    tol: Tolerance = 1e-8,
    max_iter: Iterations = 100,
    history: bool = False,
) -> Iterator[Estimate]:
    """CoSaMP: add the 2s columns of largest gradient, fit them all, and keep the s largest entries.

    On a wide matrix it adds no more than bring the fit to n columns. The loss can rise, and with
    noise the iterates often never settle, so `max_iter` is low and "max_iter" a usual outcome.
    On nearly parallel columns, pruning can leave a fit worse than x = 0, which has diverged. The
    options are those of `iht`.

    An iteration costs O(s·d + (3s)³). Use it for s well under n/3.
    """

    def points(one: Problem, s: int) -> Iterator[Point]:
        at = origin(one)
        while True:
            wide, outcome = best_fit(one, at, widened(one, at, 2 * s))
            support = one.structure.largest(wide, s)
            at = reached(one, at, support, wide[:, support])
            yield at._replace(outcome=outcome)

    return follow(points, problem, levels, tol, max_iter, history, refits=True)


@cosamp.fast_path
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
    factor = Factor.blank(min(3 * int(levels.max(initial=0)), *batch.matrix.A.shape))
    kernel = partial(_cosamp, factor)
    return solve(kernel, batch, levels, until, tol, max_iter, history, passes=20, refits=True)


@jit.compact_step
def _cosamp(factor: Factor, runs: Runs) -> None:
    gram, it = runs.gram, runs.iterate
    while has_more(runs):
        run = start(runs)
        iteration, outcome, dependent = 0, RUNNING, False
        while outcome == RUNNING and iteration < run.max_iter:
            widen(gram, run, it, 2 * run.s)
            _, dependent = refit(gram, run, it, factor)
            scale(1.0, it.proposal, it.target)
            threshold(gram, it, run.s)
            length, _ = propose(gram, it)
            accept(it)
            iteration += 1
            outcome = outcome_after(gram, run, it, iteration, length)
        finish(runs, iteration, final_outcome(gram, run, it, outcome, dependent))
