"""Iterative hard thresholding with Nesterov's momentum."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from sparsesweep.common.arrays import Floats, Ints, aligned
from sparsesweep.solvers.api import general_solver
from sparsesweep.solvers.general import Estimate, Problem
from sparsesweep.solvers.linalg import jit
from sparsesweep.solvers.linalg.lanes import WIDTH, fma, load, padded, splat, store, total
from sparsesweep.solvers.linalg.vectors import clear, scale
from sparsesweep.solvers.problem import Matrix
from sparsesweep.solvers.structure import squares
from sparsesweep.solvers.thresholding.iterate import accept, propose, threshold
from sparsesweep.solvers.thresholding.options import (
    LINEAR,
    ROUNDING,
    Iterations,
    Step,
    Tolerance,
    first_step,
    gradient_cost,
)
from sparsesweep.solvers.thresholding.points import Point, follow, origin, spread, stepped
from sparsesweep.solvers.thresholding.runs import (
    RUNNING,
    Kernel,
    Runs,
    finish,
    has_more,
    kernel_for,
    outcome_after,
    start,
)


@general_solver(cost=gradient_cost(500), supports=LINEAR | {"nonnegative"})
def accelerated_iht(
    problem: Problem,
    levels: Ints,
    *,
    step: Step = "adaptive",
    restart: bool = False,
    tol: Tolerance = 1e-8,
    max_iter: Iterations = 10_000,
    history: bool = False,
) -> Iterator[Estimate]:
    """IHT with Nesterov's momentum: x ← Pₛ(z + step·Aᵀ(y − Az)), for z = x + β·(x − the last x).

    β follows FISTA's schedule. `restart` sets it back to 0 whenever the step from z points against
    the move of x, which damps the oscillation. The other options are those of `iht`: the adaptive
    step is tested on the step from z, and that and the move of x must both be under `tol`·‖x‖.

    An iteration costs O(s·d). Use it on correlated columns, where it needs far fewer than `iht`.
    """
    first = first_step(step, problem.A)

    def points(one: Problem, s: int) -> Iterator[Point]:
        at, x, velocity, rate, t, beta = origin(one), one.zeros(), one.zeros(), first, 1.0, 0.0
        while True:
            gradient = one.descent(at.z + beta * at.image)
            while True:
                new = stepped(one, at, gradient + beta / rate * velocity, rate, s)
                move = (next_x := spread(one, new.support, new.coef)) - x
                length = float(squares(from_z := move - beta * velocity))
                most = length + ROUNDING * (length + new.moved)
                if not (step == "adaptive" and rate * squares(new.image - beta * at.image) > most):
                    break
                rate /= 2
            # At the turn of an oscillation x stands still, though far from its limit; z does not.
            yield new._replace(moved=max(new.moved, length))
            at, x, velocity = new, next_x, move
            if restart and np.vdot(from_z, velocity).real < 0:
                t = 1.0
            next_t = (1 + np.sqrt(1 + 4 * t * t)) / 2
            t, beta = next_t, (t - 1) / next_t

    return follow(points, problem, levels, tol, max_iter, history)


@kernel_for(accelerated_iht)
def _dense(matrix: Matrix, s: int, *, step: Step, restart: bool) -> Kernel:
    first, space = first_step(step, matrix), aligned(2, padded(len(matrix.scale)))
    return partial(_accelerated_iht, first, step == "adaptive", restart, space)


@jit.compact_step
def _accelerated_iht(
    first: float, adaptive: bool, restart: bool, space: Floats, runs: Runs
) -> None:
    gram, it = runs.gram, runs.iterate
    velocity, gram_velocity = space[0], space[1]  # the last move of x, and AᵀA times it
    while has_more(runs):
        run = start(runs)
        clear(velocity)
        clear(gram_velocity)
        step, iteration, outcome, t, beta = first, 0, RUNNING, 1.0, 0.0
        while outcome == RUNNING and iteration < run.max_iter:
            for j in range(0, len(it.x), WIDTH):
                z = fma(splat(beta), load(velocity, j), load(it.x, j))
                gradient = fma(splat(-beta), load(gram_velocity, j), load(it.gradient, j))
                store(it.target, j, fma(splat(step), gradient, z))
            threshold(gram, it, run.s)
            moved, _ = propose(gram, it)
            length, curvature, agreement = _from_z(
                it.delta, it.change, beta, velocity, gram_velocity
            )
            if adaptive and step * curvature > length + ROUNDING * (length + moved):
                step /= 2
                continue
            accept(it)
            iteration += 1
            outcome = outcome_after(gram, run, it, iteration, max(moved, length))
            scale(1.0, it.delta, velocity)
            scale(1.0, it.change, gram_velocity)
            if restart and agreement < 0:
                t = 1.0
            next_t = (1 + np.sqrt(1 + 4 * t * t)) / 2
            t, beta = next_t, (t - 1) / next_t
        finish(runs, iteration, outcome)


@jit.inlined
def _from_z(
    delta: Floats, change: Floats, beta: float, velocity: Floats, gram_velocity: Floats
) -> tuple[float, float, float]:
    """‖u‖², ‖Au‖² and uᵀΔ, for the move u = Δ − β·velocity that leads from z to the next x."""
    length = curvature = agreement = splat(0.0)
    for j in range(0, len(delta), WIDTH):
        u = fma(splat(-beta), load(velocity, j), load(delta, j))
        length = fma(u, u, length)
        curvature = fma(u, fma(splat(-beta), load(gram_velocity, j), load(change, j)), curvature)
        agreement = fma(u, load(delta, j), agreement)
    return total(length), total(curvature), total(agreement)
