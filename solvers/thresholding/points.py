"""What the general forms share. Each yields the points that it visits, and `follow` ends it."""

from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from sparsesweep.common.arrays import Ints, Numbers
from sparsesweep.solvers.general import Estimate, Problem, separately
from sparsesweep.solvers.losses import SQUARED
from sparsesweep.solvers.results import RESIDUE, ROUNDING_RESIDUE, Outcome
from sparsesweep.solvers.structure import squares
from sparsesweep.solvers.thresholding.options import BLOWN_UP, ROUNDING

#: Once gradient steps have kept a support for this long, the loss must have a minimum on it.
_HELD = 10


class Point(NamedTuple):
    """One problem's x after an iteration."""

    support: Ints
    coef: Numbers  #: x on the support
    z: Numbers  #: Ax
    image: Numbers  #: AΔ, for the move Δ that led here
    moved: float = 0.0  #: ‖Δ‖²
    outcome: int = Outcome.CONVERGED  #: of the fit that gave x, if one did


Points = Callable[[Problem, int], Iterator[Point]]


def origin(one: Problem) -> Point:
    """x = 0."""
    return Point(np.zeros(0, np.int64), one.y[:, :0], np.zeros_like(one.y), np.zeros_like(one.y))


def spread(one: Problem, support: Ints, coef: Numbers) -> Numbers:
    """The x that is `coef` on `support`, and 0 elsewhere."""
    x = one.zeros()
    x[:, support] = coef
    return x


def reached(one: Problem, at: Point, support: Ints, coef: Numbers) -> Point:
    """The next point. It multiplies the move by A, so that AΔ is accurate however short it is."""
    move = spread(one, support, coef)
    move[:, at.support] -= at.coef
    moved, image = float(squares(move)), one.A.forward(move)
    return Point(support, coef, at.z + image, image, moved)


def thresholded(
    one: Problem, at: Point, gradient: Numbers, step: float, s: int
) -> tuple[Ints, Numbers]:
    """The support and coefficients of Pₛ(x + step·gradient)."""
    # It is step·Pₛ(x/step + gradient), for which only a few entries need change, and change back.
    inside = gradient.take(at.support, axis=1)
    gradient[:, at.support] = inside + at.coef / step
    support = one.structure.largest(gradient, s, at.support)
    coef = step * one.structure.feasible(gradient.take(support, axis=1))
    gradient[:, at.support] = inside
    return support, coef


def stepped(one: Problem, at: Point, gradient: Numbers, step: float, s: int) -> Point:
    """The point Pₛ(x + step·gradient)."""
    return reached(one, at, *thresholded(one, at, gradient, step, s))


def best_fit(one: Problem, at: Point, support: Ints) -> tuple[Numbers, int]:
    """The x of least loss on `support`, and its outcome."""
    # Newton's method starts from 0: far out on separable data, it would see no slope.
    return one.fit(support, spread(one, at.support, at.coef) if one.loss is SQUARED else None)


def fitted(one: Problem, at: Point, support: Ints) -> Point:
    """The point of least loss on `support`."""
    x, outcome = best_fit(one, at, support)
    return reached(one, at, support, x[:, support])._replace(outcome=outcome)


def widened(one: Problem, at: Point, count: int) -> Ints:
    """The support and the `count` columns of largest gradient; on a wide matrix, n at most."""
    n, d = one.A.shape
    room = max(n - len(at.support), 0) if n < d else d
    return np.union1d(at.support, one.structure.largest(one.descent(at.z), min(count, room)))


def lowers(one: Problem, at: Point, new: Point) -> bool:
    """Whether the loss is lower at `new`."""
    if one.loss is SQUARED:
        return bool(np.vdot(new.image, 2 * (one.y - at.z) - new.image).real > 0)
    at_zero, before, after = (one.value(z) for z in (0 * at.z, at.z, new.z))
    return bool(before - after > ROUNDING * (at_zero - before))


