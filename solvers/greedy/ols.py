"""Orthogonal least squares."""

from sparsesweep.common.arrays import Ints
from sparsesweep.solvers.api import Indices, solver
from sparsesweep.solvers.greedy.dense import greedy_path, select, stop_loss
from sparsesweep.solvers.greedy.dictionary import Dictionary
from sparsesweep.solvers.greedy.omp import Norm, greedy_cost
from sparsesweep.solvers.problem import NEVER, Batch, Recovery
from sparsesweep.solvers.results import Path


@solver(cost=greedy_cost, may_diverge=False)
def ols(
    batch: Batch,
    levels: Ints,
    *,
    normalize: bool = True,
    residual_norm: Norm = 0.0,
    include: Indices = (),
    exclude: Indices = (),
    until: Recovery = NEVER,
) -> Path:
    """Orthogonal least squares: pick the column that lowers ‖Ax − y‖ most, refit, and repeat.

    It is `omp` with each correlation divided by the norm of the column's part orthogonal to the
    picks: the square of that ratio is the drop in ‖Ax − y‖².

    The options are `omp`'s. The rule ignores the columns' lengths, so `normalize` changes nothing.
    """
    atoms = Dictionary.of(batch.matrix, batch.problems * int(levels[-1]))
    selection = select(atoms, include, exclude, weight=None)
    return greedy_path(batch, levels, atoms, selection, stop_loss(batch, residual_norm), until)[0]
