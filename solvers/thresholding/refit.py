"""What the pursuits share: least squares on the chosen columns."""

from functools import partial

from sparsesweep.solvers.linalg import jit
from sparsesweep.solvers.linalg.lanes import WIDTH, load, store
from sparsesweep.solvers.linalg.least_squares import Factor, least_squares
from sparsesweep.solvers.linalg.vectors import dot, scale
from sparsesweep.solvers.problem import Matrix
from sparsesweep.solvers.results import CONVERGED, EXHAUSTED
from sparsesweep.solvers.thresholding.gram import Gram
from sparsesweep.solvers.thresholding.iterate import Iterate, accept, propose, threshold
from sparsesweep.solvers.thresholding.options import ROUNDING
from sparsesweep.solvers.thresholding.runs import (
    RUNNING,
    Kernel,
    Run,
    Runs,
    finish,
    has_more,
    loss,
    outcome_after,
    start,
)
from sparsesweep.solvers.thresholding.sparsity import if_non_zero, list_non_zeros


def widen_and_prune(matrix: Matrix, s: int, *, added: int, fits_again: bool) -> Kernel:
    """The kernel that adds `added`·s columns to the support, fits them all, and keeps s.

    That is CoSaMP. Subspace pursuit `fits_again` on those s, and moves only to a lower loss.
    """
    factor = Factor.blank(min((1 + added) * s, *matrix.A.shape))
    return partial(_widen_and_prune, added, fits_again, factor)


@jit.compact_step
def _widen_and_prune(added: int, fits_again: bool, factor: Factor, runs: Runs) -> None:
    gram, it = runs.gram, runs.iterate
    while has_more(runs):
        run = start(runs)
        iteration, outcome, dependent = 0, RUNNING, False
        while outcome == RUNNING and iteration < run.max_iter:
            _widen(gram, run, it, added * run.s)
            rank, dependent = refit(gram, run, it, factor)
            if rank > run.s or not fits_again:
                scale(1.0, it.proposal, it.target)
                threshold(gram, it, run.s)
                if fits_again:
                    _, dependent = refit(gram, run, it, factor)
            length, curvature = propose(gram, it)
            if not fits_again or improves(it, curvature):
                accept(it)
            else:
                length = 0.0
            iteration += 1
            outcome = outcome_after(gram, run, it, iteration, length)
        finish(runs, iteration, final_outcome(gram, run, it, outcome, dependent))


@jit.inlined
def _widen(gram: Gram, run: Run, it: Iterate, count: int) -> None:
    """Give `proposal` the support of x, and the `count` columns of largest gradient.

    On a wide matrix it adds no more than bring the support to n columns.
    """
    if len(run.y) < len(gram.columns.diag):
        count = min(count, len(run.y) - list_non_zeros(it.x, gram.places, gram.values))
    scale(1.0, it.gradient, it.target)
    threshold(gram, it, count)
    for j in range(0, len(it.x), WIDTH):
        store(it.proposal, j, if_non_zero(load(it.x, j), load(it.x, j), load(it.proposal, j)))


@jit.part
def refit(gram: Gram, run: Run, it: Iterate, factor: Factor) -> tuple[int, bool]:
    """Replace `proposal` by the best fit on its support.

    Returns the rank of those columns, and whether any was dependent. Those of x come first, so
    that a new column that adds nothing cannot displace one.
    """
    count = 0
    for in_x in (True, False):
        for j in range(len(it.x)):
            if it.proposal[j] != 0 and (it.x[j] != 0) == in_x:
                gram.places[count] = j
                count += 1
    rank = least_squares(gram.columns, run.y, it.corr, gram.places[:count], factor, gram.values)
    for k in range(count):
        it.proposal[gram.places[k]] = gram.values[k]
    return rank, rank < count


@jit.inlined
def improves(it: Iterate, curvature: float) -> bool:
    """Whether the move proposed lowers the loss, as it does by 2Δᵀ·gradient − ‖AΔ‖²."""
    return 2 * dot(it.delta, it.gradient) > curvature


@jit.inlined
def final_outcome(gram: Gram, run: Run, it: Iterate, outcome: int, dependent: bool) -> int:
    """`outcome`, or "exhausted" if x is short of s columns for another reason than an exact fit."""
    size = list_non_zeros(it.x, gram.places, gram.values)
    if outcome != CONVERGED or size == run.s:
        return outcome
    unfitted = loss(run, it) > ROUNDING * run.energy
    return EXHAUSTED if dependent or unfitted or size == len(run.y) else CONVERGED
