"""Orthogonal matching pursuit."""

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
def omp(
    batch: Batch,
    levels: Ints,
    *,
    normalize: bool = True,
    residual_norm: Norm = 0.0,
    include: Indices = (),
    exclude: Indices = (),
) -> Path:
    """Orthogonal matching pursuit: pick the column with the largest |aⱼᵀr|, refit, and repeat.

    Args:
        normalize: Compare unit-norm columns. Otherwise a longer column scores higher.
        residual_norm: Stop before level s once ‖Ax − y‖ is this small.
        include: Columns to pick first, in this order. They count towards s.
        exclude: Columns never to pick.
    """
    design = plain_design(batch.matrix, batch.problems * int(levels[-1]))
    rule = picking_rule(design, design.diag if normalize else 1 / design.scale, include, exclude)
    return greedy_path(batch, levels, design, rule, enough_loss(batch, residual_norm))[0]
