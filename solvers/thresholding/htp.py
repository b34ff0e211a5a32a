"""Hard thresholding pursuit (Foucart, 2011) and its partial form (Jain et al., 2011)."""

from typing import Annotated, NamedTuple

from pydantic import Field

from sparsesweep.common.arrays import Ints
from sparsesweep.solvers.api import solver
from sparsesweep.solvers.linalg import jit
from sparsesweep.solvers.linalg.lanes import WIDTH, load, splat, store
from sparsesweep.solvers.linalg.least_squares import Factor
from sparsesweep.solvers.problem import Batch
from sparsesweep.solvers.results import Path
from sparsesweep.solvers.thresholding.cost import refit_cost
from sparsesweep.solvers.thresholding.gram import Gram
from sparsesweep.solvers.thresholding.iterate import Iterate, accept, exchanged, propose, threshold
from sparsesweep.solvers.thresholding.loop import (
    RUNNING,
    Iterations,
    Job,
    Tolerance,
    begin,
    finish,
    has_more,
    judge,
    solve,
)
from sparsesweep.solvers.thresholding.refit import final_outcome, improves, refit
from sparsesweep.solvers.thresholding.steps import Step, first_step
from sparsesweep.solvers.thresholding.vectors import add_scaled, dot, if_non_zero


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
) -> Path:
    """Hard thresholding pursuit: least squares on the s largest entries of x + step·Aᵀ(y − Ax).

    An "adaptive" `step` starts at 1. It is halved for good, and the iteration redone, whenever the
    new support does not lower the loss; a fixed one can cycle until `max_iter`. The other options
    are those of `iht`.

    An iteration costs O(s·d + s³), and about ten are needed. Use it where IHT converges slowly.
    """
    batch = batch.scaled(normalize)
    rule = Htp.of(batch, levels, step, swaps=len(batch.matrix.scale))
    return solve(_htp, rule, batch, levels, tol, max_iter, history, passes=20, refits=True)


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
) -> Path:
    """Partial hard thresholding: `htp` with at most `swaps` new columns an iteration.

    Of the columns outside the support, only the `swaps` with the largest gradient may compete. One
    swap gives OMP with replacement, and s give `htp`. The other options are those of `htp`.

    An iteration costs O(s·d + s³), and somewhat over s/`swaps` are needed, since it starts from 0.
    Use it to repair OMP's early mistakes.
    """
    batch = batch.scaled(normalize)
    rule = Htp.of(batch, levels, step, swaps)
    return solve(_htp, rule, batch, levels, tol, max_iter, history, refits=True)


class Htp(NamedTuple):
    step: float
    adaptive: bool
    swaps: int
    factor: Factor

    @classmethod
    def of(cls, batch: Batch, levels: Ints, step: Step, swaps: int) -> "Htp":
        width = min(int(levels.max(initial=0)), len(batch.matrix.A))
        first = first_step(step, batch.matrix)
        return cls(first, step == "adaptive", min(swaps, width), Factor.blank(width))


@jit.step
def _htp(rule: Htp, job: Job) -> None:
    gram, it = job.gram, job.it
    while has_more(job):
        task = begin(job)
        s, step, dependent = min(task.s, len(task.y)), rule.step, False
        iteration, outcome = 0, RUNNING
        while outcome == RUNNING and iteration < task.max_iter:
            if rule.swaps < s:
                _partial_step(gram, it, step, rule.swaps)
            else:
                add_scaled(it.x, step, it.gradient, it.target)
            threshold(gram, it, s)
            (entering, leaving), length = exchanged(it), 0.0
            if entering:
                _, dependent = refit(gram, task, it, rule.factor)
                length, curvature = propose(gram, it)
                # A fit on more columns is no worse, and a move within `tol` ends the run anyway.
                doubtful = leaving and length > task.tol**2 * dot(it.x, it.x)
                if rule.adaptive and doubtful and not improves(it, curvature):
                    step /= 2
                    continue
                accept(it)
            iteration += 1
            outcome = judge(gram, task, it, iteration, length)
        finish(job, iteration, final_outcome(gram, task, it, outcome, dependent))


@jit.inlined
def _partial_step(gram: Gram, it: Iterate, step: float, swaps: int) -> None:
    """Set `target` to x, plus the step on the `swaps` columns outside it of largest gradient."""
    for j in range(0, len(it.x), WIDTH):
        store(it.target, j, if_non_zero(load(it.x, j), splat(0.0), load(it.gradient, j)))
    threshold(gram, it, swaps)
    add_scaled(it.x, step, it.proposal, it.target)
