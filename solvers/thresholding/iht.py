"""Iterative hard thresholding."""

from typing import NamedTuple

from sparsesweep.common.arrays import Ints
from sparsesweep.solvers.api import solver
from sparsesweep.solvers.linalg import jit
from sparsesweep.solvers.problem import Batch
from sparsesweep.solvers.results import Path
from sparsesweep.solvers.thresholding.cost import gradient_cost
from sparsesweep.solvers.thresholding.iterate import accept, exchanged, propose, threshold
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
from sparsesweep.solvers.thresholding.settled import Room, may_skip, skip
from sparsesweep.solvers.thresholding.steps import Step, first_step
from sparsesweep.solvers.thresholding.vectors import add_scaled


@solver(cost=gradient_cost(150))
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
    """Iterative hard thresholding: x ← Pₛ(x + step·Aᵀ(y − Ax)), from 0, afresh at each level.

    Pₛ keeps the s largest entries; of equal columns, only the first is used.

    An "adaptive" `step` starts at 1 (without `normalize`, 1 over the largest squared column norm).
    It is halved for good, and the move Δ redone, whenever step·‖AΔ‖² exceeds ‖Δ‖², so the loss
    never rises. A number fixes the step, and "spectral" fixes it at 1/λmax(AᵀA), which is safe but
    recovers much less.

    It stops at ‖Δ‖ ≤ `tol`·‖x‖, or after `max_iter` iterations. A run whose loss blows up, or that
    is cut off with a loss above ‖y‖², has diverged, and has no x. `history` keeps each
    iteration's ‖Ax − y‖² in ``losses``.

    An iteration costs O(s·d), and O(s²) or less while the support provably holds (unless `history`
    is on). Use it as the baseline among the methods that solve no linear system.
    """
    batch = batch.scaled(normalize)
    room = Room.blank(int(levels.max(initial=0)))
    rule = Iht(first_step(step, batch.matrix), step == "adaptive", room)
    return solve(_iht, rule, batch, levels, tol, max_iter, history)


class Iht(NamedTuple):
    step: float
    adaptive: bool
    room: Room


@jit.step
def _iht(rule: Iht, job: Job) -> None:
    gram, it = job.gram, job.it
    while has_more(job):
        task = begin(job)
        step, iteration, outcome = rule.step, 0, RUNNING
        # A skip costs a few iterations, so the support must first hold for as many.
        patience = 1 + 6 * task.s // len(it.x) if may_skip(task) else task.max_iter
        held, wait = 0, patience
        while outcome == RUNNING and iteration < task.max_iter:
            if held >= wait:
                skipped = skip(gram, task, it, rule.room, step, rule.adaptive, iteration)
                iteration += skipped
                # After a good skip, try again at once; after a poor one, back off.
                wait = held + 1 if skipped > patience else 2 * held
            add_scaled(it.x, step, it.gradient, it.target)
            threshold(gram, it, task.s)
            length, curvature = propose(gram, it)
            if rule.adaptive and step * curvature > (1 + ROUNDING) * length:
                step /= 2
                continue
            held, wait = (0, patience) if exchanged(it)[0] else (held + 1, wait)
            accept(it)
            iteration += 1
            outcome = judge(gram, task, it, iteration, length)
        finish(job, iteration, outcome)
