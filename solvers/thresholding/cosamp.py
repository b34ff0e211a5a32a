"""Compressive sampling matching pursuit (Needell and Tropp, 2009)."""

from collections.abc import Iterator

from sparsesweep.common.arrays import Ints
from sparsesweep.solvers.api import general_solver
from sparsesweep.solvers.general import Estimate, Problem
from sparsesweep.solvers.problem import Matrix
from sparsesweep.solvers.thresholding.options import LINEAR, Iterations, Tolerance, refit_cost
from sparsesweep.solvers.thresholding.points import (
    Point,
    best_fit,
    follow,
    origin,
    reached,
    widened,
)
from sparsesweep.solvers.thresholding.refit import widen_and_prune
from sparsesweep.solvers.thresholding.runs import Kernel, kernel_for


@general_solver(cost=refit_cost(50, 3), supports=LINEAR)
def cosamp(
    problem: Problem,
    levels: Ints,
    *,
    tol: Tolerance = 1e-8,
    max_iter: Iterations = 100,
    history: bool = False,
) -> Iterator[Estimate]:
    """CoSaMP: add the 2s columns of largest gradient, fit them all, and keep the s largest entries.

    On a wide matrix it adds no more than bring the fit to n columns. The loss can rise, and with
    noise the iterates often never settle, so `max_iter` is low and "max_iter" a usual outcome.
    On nearly parallel columns, pruning can leave a fit worse than x = 0, which has diverged. The
    options are those of `iht`.

    An iteration costs O(s·d + (3s)³). Use it for s well under n/3.
    """

    def points(one: Problem, s: int) -> Iterator[Point]:
        at = origin(one)
        while True:
            wide, outcome = best_fit(one, at, widened(one, at, 2 * s))
            support = one.structure.largest(wide, s)
            at = reached(one, at, support, wide[:, support])
            yield at._replace(outcome=outcome)

    return follow(points, problem, levels, tol, max_iter, history, refits=True)


@kernel_for(cosamp, passes=20, refits=True)
def _dense(matrix: Matrix, s: int) -> Kernel:
    return widen_and_prune(matrix, s, added=2, fits_again=False)
