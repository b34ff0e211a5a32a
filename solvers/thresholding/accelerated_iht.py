"""Iterative hard thresholding with Nesterov's momentum."""

from typing import NamedTuple

import numpy as np

from sparsesweep.common.arrays import Floats, Ints
from sparsesweep.solvers.api import solver
from sparsesweep.solvers.linalg import jit
from sparsesweep.solvers.linalg.lanes import WIDTH, fma, load, padded, splat, store, total
from sparsesweep.solvers.problem import Batch
from sparsesweep.solvers.results import Path
from sparsesweep.solvers.thresholding.cost import gradient_cost
from sparsesweep.solvers.thresholding.iterate import accept, propose, threshold
from sparsesweep.solvers.thresholding.loop import (
    ROUNDING,
    RUNNING,
    Iterations,
    Job,
    Tolerance,
    begin,
    finish,
    has_more,
    judge,
    solve,
)
from sparsesweep.solvers.thresholding.steps import Step, first_step
from sparsesweep.solvers.thresholding.vectors import scale


@solver(cost=gradient_cost(500))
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
    """IHT with Nesterov's momentum: x ← Pₛ(z + step·Aᵀ(y − Az)), for z = x + β·(x − the last x).

    β follows FISTA's schedule. `restart` sets it back to 0 whenever the step from z points against
    the move of x, which damps the oscillation. The other options are those of `iht`: the adaptive
    step is tested on the step from z, and that and the move of x must both be under `tol`·‖x‖.

    An iteration costs O(s·d). Use it on correlated columns, where it needs far fewer than `iht`.
    """
    batch = batch.scaled(normalize)
    velocity, bent = np.zeros((2, padded(len(batch.matrix.scale))))
    first = first_step(step, batch.matrix)
    rule = AcceleratedIht(first, step == "adaptive", restart, velocity, bent)
    return solve(_accelerated_iht, rule, batch, levels, tol, max_iter, history)


class AcceleratedIht(NamedTuple):
    step: float
    adaptive: bool
    restart: bool
    velocity: Floats  #: the last move of x
    bent: Floats  #: AᵀA times it


@jit.step
def _accelerated_iht(rule: AcceleratedIht, job: Job) -> None:
    gram, it = job.gram, job.it
    while has_more(job):
        task = begin(job)
        velocity, bent = rule.velocity, rule.bent
        scale(0.0, it.x, velocity)
        scale(0.0, it.x, bent)
        step, iteration, outcome, t, beta = rule.step, 0, RUNNING, 1.0, 0.0
        while outcome == RUNNING and iteration < task.max_iter:
            for j in range(0, len(it.x), WIDTH):
                z = fma(splat(beta), load(velocity, j), load(it.x, j))
                gradient = fma(splat(-beta), load(bent, j), load(it.gradient, j))
                store(it.target, j, fma(splat(step), gradient, z))
            threshold(gram, it, task.s)
            moved, _ = propose(gram, it)
            length, curvature, agreement = _from_z(it.delta, it.change, beta, velocity, bent)
            if rule.adaptive and step * curvature > length + ROUNDING * (length + moved):
                step /= 2
                continue
            accept(it)
            iteration += 1
            # At the turn of an oscillation x stands still, though far from its limit; z does not.
            outcome = judge(gram, task, it, iteration, max(moved, length))
            scale(1.0, it.delta, velocity)
            scale(1.0, it.change, bent)
            if rule.restart and agreement < 0:
                t = 1.0
            next_t = (1 + np.sqrt(1 + 4 * t * t)) / 2
            t, beta = next_t, (t - 1) / next_t
        finish(job, iteration, outcome)


@jit.inlined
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
