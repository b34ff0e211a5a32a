"""The ℓ₁ estimators: the lasso, basis pursuit, and the relaxed lasso.

In general they are solved at one λ, by lagrangian.py. Real dense problems have an exact path, which
homotopy.py follows.
"""

from collections.abc import Iterator, Mapping, Set
from dataclasses import replace
from typing import Annotated, Any

import numpy as np
from pydantic import Field, PositiveInt

from sparsesweep.common.arrays import Floats, Ints
from sparsesweep.solvers.api import CAPABILITIES, general_solver, solver
from sparsesweep.solvers.general import Estimate, Problem, stacked
from sparsesweep.solvers.penalised.homotopy import homotopy
from sparsesweep.solvers.penalised.lagrangian import Goal, minimise, zero_estimate
from sparsesweep.solvers.penalised.path import Stop
from sparsesweep.solvers.problem import Batch, Matrix
from sparsesweep.solvers.results import Estimates, Outcome, Path

SUPPORTS = CAPABILITIES.keys() - {"logistic"}
#: Where there is no path, the λ at which a level caps the support is found to this share.
CAP_PRECISION = 1e-4

Tolerance = Annotated[float, Field(ge=1e-11, le=1e-2)]


def lasso_cost(n: int, d: int, levels: Ints, options: Mapping[str, Any]) -> float:
    """A pass over the tableau for each breakpoint; drops are common only as the rank nears."""
    k = min(int(levels.max(initial=0)) + 1, n, d)
    if options.get("joint") or options.get("block", 1) > 1:
        return 1e-2 + 1e-8 * n * (k * k + 4 * d)
    return 2e-6 + k * (4e-7 + 2e-9 * d + 5e-11 * k * d * (1 + 3 * k / n))


def _without_path(asked: Set[str], options: Mapping[str, Any]) -> str | None:
    stops = options.get("penalty"), options.get("residual_norm")
    if stops == (None, None) and (general := asked - {"nonnegative"}):
        return (
            f"lasso follows no path with {CAPABILITIES[min(general)]}, so it needs `penalty` or "
            "`residual_norm`; without noise, use basis_pursuit"
        )
    return None


@general_solver(cost=lasso_cost, supports=SUPPORTS, refuse=_without_path, may_diverge=False)
def lasso(
    problem: Problem,
    levels: Ints,
    *,
    penalty: Stop = None,
    residual_norm: Stop = None,
    tol: Tolerance = 1e-10,
    max_iter: PositiveInt = 50_000,
) -> Iterator[Estimate]:
    """The lasso: minimise ½‖y − Ax‖² + λ‖x‖₁, as λ falls.

    On a real dense problem it follows the exact path. Level s is the last point before the support
    first exceeds s, and `Fit.penalty` is its λ. Tied columns enter together, so a level can hold
    fewer than s. The coefficients are the lasso's own, shrunk towards 0. At s = min(n, d) the path
    runs to its end, which is `basis_pursuit`. An end with fewer than s columns is ``exhausted``.
    `iterations` counts breakpoints; a path of more than 200·min(n, d) stops as ``max_iter``. One
    run gives every level, in O(s²d) time and O(sd) memory, plus a pass over A for each breakpoint
    if there is no Gram matrix.

    With complex numbers, blocks or snapshots, ‖x‖₁ is the sum of the groups' Euclidean norms.
    There, and on an operator, it needs `penalty` or `residual_norm`, and is solved as
    `basis_pursuit` is. If the support then exceeds s, λ is raised by bisection until it just fits.

    Options:
        penalty: stop at this λ, unless the level stops it first.
        residual_norm: stop where ‖y − Ax‖ falls to this, which is basis pursuit denoising. If no x
            fits so well, it ends as ``exhausted``.
        nonnegative: keep x ≥ 0.
        normalize: penalise the coefficients of unit-norm columns, or else those of A as given.
        tol, max_iter: as for `basis_pursuit`. The exact path needs neither.
    """
    runs = []
    for t, unit in enumerate(problem.unit.tolist()):
        goal = Goal((penalty or 0.0) / unit, (residual_norm or 0.0) / unit, tol, max_iter)
        runs.append((problem[t], goal, minimise(problem[t], goal)))
    for s in levels.tolist():
        yield stacked([_capped(*run, s) for run in runs])


def _capped(problem: Problem, goal: Goal, end: Estimate, s: int) -> Estimate:
    """`end` if its support is within s, or else the solution at a λ where it is about to pass s."""
    if end.x.any(axis=0).sum() <= s:
        return end
    low = end.extras["penalty"]
    high = np.sqrt(problem.structure.sizes(problem.A.adjoint(problem.y)).max())  # where x = 0
    best, steps = zero_estimate(problem, goal, high), end.iterations
    while s >= problem.structure.block and high > low * (1 + CAP_PRECISION):
        middle = max(np.sqrt(low * high), high / 10)
        tried = minimise(problem, goal._replace(penalty=middle))
        steps += tried.iterations
        if tried.outcome != Outcome.CONVERGED:
            return replace(best, iterations=steps, outcome=tried.outcome)
        if tried.x.any(axis=0).sum() <= s:
            best, high = tried, middle
        else:
            low = middle
    return replace(best, iterations=steps)


