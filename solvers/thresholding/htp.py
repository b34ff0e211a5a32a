"""Hard thresholding pursuit (Foucart, 2011) and its partial form (Jain et al., 2011)."""

from collections.abc import Callable
from functools import partial
from typing import Annotated

from pydantic import Field

from sparsesweep.common.arrays import Ints
from sparsesweep.solvers.api import solver
from sparsesweep.solvers.linalg import jit
from sparsesweep.solvers.linalg.lanes import WIDTH, load, splat, store
from sparsesweep.solvers.linalg.least_squares import Factor
from sparsesweep.solvers.linalg.vectors import axpy, dot
from sparsesweep.solvers.problem import NEVER, Batch, Recovery
from sparsesweep.solvers.results import Path
from sparsesweep.solvers.thresholding.gram import Gram
from sparsesweep.solvers.thresholding.iterate import Iterate, accept, exchanged, propose, threshold
from sparsesweep.solvers.thresholding.options import (
    Iterations,
    Step,
    Tolerance,
    first_step,
    refit_cost,
)
from sparsesweep.solvers.thresholding.refit import final_outcome, improves, refit
from sparsesweep.solvers.thresholding.runs import (
    RUNNING,
    Runs,
    finish,
    has_more,
    outcome_after,
    solve,
    start,
)
from sparsesweep.solvers.thresholding.sparsity import if_non_zero


@solver(cost=refit_cost(8, 1))
def htp(
    batch: Batch,
    levels: Ints,
    *,
    step: Step = "adaptive",
    tol: Tolerance = 1e-8,
    max_iter: Iterations = 10_000,
    history: bool = False,
    normalize: bool = True,
    until: Recovery = NEVER,
) -> Path:
    """Hard thresholding pursuit: least squares on the s largest entries of x + step·Aᵀ(y − Ax).

    An "adaptive" `step` starts at 1. It is halved for good, and the iteration redone, whenever the
    new support does not lower the loss; a fixed one can cycle until `max_iter`. The other options
    are those of `iht`.

    An iteration costs O(s·d + s³), and about ten are needed. Use it where IHT converges slowly.
    """
    batch = batch.scaled(normalize)
    kernel = _kernel(batch, levels, step, swaps=len(batch.matrix.scale))
    return solve(kernel, batch, levels, until, tol, max_iter, history, passes=20, refits=True)


@solver(cost=refit_cost(None, 1))
def pht(
    batch: Batch,
    levels: Ints,
    *,
    swaps: Annotated[int, Field(ge=1)] = 1,
    step: Step = "adaptive",
    tol: Tolerance = 1e-8,
    max_iter: Iterations = 10_000,
    history: bool = False,
    normalize: bool = True,
    until: Recovery = NEVER,
) -> Path:
    """Partial hard thresholding: `htp` with at most `swaps` new columns an iteration.

    Of the columns outside the support, only the `swaps` with the largest gradient may compete. One
    swap gives OMP with replacement, and s give `htp`. The other options are those of `htp`.

    An iteration costs O(s·d + s³), and somewhat over s/`swaps` are needed, since it starts from 0.
    Use it to repair OMP's early mistakes.
    """
    batch = batch.scaled(normalize)
    kernel = _kernel(batch, levels, step, swaps)
    return solve(kernel, batch, levels, until, tol, max_iter, history, refits=True)


def _kernel(batch: Batch, levels: Ints, step: Step, swaps: int) -> Callable[[Runs], None]:
    width = min(int(levels.max(initial=0)), len(batch.matrix.A))
    first = first_step(step, batch.matrix)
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
