"""Iterative hard thresholding with Nesterov's momentum."""

from typing import NamedTuple

import numpy as np

from sparsesweep.solvers import jit
from sparsesweep.solvers.arrays import Floats, Ints
from sparsesweep.solvers.batch import Batch
from sparsesweep.solvers.lanes import WIDTH, fma, load, padded, splat, total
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
def accelerated_iht(
    batch: Batch,
    levels: Ints,
    *,
    step: Step = "adaptive",
    restart: bool = False,
    tol: Tolerance = 1e-8,
    max_iter: Iterations = 10_000,
    history: bool = False,
    normalize: bool = True,
) -> Path:
    """IHT with Nesterov's momentum: each step starts from z = x + β·(x − the previous x)."""
    batch = batch.scaled(normalize)
    room = np.zeros((3, padded(len(batch.matrix.scale))))
    rule = AcceleratedIht(first_step(step, batch.matrix), step == "adaptive", restart, room)
    return solve(rule, batch, levels, tol, max_iter, history)


class AcceleratedIht(NamedTuple):
    step: float
    adaptive: bool
    restart: bool
    room: Floats

    @jit.step
    def descend(self, columns: Columns, task: Task, it: Iterate) -> tuple[int, int, int]:
        # The last move, AᵀA times it, and the move on trial, all dense.
        velocity, bent, delta = self.room[0], self.room[1], self.room[2]
        velocity[:], bent[:] = 0.0, 0.0
        step, size, iteration, outcome = self.step, 0, 0, RUNNING
        t, beta = 1.0, 0.0
        while outcome == RUNNING and iteration < task.max_iter:
            add_scaled(it.gradient, -beta, bent, it.target)
            add_scaled(it.x, step, it.target, it.target)
            add_scaled(it.target, beta, velocity, it.target)
            new_size = select(it.target, task.s, it.support[:size], it.chosen, it.delta)
            move = propose(columns, it, size, new_size)
            delta[:] = 0.0
            for k in range(move.moved):
                delta[it.moved[k]] = it.delta[k]
            length, curvature, agreement = _from_z(delta, it.change, beta, velocity, bent)
            if self.adaptive and step * curvature > length + ROUNDING * (length + move.length):
                step /= 2
                continue
            size, iteration = accept(it, move), iteration + 1
            # At the turn of an oscillation x stands still, though far from its limit; z does not.
            outcome = judge(task, it, size, iteration, max(move.length, length))
            velocity, delta = delta, velocity
            for j in range(len(bent)):
                bent[j] = it.change[j]
            if self.restart and agreement < 0:
                t = 1.0
            next_t = (1 + np.sqrt(1 + 4 * t * t)) / 2
            t, beta = next_t, (t - 1) / next_t
        return size, iteration, outcome


@jit.step
def _from_z(
    delta: Floats, change: Floats, beta: float, velocity: Floats, bent: Floats
) -> tuple[float, float, float]:
    """‖u‖², ‖Au‖² and uᵀΔ, for the move u = Δ − β·velocity that leads from z to the next x."""
    length = curvature = agreement = splat(0.0)
    for j in range(0, len(delta), WIDTH):
        u = fma(splat(-beta), load(velocity, j), load(delta, j))
        length = fma(u, u, length)
        curvature = fma(u, fma(splat(-beta), load(bent, j), load(change, j)), curvature)
        agreement = fma(u, load(delta, j), agreement)
    return total(length), total(curvature), total(agreement)
