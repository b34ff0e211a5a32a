"""Least squares on the chosen columns, for the pursuits."""

from sparsesweep.solvers.linalg.jit import inlined
from sparsesweep.solvers.linalg.least_squares import Factor, least_squares
from sparsesweep.solvers.results import Outcome
from sparsesweep.solvers.thresholding.gram import Gram
from sparsesweep.solvers.thresholding.iterate import Iterate
from sparsesweep.solvers.thresholding.loop import CONVERGED, ROUNDING, Task, measure
from sparsesweep.solvers.thresholding.vectors import dot, list_non_zeros

_EXHAUSTED = Outcome.EXHAUSTED.value


@inlined
def refit(gram: Gram, task: Task, it: Iterate, factor: Factor) -> tuple[int, bool]:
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
    rank = least_squares(gram.columns, task.y, it.corr, gram.places[:count], factor, gram.values)
    for k in range(count):
        it.proposal[gram.places[k]] = gram.values[k]
    return rank, rank < count


@inlined
def improves(it: Iterate, curvature: float) -> bool:
    """Whether the move proposed lowers the loss, as it does by 2Δᵀ·gradient − ‖AΔ‖²."""
    return 2 * dot(it.delta, it.gradient) > curvature


@inlined
def final_outcome(gram: Gram, task: Task, it: Iterate, outcome: int, dependent: bool) -> int:
    """`outcome`, or "exhausted" if x is short of s columns for another reason than an exact fit."""
    size = list_non_zeros(it.x, gram.places, gram.values)
    if outcome != CONVERGED or size == task.s:
        return outcome
    unfitted = measure(task, it)[1] > ROUNDING * task.energy
    return _EXHAUSTED if dependent or unfitted or size == len(task.y) else CONVERGED