@lasso.fast_path
def _dense_lasso(
    batch: Batch,
    levels: Ints,
    *,
    normalize: bool,
    nonnegative: bool,
    penalty: Stop,
    residual_norm: Stop,
    tol: float,
    max_iter: int,
) -> Path:
    if batch.matrix.sums and not nonnegative and residual_norm is None:
        return _shared_path(batch, levels, normalize, penalty)[0]
    stops: dict[str, Any] = {"penalty": penalty, "residual_norm": residual_norm}
    return homotopy(batch, levels, normalize=normalize, nonnegative=nonnegative, **stops)[0]


@general_solver(cost=lasso_cost, supports=SUPPORTS, needs_level=False, may_diverge=False)
def basis_pursuit(
    problem: Problem,
    levels: Ints,
    *,
    residual_norm: Annotated[float, Field(ge=0)] = 0.0,
    tol: Tolerance = 1e-10,
    max_iter: PositiveInt = 50_000,
) -> Iterator[Estimate]:
    """Basis pursuit: the x of least ‖x‖₁ with ‖y − Ax‖ ≤ `residual_norm`. It needs no level.

    With complex numbers, blocks or snapshots, ‖x‖₁ is the sum of the groups' Euclidean norms. If
    no x fits so well, it gives the least-squares fit of least norm, as ``exhausted``.

    On a real dense problem it is the end of `lasso`'s exact path. Any other is solved by Newton
    steps on an augmented Lagrangian, and `iterations` counts products with A and its adjoint. That
    fit is ``converged`` only if it meets the conditions for optimality, and is else ``max_iter``.

    Options:
        residual_norm: how far Ax may be from y. `Fit.penalty` is the lasso's λ for that fit.
        nonnegative: keep x ≥ 0.
        normalize: take the norm of the coefficients of unit-norm columns, or else of A as given.
        tol: how closely those conditions must hold, as a share of ‖y‖ and of the dual's bound.
        max_iter: the most iterations. The exact path needs neither this nor `tol`.
    """
    goals = (Goal(0.0, residual_norm / unit, tol, max_iter) for unit in problem.unit.tolist())
    yield stacked([minimise(problem[t], goal) for t, goal in enumerate(goals)])


@basis_pursuit.fast_path
def _dense_basis_pursuit(
    batch: Batch,
    levels: Ints,
    *,
    normalize: bool,
    nonnegative: bool,
    residual_norm: float,
    tol: float,
    max_iter: int,
) -> Path:
    ends = np.full_like(levels, batch.corr.shape[1])
    return homotopy(
        batch, ends, normalize=normalize, nonnegative=nonnegative, residual_norm=residual_norm
    )[0]


@solver(cost=lasso_cost, together="blend", may_diverge=False)
def relaxed_lasso(
    batch: Batch,
    levels: Ints,
    *,
    blend: Annotated[float, Field(ge=0, le=1)] = 0.5,
    penalty: Stop = None,
    normalize: bool = True,
) -> Path:
    """The relaxed lasso: a blend of the lasso and the least-squares fit on its support.

    It undoes some of the lasso's shrinkage. Its levels, outcomes and cost are those of `lasso`,
    whose path gives the refits too. In a sweep, one call solves all blends.

    Options:
        blend: the lasso's share. 1 is the lasso, and 0 its least-squares refit.
        penalty: stop at this λ, unless the level stops it first.
        normalize: penalise the coefficients of unit-norm columns, or else those of A as given.
    """
    path, refits = _shared_path(batch, levels, normalize, penalty)
    found, shares = path.estimates, np.reshape(blend, (-1, 1, 1))
    for t, level in zip(*np.isnan(refits[..., :1]).nonzero()[:2], strict=True):
        index = found.column[t, level, : found.size[t, level]]
        columns = batch.matrix.A[:, index] * batch.matrix.scale[index]
        refits[t, level, : len(index)] = np.linalg.lstsq(columns, batch.y[t])[0]
    with np.errstate(all="ignore"):  # Entries past an estimate's size are undefined.
        coef = shares * found.coef[:, None]
        coef += (1 - shares) * refits[:, None]
    rest = {k: v.repeat(len(shares), axis=0) for k, v in found._asdict().items() if k != "coef"}
    estimates = Estimates(coef=coef.reshape(rest["column"].shape), **rest)
    extras = {"penalty": path.extras["penalty"].repeat(len(shares), axis=0)}
    return replace(path, estimates=estimates, extras=extras)


def _shared_path(
    batch: Batch, levels: Ints, normalize: bool, penalty: float | None
) -> tuple[Path, Floats]:
    """The lasso's path and its refits, which a sweep may have just found for another solver."""
    arrays = batch.y, batch.energy, batch.unit, levels
    key = penalty, normalize, *(None if array is None else array.tobytes() for array in arrays)
    latest = batch.matrix.derived(_latest_path)
    if (found := latest.get(key)) is None:
        latest.clear()
        found = homotopy(batch, levels, normalize=normalize, penalty=penalty, refit=True)
        latest[key] = found
    return found


def _latest_path(matrix: Matrix) -> dict[tuple[Any, ...], tuple[Path, Floats]]:
    """Room for the last path and refits that were found on this matrix."""
    return {}