def mean_curvature(one: Problem, at: Point) -> float:
    """The loss's mean second derivative, or 1 where it is straight."""
    mean = float(np.mean(one.loss.curvature(at.z, one.y)))
    return mean if mean > 0 else 1.0


def follow(
    points: Points,
    problem: Problem,
    levels: Ints,
    tol: float,
    max_iter: int,
    history: bool,
    *,
    refits: bool = False,
) -> Iterator[Estimate]:
    """For each problem and level, the last of ``points(one, s)``, which `refits` or only steps."""
    residue = ROUNDING_RESIDUE if refits else RESIDUE

    def run(one: Problem, s: int) -> Estimate:
        visited: Iterator[Point] = islice(points(one, s), max_iter)
        if one.loss is not SQUARED and not refits:
            visited = _until_separable(one, visited, tol, max_iter)
        at_zero, outcome = one.value(np.zeros_like(one.y)), int(Outcome.MAX_ITER)
        losses, iterations, moved = [], 0, 0.0
        with np.errstate(all="ignore"):
            for at in visited:
                iterations += 1
                if history or not at.moved <= moved:  # it cannot blow up while its moves shrink
                    losses.append(2 * float(value := one.value(at.z)))
                    if not (value <= at_zero + BLOWN_UP * abs(at_zero) and at.moved < np.inf):
                        outcome = Outcome.DIVERGED
                        break
                moved = at.moved
                if _is_still(at, tol):
                    outcome = at.outcome
                    break
        if outcome == Outcome.MAX_ITER and at.outcome == Outcome.SEPARABLE:
            outcome = at.outcome
        if refits and outcome == Outcome.CONVERGED and len(at.support) + one.structure.block <= s:
            exact = one.value(at.z) <= ROUNDING * at_zero and len(at.support) < one.A.shape[0]
            outcome = outcome if exact else Outcome.EXHAUSTED
        extras = {"losses": np.array(losses)} if history else {}
        x = spread(one, at.support, at.coef)
        return Estimate(x, iterations, outcome, extras, residue=residue)

    return separately(run, _without_copies(problem), levels)


def _is_still(at: Point, tol: float) -> bool:
    return bool(at.moved <= tol**2 * squares(at.coef))


def _until_separable(
    one: Problem, points: Iterator[Point], tol: float, max_iter: int
) -> Iterator[Point]:
    """The `points`, up to a support on which the loss has no minimum. They end in its fit."""
    held, last = 0, np.zeros(0, np.int64)
    for iteration, at in enumerate(points, 1):
        held, last = (held + 1) * np.array_equal(at.support, last), at.support
        if held == _HELD or (held < _HELD and (iteration == max_iter or _is_still(at, tol))):
            best = fitted(one, at, at.support)
            if best.outcome == Outcome.SEPARABLE:
                yield best._replace(moved=0.0)
                return
        yield at


def _without_copies(problem: Problem) -> Problem:
    """With 0 for each column of a matrix that repeats an earlier one, up to a sign that x may take.

    Copies tie at every iteration, so thresholding would spend a place on each.
    """
    A, structure = copy(problem.A), problem.structure
    if hasattr(A.given, "matvec") or structure.block > 1:
        return problem
    # Only copies have the same inner products with two random vectors. On a complex matrix these
    # must be complex, or a column's conjugate would pass for a copy.
    probes = np.random.default_rng(0).standard_normal((2, 2, A.shape[0]))
    keys = A.adjoint(probes[0] + 1j * probes[1] if A.is_complex else probes[0])
    keys = keys if structure.nonnegative else np.abs(keys)
    order = np.argsort(keys[0])
    apart = np.abs(np.diff(keys[:, order], prepend=np.inf)).max(axis=0) > 1e-12 * A.norms[order]
    original = np.zeros(len(order))
    original[np.minimum.reduceat(order, np.flatnonzero(apart))] = 1.0
    A.scale, A.norms = A.scale * original, A.norms * original
    return replace(problem, A=A)
