"""Orthogonal least squares."""

from sparsesweep.common.arrays import Ints
from sparsesweep.solvers.api import Indices, solver
from sparsesweep.solvers.greedy.design import plain_design
from sparsesweep.solvers.greedy.pursuit import (
    Norm,
    enough_loss,
    greedy_cost,
    greedy_path,
    picking_rule,
)
from sparsesweep.solvers.problem import Batch
from sparsesweep.solvers.results import Path


@solver(cost=greedy_cost, never_worse=True)
def ols(
    batch: Batch,
    levels: Ints,
    *,
    normalize: bool = True,
    residual_norm: Norm = 0.0,
    include: Indices = (),
    exclude: Indices = (),
) -> Path:
    """Orthogonal least squares: pick the column that lowers ‖Ax − y‖ most, refit, and repeat.

    The options are `omp`'s. The rule ignores the columns' lengths, so `normalize` changes nothing.
    """
    design = plain_design(batch.matrix, batch.problems * int(levels[-1]))
    rule = picking_rule(design, None, include, exclude)
    return greedy_path(batch, levels, design, rule, enough_loss(batch, residual_norm))[0]
