"""Orthogonal least squares."""

from collections.abc import Iterator
from functools import partial

from sparsesweep.common.arrays import Ints
from sparsesweep.solvers.api import Indices, general_solver
from sparsesweep.solvers.general import Estimate, Problem
from sparsesweep.solvers.greedy.omp import Norm, greedy_cost, pursue, pursue_dense


@general_solver(cost=greedy_cost, supports={"complex", "joint"}, lockstep=True, may_diverge=False)
def ols(
    problem: Problem,
    levels: Ints,
    *,
    residual_norm: Norm = 0.0,
    include: Indices = (),
    exclude: Indices = (),
) -> Iterator[Estimate]:
    """Orthogonal least squares: pick the column that lowers ‖Ax − y‖ most, refit, and repeat.

    It is `omp` with each correlation divided by the norm of the column's part orthogonal to the
    picks: the square of that ratio is the drop in ‖Ax − y‖².

    The options are `omp`'s. The rule ignores the columns' lengths, so `normalize` changes nothing.
    """
    return pursue(problem, levels, residual_norm, include, exclude, ols=True)


ols.fast_path(partial(pursue_dense, ols=True), snapshots=True)
