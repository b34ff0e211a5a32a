"""Iterative hard thresholding (Blumensath and Davies, 2009)."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from sparsesweep.common.arrays import Ints
from sparsesweep.solvers.api import CAPABILITIES, general_solver
from sparsesweep.solvers.general import Estimate, Problem
from sparsesweep.solvers.linalg import jit
from sparsesweep.solvers.linalg.vectors import axpy
from sparsesweep.solvers.losses import SQUARED
from sparsesweep.solvers.problem import Matrix
from sparsesweep.solvers.structure import squares
from sparsesweep.solvers.thresholding.fixed_support import WIDEST, Subproblem, descend
from sparsesweep.solvers.thresholding.iterate import accept, exchanged, propose, threshold
from sparsesweep.solvers.thresholding.options import (
    ROUNDING,
    Iterations,
    Step,
    Tolerance,
    first_step,
    gradient_cost,
)
from sparsesweep.solvers.thresholding.points import (
    Point,
    follow,
    mean_curvature,
    origin,
    stepped,
)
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


@general_solver(cost=gradient_cost(150), supports=CAPABILITIES)
def iht(
    problem: Problem,
    levels: Ints,
    *,
    step: Step = "adaptive",
    tol: Tolerance = 1e-8,
    max_iter: Iterations = 10_000,
    history: bool = False,
) -> Iterator[Estimate]:
    """Iterative hard thresholding: x ← Pₛ(x + step·Aᵀ(y − Ax)), from 0, afresh at each level.

    Pₛ keeps the s largest entries, or groups; of a matrix's equal columns, only the first is used.

    An "adaptive" `step` starts at 1 (without `normalize`, 1 over the largest squared column norm).
    It is halved for good, and the move Δ redone, whenever step·‖AΔ‖² exceeds ‖Δ‖², so the loss
    never rises. A number fixes the step, and "spectral" fixes it at 1/λmax(AᵀA), which is safe but
    recovers much less.

    With another `loss`, its gradient and curvature take the place of the squared loss's. As that
    curvature varies, the adaptive step is also doubled after each iteration.

    It stops at ‖Δ‖ ≤ `tol`·‖x‖, or after `max_iter` iterations. A run whose loss blows up, or that
    ends with a loss above ‖y‖², has diverged, and has no x. `history` keeps each iteration's
    ‖Ax − y‖² in ``losses``.

    An iteration costs O(s·d), and O(s²) or less while the support provably holds (unless `history`
    is on). Use it as the baseline among the methods that solve no linear system.
    """
    first = first_step(step, problem.A)

    def points(one: Problem, s: int) -> Iterator[Point]:
        at = origin(one)
        rate = first / mean_curvature(one, at) if isinstance(step, str) else first
        while True:
            gradient = one.descent(at.z)
            new = stepped(one, at, gradient, rate, s)
            while step == "adaptive" and _too_long(one, at, new, rate):
                rate /= 2
                new = stepped(one, at, gradient, rate, s)
            yield (at := new)
            if step == "adaptive" and one.loss is not SQUARED:
                rate *= 2

    return follow(points, problem, levels, tol, max_iter, history)


def _too_long(one: Problem, at: Point, new: Point, step: float) -> bool:
    """Whether the loss curves by more than 1/step on the way to `new`, or rises."""
    if one.loss is SQUARED:
        return bool(step * squares(new.image) > (1 + ROUNDING) * new.moved)
    before, after = (one.loss.derivative(point.z, one.y) for point in (at, new))
    gentle = step * np.vdot(after - before, new.image) <= (1 + ROUNDING) * new.moved
    return not (gentle and one.value(new.z) <= (value := one.value(at.z)) + ROUNDING * abs(value))


@kernel_for(iht)
def _dense(matrix: Matrix, s: int, *, step: Step) -> Kernel:
    return partial(_iht, first_step(step, matrix), step == "adaptive", Subproblem.blank(s))


@jit.compact_step
def _iht(first: float, adaptive: bool, space: Subproblem, runs: Runs) -> None:
    gram, it = runs.gram, runs.iterate
    while has_more(runs):
        run = start(runs)
        step, iteration, outcome = first, 0, RUNNING
        # The fast path costs a few iterations to enter, so the support must first hold for as many.
        fast = 0 < run.s <= WIDEST and len(run.losses) == 0
        patience = 1 + 6 * run.s // len(it.x) if fast else run.max_iter
        held, wait = 0, patience
        while outcome == RUNNING and iteration < run.max_iter:
            if held >= wait:
                limit = run.max_iter - iteration - 1
                taken = descend(gram, run, it, space, step, adaptive, limit, wait > patience)
                if taken:
                    propose(gram, it)
                    accept(it)
                iteration += taken
                # After a long descent, try again at once; after a short one, back off.
                wait = held + 1 if taken > patience else 2 * held
            axpy(step, it.gradient, it.x, it.target)
            threshold(gram, it, run.s)
            length, curvature = propose(gram, it)
            if adaptive and step * curvature > (1 + ROUNDING) * length:
                step /= 2
                continue
            entering, _ = exchanged(it)
            held, wait = (0, patience) if entering else (held + 1, wait)
            accept(it)
            iteration += 1
            outcome = outcome_after(gram, run, it, iteration, length)
        finish(runs, iteration, outcome)
