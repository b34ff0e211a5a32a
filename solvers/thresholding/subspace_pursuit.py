"""Subspace pursuit (Dai and Milenkovic, 2009)."""

from collections.abc import Iterator

from sparsesweep.common.arrays import Ints
from sparsesweep.solvers.api import general_solver
from sparsesweep.solvers.general import Estimate, Problem
from sparsesweep.solvers.problem import Matrix
from sparsesweep.solvers.thresholding.options import LINEAR, Iterations, Tolerance, refit_cost
from sparsesweep.solvers.thresholding.points import (
    Point,
    best_fit,
    fitted,
    follow,
    lowers,
    origin,
    widened,
)
from sparsesweep.solvers.thresholding.refit import widen_and_prune
from sparsesweep.solvers.thresholding.runs import Kernel, kernel_for


@general_solver(cost=refit_cost(8, 2), supports=LINEAR)
def subspace_pursuit(
    problem: Problem,
    levels: Ints,
    *,
    tol: Tolerance = 1e-8,
    max_iter: Iterations = 10_000,
    history: bool = False,
) -> Iterator[Estimate]:
    """Subspace pursuit: add the s columns of largest gradient, fit, keep the s largest, fit again.

    On a wide matrix it adds no more than bring the fit to n columns. An iteration that does not
    lower the loss is undone, and ends the run. The options are those of `iht`.

    An iteration costs O(s·d + (2s)³), and about ten are needed. Use it for s under n/2, where it
    tends to recover the most of these methods.
    """

    def points(one: Problem, s: int) -> Iterator[Point]:
        at = origin(one)
        while True:
            support = widened(one, at, s)
            if len(support) > s:
                support = one.structure.largest(best_fit(one, at, support)[0], s)
            new = fitted(one, at, support)
            yield (at := new if lowers(one, at, new) else at._replace(moved=0.0))

    return follow(points, problem, levels, tol, max_iter, history, refits=True)


@kernel_for(subspace_pursuit, passes=20, refits=True)
def _dense(matrix: Matrix, s: int) -> Kernel:
    return widen_and_prune(matrix, s, added=1, fits_again=True)
