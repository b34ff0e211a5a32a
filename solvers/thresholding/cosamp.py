"""CoSaMP (Needell and Tropp, 2009) and subspace pursuit (Dai and Milenkovic, 2009)."""

from typing import NamedTuple

from sparsesweep.common.arrays import Ints
from sparsesweep.solvers.api import solver
from sparsesweep.solvers.linalg import jit
from sparsesweep.solvers.linalg.lanes import WIDTH, load, store
from sparsesweep.solvers.linalg.least_squares import Factor
from sparsesweep.solvers.problem import Batch
from sparsesweep.solvers.results import Path
from sparsesweep.solvers.thresholding.cost import refit_cost
from sparsesweep.solvers.thresholding.gram import Gram
from sparsesweep.solvers.thresholding.iterate import Iterate, accept, propose, threshold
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
from sparsesweep.solvers.thresholding.vectors import if_non_zero, list_non_zeros, scale


@solver(cost=refit_cost(50, 3))
def cosamp(
    batch: Batch,
    levels: Ints,
    *,
    tol: Tolerance = 1e-8,
    max_iter: Iterations = 100,
    history: bool = False,
    normalize: bool = True,
) -> Path:
    """CoSaMP: add the 2s columns of largest gradient, fit them all, and keep the s largest entries.

    On a wide matrix it adds no more than bring the fit to n columns. The loss can rise, and with
    noise the iterates often never settle, so `max_iter` is low and "max_iter" a usual outcome.
    The options are those of `iht`.

    An iteration costs O(s·d + (3s)³). Use it for s well under n/3.
    """
    batch = batch.scaled(normalize)
    rule = Widening.of(batch, levels, 2, subspace=False)
    return solve(_pursue, rule, batch, levels, tol, max_iter, history, passes=20, refits=True)


@solver(cost=refit_cost(8, 2))
def subspace_pursuit(
    batch: Batch,
    levels: Ints,
    *,
    tol: Tolerance = 1e-8,
    max_iter: Iterations = 10_000,
    history: bool = False,
    normalize: bool = True,
) -> Path:
    """Subspace pursuit: add the s columns of largest gradient, fit, keep the s largest, fit again.

    On a wide matrix it adds no more than bring the fit to n columns. An iteration that does not
    lower the loss is undone, and ends the run. The options are those of `iht`.

    An iteration costs O(s·d + (2s)³), and about ten are needed. Use it for s under n/2, where it
    tends to recover the most of these methods.
    """
    batch = batch.scaled(normalize)
    rule = Widening.of(batch, levels, 1, subspace=True)
    return solve(_pursue, rule, batch, levels, tol, max_iter, history, passes=20, refits=True)


class Widening(NamedTuple):
    multiple: int  #: of s, that an iteration adds
    subspace: bool  #: fit again after pruning, and stop if the loss does not fall
    factor: Factor

    @classmethod
    def of(cls, batch: Batch, levels: Ints, multiple: int, *, subspace: bool) -> "Widening":
        width = min((1 + multiple) * int(levels.max(initial=0)), *batch.matrix.A.shape)
        return cls(multiple, subspace, Factor.blank(width))


@jit.step
def _pursue(rule: Widening, job: Job) -> None:
    gram, it = job.gram, job.it
    while has_more(job):
        task = begin(job)
        n, d, dependent = len(task.y), len(gram.columns.diag), False
        iteration, outcome = 0, RUNNING
        while outcome == RUNNING and iteration < task.max_iter:
            room = n - list_non_zeros(it.x, gram.places, gram.values) if n < d else d
            _widen(gram, it, min(rule.multiple * task.s, room))
            rank, dependent = refit(gram, task, it, rule.factor)
            if rank > task.s:
                scale(1.0, it.proposal, it.target)
                threshold(gram, it, task.s)
                if rule.subspace:
                    _, dependent = refit(gram, task, it, rule.factor)
            length, curvature = propose(gram, it)
            if rule.subspace and not improves(it, curvature):
                length = 0.0
            else:
                accept(it)
            iteration += 1
            outcome = judge(gram, task, it, iteration, length)
        finish(job, iteration, final_outcome(gram, task, it, outcome, dependent))


@jit.inlined
def _widen(gram: Gram, it: Iterate, count: int) -> None:
    """Give `proposal` the support of x, and the `count` columns of largest gradient."""
    scale(1.0, it.gradient, it.target)
    threshold(gram, it, count)
    for j in range(0, len(it.x), WIDTH):
        store(it.proposal, j, if_non_zero(load(it.x, j), load(it.x, j), load(it.proposal, j)))
