"""Normalised iterative hard thresholding (Blumensath and Davies, 2010)."""

from collections.abc import Callable, Generator, Iterator
from functools import lru_cache, partial
from typing import Any

import numpy as np

from sparsesweep.common.arrays import Ints, Numbers
from sparsesweep.solvers.api import general_solver
from sparsesweep.solvers.general import Estimate, Problem
from sparsesweep.solvers.linalg import jit
from sparsesweep.solvers.linalg.lanes import WIDTH, load, splat, store
from sparsesweep.solvers.linalg.vectors import axpy, dot, scale
from sparsesweep.solvers.problem import Matrix
from sparsesweep.solvers.structure import TIE, squares
from sparsesweep.solvers.thresholding.gram import times
from sparsesweep.solvers.thresholding.iterate import accept, exchanged, propose, threshold
from sparsesweep.solvers.thresholding.options import (
    LINEAR,
    Iterations,
    Tolerance,
    first_step,
    gradient_cost,
)
from sparsesweep.solvers.thresholding.points import (
    Point,
    follow,
    origin,
    reached,
    stepped,
    thresholded,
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
from sparsesweep.solvers.thresholding.sparsity import if_non_zero

#: The paper's c and κ.
_MARGIN, _SHRINK = 0.01, 2.0
#: On well-conditioned columns, the inverse of their Gram matrix is seldom larger than this.
_LIKELY = 1.25


@general_solver(cost=gradient_cost(300), supports=LINEAR | {"nonnegative"})
def niht(
    problem: Problem,
    levels: Ints,
    *,
    tol: Tolerance = 1e-8,
    max_iter: Iterations = 10_000,
    history: bool = False,
) -> Iterator[Estimate]:
    """Normalised IHT: each iteration takes the best step along the gradient on the support.

    That step is ‖g‖²/‖Ag‖², for the gradient g on the support (at first, on its s largest entries).
    If it changes the support, it is divided by 1.98 until step·‖AΔ‖² ≤ 0.99·‖Δ‖² for the move Δ.
    The options are those of `iht`.

    An iteration costs O(s·d). On a `PartialDCT` or `PartialFourier` it takes two transforms, or
    O(s²) once the support provably holds. Use it for IHT with no step to choose, and fewer
    iterations.
    """
    unit_step = first_step("adaptive", problem.A)

    def points(one: Problem, s: int) -> Iterator[Point]:
        at, block = origin(one), one.structure.block
        gram = lru_cache(1)(lambda support: one.A.normal_on(np.array(support), one.y.dtype))
        gradient = one.descent(at.z)
        support, coef = thresholded(one, at, gradient, 1.0, s)
        at = at._replace(support=support, coef=0 * coef)
        while True:
            along = unit_step * gradient.take(support, axis=1) * (free := coef != 0)
            image = one.A.combine(support, along)
            length, curvature = float(squares(along)), float(squares(image))
            step = length / curvature if curvature > 0 else unit_step
            chosen, coef = thresholded(one, at, gradient, step, s)
            if np.array_equal(chosen, support) and ((coef != 0) == free).all():
                image *= (multiple := step / unit_step)  # of the move just measured
                new = Point(support, coef, at.z + image, image, multiple**2 * length)
            else:
                new = reached(one, at, chosen, coef)
                while step * squares(new.image) > (1 - _MARGIN) * new.moved:
                    step /= _SHRINK * (1 - _MARGIN)
                    new = stepped(one, at, gradient, step, s)
            yield (at := new)
            gradient = one.descent(at.z)
            is_quick = not history and one.A.has_quick_gram(s) and len(at.support) + block > s
            if is_quick and (last := (yield from _on_support(one, at, gradient, unit_step, gram))):
                at = reached(one, at, at.support, last.coef)
                gradient = one.descent(at.z)
            support, coef = at.support, at.coef

    return follow(points, problem, levels, tol, max_iter, history)


def _on_support(
    one: Problem, at: Point, gradient: Numbers, unit_step: float, gram: Callable[..., Any]
) -> Generator[Point, None, Point | None]:
    """The next points, with no product with A, while the support provably holds. Returns the last.

    Their z is left as it was. By Cauchy–Schwarz, no column's gradient has changed by more than
    ‖aⱼ‖·‖A(x − x₀)‖, where x₀ is the first x.
    """
    structure, support, start = one.structure, at.support, at.coef
    first = along = unit_step * gradient.take(support, axis=1)
    drift, outside = np.sqrt(structure.block), 0.0

    def holds(coef: Numbers, step: float, travelled: float) -> bool:
        rival = step * (outside + drift * np.sqrt(abs(travelled))) * (1 + 4 * TIE)
        return bool(structure.sizes(coef).min() > rival**2 and structure.feasible(coef).all())

    # The Gram matrix is formed only if the support is likely to hold to the end.
    likely = partial(holds, start, _LIKELY, _LIKELY * float(squares(first)))
    if not (len(support) and start.all() and likely()):
        return None
    sizes = structure.sizes(gradient)
    sizes[support // structure.block] = 0.0
    outside = unit_step * np.sqrt(sizes.max())
    if not likely():
        return None
    times, last = gram(tuple(support.tolist())), None
    while True:
        change, length = unit_step * times(along), float(squares(along))
        curvature = np.vdot(along, change).real
        step = length / curvature if curvature > 0 else 1.0  # in units of `unit_step`
        coef = at.coef + step * along
        if not holds(coef, step, np.vdot(at.coef - start, first - along).real):
            return last
        yield (at := (last := at._replace(coef=coef, moved=step**2 * length)))
        along = along - step * change


@kernel_for(niht)
def _dense(matrix: Matrix, s: int) -> Kernel:
    return partial(_niht, first_step("adaptive", matrix))


@jit.compact_step
def _niht(unit_step: float, runs: Runs) -> None:
    """`unit_step` also serves as the step where the gradient on the support is 0."""
    gram, it = runs.gram, runs.iterate
    while has_more(runs):
        run = start(runs)
        iteration, outcome = 0, RUNNING
        scale(1.0, it.gradient, it.target)
        threshold(gram, it, run.s)
        while outcome == RUNNING and iteration < run.max_iter:
            for j in range(0, len(it.x), WIDTH):
                inside = if_non_zero(load(it.proposal, j), load(it.gradient, j), splat(0.0))
                store(it.delta, j, splat(unit_step) * inside)
            times(gram, it.delta, it.change)
            length, curvature = dot(it.delta, it.delta), dot(it.delta, it.change)
            step = length / curvature if curvature > 0 else unit_step
            first_try = True
            while True:
                axpy(step, it.gradient, it.x, it.target)
                threshold(gram, it, run.s)
                entering, leaving = exchanged(it)
                if first_try and (iteration == 0 or not (entering or leaving)):
                    # The move is a multiple of the one just measured.
                    scale(step / unit_step, it.change, it.change)
                    length *= (step / unit_step) ** 2
                    break
                length, curvature = propose(gram, it)
                if not step * curvature > (1 - _MARGIN) * length:
                    break
                step, first_try = step / (_SHRINK * (1 - _MARGIN)), False
            accept(it)
            iteration += 1
            outcome = outcome_after(gram, run, it, iteration, length)
        finish(runs, iteration, outcome)
