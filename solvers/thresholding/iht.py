"""Iterative hard thresholding."""

from typing import NamedTuple

from sparsesweep.solvers import jit
from sparsesweep.solvers.arrays import Ints
from sparsesweep.solvers.batch import Batch
from sparsesweep.solvers.matrix import Columns
from sparsesweep.solvers.path import Path
from sparsesweep.solvers.solver import solver
from sparsesweep.solvers.thresholding.cost import gradient_cost
from sparsesweep.solvers.thresholding.iterate import Iterate, accept, add_scaled, propose
from sparsesweep.solvers.thresholding.loop import (
    ROUNDING,
    RUNNING,
    Iterations,
    Task,
    Tolerance,
    judge,
    solve,
)
from sparsesweep.solvers.thresholding.select import select
from sparsesweep.solvers.thresholding.steps import Step, first_step


@solver(cost=gradient_cost(1000))
def iht(
    batch: Batch,
    levels: Ints,
    *,
    step: Step = "adaptive",
    tol: Tolerance = 1e-8,
    max_iter: Iterations = 10_000,
    history: bool = False,
    normalize: bool = True,
) -> Path:
    """Iterative hard thresholding: x ← Pₛ(x + step·Aᵀ(y − Ax)), from 0, afresh at each level."""
    batch = batch.scaled(normalize)
    rule = Iht(first_step(step, batch.matrix), step == "adaptive")
    return solve(rule, batch, levels, tol, max_iter, history)


class Iht(NamedTuple):
    step: float
    adaptive: bool

    @jit.step
    def descend(self, columns: Columns, task: Task, it: Iterate) -> tuple[int, int, int]:
        step, size, iteration, outcome = self.step, 0, 0, RUNNING
        while outcome == RUNNING and iteration < task.max_iter:
            add_scaled(it.x, step, it.gradient, it.target)
            new_size = select(it.target, task.s, it.support[:size], it.chosen, it.delta)
            move = propose(columns, it, size, new_size)
            if self.adaptive and step * move.curvature > (1 + ROUNDING) * move.length:
                step /= 2
                continue
            size, iteration = accept(it, move), iteration + 1
            outcome = judge(task, it, size, iteration, move.length)
        return size, iteration, outcome
