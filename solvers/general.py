"""The general form of a solver: its algorithm over an operator, a loss and a structure.

It is a function ``f(problem, levels, *, options)`` that yields an `Estimate` for each level.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from sparsesweep.common.arrays import Floats, Ints, Numbers, require_finite
from sparsesweep.common.errors import InputError
from sparsesweep.solvers.losses import LOSSES, SQUARED, Loss
from sparsesweep.solvers.results import (
    DIVERGED,
    OUTCOME_NAMES,
    POWER_OF_Y,
    RESIDUE,
    SAME_LOSS,
    Fit,
    Outcome,
    Path,
)
from sparsesweep.solvers.structure import Structure, squares

if TYPE_CHECKING:
    from sparsesweep.solvers.api import Solver
    from sparsesweep.solvers.operators import Operator
    from sparsesweep.solvers.problem import Batch, Matrix

#: A piece of a batch has at most this many entries in one x, so that its vectors stay in cache.
PIECE_ENTRIES = 2**17
#: And at most this many in an s×s factor for each problem.
FACTOR_ENTRIES = 2**23


@dataclass(frozen=True)
class Problem:
    """m problems ``y[t] ≈ A x[t]``, where x is (m, snapshots, d) and has y's type.

    ``problem[t]`` is one of them, whose arrays lack the first axis. A mask or slice picks several.
    """

    A: Operator
    y: Numbers  #: (m, snapshots, n)
    loss: Loss
    structure: Structure
    #: (m,) The user's y was divided by this. An option in the units of y must be divided likewise.
    unit: Floats
    #: (m,) The part of ‖y‖² that was left out when a tall problem was rotated: see `Batch`.
    outside: Floats

    @classmethod
    def of(cls, A: Operator, y: Numbers, options: Mapping[str, Any]) -> Problem:
        """The problems that a solver's `options` describe, with y brought into a safe range."""
        loss = options.get("loss", "squared")
        loss = LOSSES.get(loss, loss)
        y = loss.targets(np.ascontiguousarray(y, complex if A.is_complex else y.dtype))
        unit = np.ones(len(y))
        if loss is SQUARED:
            peak = np.abs(y.view(np.float64)).max(axis=(1, 2))
            if (extreme := (peak > 1e50) | ((peak < 1e-50) & (peak > 0))).any():
                unit[extreme] = np.ldexp(0.5, np.frexp(peak[extreme])[1])
                y = y / unit[:, None, None]
        structure = Structure(options["block"], options.get("nonnegative", False))
        return cls(A, y, loss, structure, unit, np.zeros(len(y)))

    def __len__(self) -> int:
        return len(self.unit)

    def __getitem__(self, which: Any) -> Problem:
        y, unit, outside = self.y[which], self.unit[which], self.outside[which]
        return Problem(self.A, y, self.loss, self.structure, unit, outside)

    def zeros(self) -> Numbers:
        """x = 0."""
        return np.zeros((*self.y.shape[:-1], self.A.shape[1]), self.y.dtype)

    def value(self, z: Numbers) -> Floats:
        """The loss of the prediction z = Ax. The squared loss is ½‖z − y‖²."""
        if self.loss is SQUARED:
            return (squares(z - self.y) + self.outside) / 2
        return self.loss.total(z, self.y)

    def residual(self, z: Numbers) -> Numbers:
        """Minus the loss's gradient in z = Ax. For the squared loss it is y − z."""
        return self.y - z if self.loss is SQUARED else -self.loss.derivative(z, self.y)

    def descent(self, z: Numbers) -> Numbers:
        """Minus its gradient in x."""
        return self.A.adjoint(self.residual(z))

    def fit(self, support: Ints, start: Numbers | None = None) -> tuple[Numbers, int]:
        """One problem's feasible x of least loss on the columns `support`, and an `Outcome`.

        An x to `start` from speeds up the search, where that is iterative.
        """
        from sparsesweep.solvers.fitting import Support

        x, near = self.zeros(), None if start is None else start[:, support]
        x[:, support], outcome = Support(self, support).fit(near)
        return x, outcome


@dataclass(frozen=True)
class Estimate:
    """The result at one level. A field has an item for each problem, or one number for all."""

    x: Numbers  #: (m, snapshots, d) on the working columns
    iterations: Any = 0
    outcome: Any = Outcome.CONVERGED
    #: Further fields of `Fit`, such as ``losses`` and ``penalty``.
    extras: dict[str, Any] = field(default_factory=dict)
    #: Column numbers. By default, the non-zeros in the groups of at least `residue` times the
    #: largest one's norm.
    support: Any = None
    residue: float = RESIDUE


def separately(
    run: Callable[[Problem, int], Estimate], problem: Problem, levels: Ints
) -> Iterator[Estimate]:
    """Start afresh for each problem and level: ``run(problem[t], s)`` gives that one's estimate."""
    for s in levels.tolist():
        yield stacked([run(problem[t], s) for t in range(len(problem))])


def stacked(each: list[Estimate]) -> Estimate:
    """The estimates of single problems, as one of them all."""
    return Estimate(
        np.stack([one.x for one in each]),
        [one.iterations for one in each],
        [one.outcome for one in each],
        {name: [one.extras[name] for one in each] for name in each[0].extras},
        None if each[0].support is None else [one.support for one in each],
        each[0].residue,
    )


def _judged(problem: Problem, found: Estimate, may_diverge: bool) -> Estimate:
    """With a count and an outcome for each problem, and x = 0 where it has diverged."""
    x, m = found.x, len(problem)
    outcome = np.full(m, found.outcome, np.int8)
    with np.errstate(all="ignore"):
        sound = np.isfinite(squares(x))
        if may_diverge and sound.any():
            at_zero = problem.value(np.zeros_like(problem.y))
            sound &= problem.value(problem.A.forward(x)) <= at_zero + SAME_LOSS * np.abs(at_zero)
    outcome[~sound] = DIVERGED
    if (diverged := outcome == DIVERGED).any():
        x = np.where(diverged[:, None, None], 0, x)
    return replace(found, x=x, iterations=np.full(m, found.iterations, np.int64), outcome=outcome)


def _supports(problem: Problem, found: Estimate) -> list[Ints]:
    if found.support is not None:
        pairs = zip(found.support, (found.outcome == DIVERGED).tolist(), strict=True)
        return [support[:0] if diverged else support for support, diverged in pairs]
    sizes = Structure().sizes(found.x * problem.A.norms)
    groups = problem.structure.grouped(sizes)
    kept = groups >= found.residue**2 * groups.max(axis=1, keepdims=True)
    kept = np.repeat(kept, problem.structure.block, axis=1) & (sizes > 0)
    return [np.flatnonzero(row) for row in kept]


def _solved(
    solver: Solver[Any], problem: Problem, levels: Ints, options: Mapping[str, Any]
) -> Iterator[tuple[slice, int, Estimate]]:
    """Each piece of the problems, the place of each level, and the judged estimate there."""
    # Once glibc has freed a block this large, it stops handing each iteration's temporaries back
    # to the system. Faulting them in again would take as long as the transforms do.
    np.empty(2**21)
    size = PIECE_ENTRIES // (problem.y.shape[1] * max(problem.A.shape))
    if solver.needs_level:
        size = min(size, FACTOR_ENTRIES // (1 + min(levels[-1], problem.A.shape[0])) ** 2)
    size = max(size, 1)
    for first in range(0, len(problem), size):
        part = slice(first, first + size)
        piece = problem[part]
        for level, found in enumerate(solver.estimates(piece, levels, options)):
            yield part, level, _judged(piece, found, solver.may_diverge)


def general_fits(
    solver: Solver[Any], A: Operator, y: Numbers, levels: Ints, options: Mapping[str, Any]
) -> list[Fit]:
    """A direct call's fit at each level. y is (n,) or (n, m), with snapshots after n if joint."""
    require_finite(y, "y")
    joint = options["joint"] and y.ndim > 1
    problem = Problem.of(A, y.reshape(len(y), y.shape[1] if joint else 1, -1).T, options)
    coef = [problem.zeros() for _ in levels]
    fields: list[dict[str, list[Any]]] = [{} for _ in levels]
    for part, level, found in _solved(solver, problem, levels, options):
        _restore_scale(problem[part], found, coef[level][part])
        for name, items in _fields(problem[part], found).items():
            fields[level].setdefault(name, []).extend(items)
    fits = []
    for x, lists in zip(coef, fields, strict=True):
        own: dict[str, Any] = dict(lists)
        for name, items in lists.items():
            if y.ndim == 1 + joint:
                own[name] = items[0]
            elif name in ("iterations", "penalty"):
                own[name] = np.array(items)
        fits.append(Fit(x.T.reshape(-1, *y.shape[1:]), **own))
    return fits


def _restore_scale(problem: Problem, found: Estimate, out: Numbers) -> None:
    with np.errstate(all="ignore"):
        np.multiply(found.x, problem.A.scale, out=out)
        if (problem.unit != 1).any():
            out *= problem.unit[:, None, None]
            if not np.isfinite(out).all() or (out.any(axis=2) != found.x.any(axis=2)).any():
                raise InputError("the scales of A and y differ so much that float64 cannot hold x")
    out[found.outcome == DIVERGED] = np.nan


def _fields(problem: Problem, found: Estimate) -> dict[str, list[Any]]:
    fields = {
        "support": _supports(problem, found),
        "outcome": OUTCOME_NAMES.take(found.outcome).tolist(),
        "iterations": found.iterations.tolist(),
    }
    for name, items in found.extras.items():
        with np.errstate(over="ignore"):
            factors = (problem.unit ** POWER_OF_Y.get(name, 0)).tolist()
            each = [items] * len(problem) if np.isscalar(items) else items
            fields[name] = [item * factor for item, factor in zip(each, factors, strict=True)]
    return fields


def _operator(matrix: Matrix) -> Operator:
    from sparsesweep.solvers.operators import Operator

    return Operator(matrix.A, np.sqrt(matrix.squared_norms), normalize=matrix.normalize)


def general_path(
    solver: Solver[Any], batch: Batch, levels: Ints, options: Mapping[str, Any]
) -> Path:
    """The path of a real dense batch."""
    A = (batch.matrix if options["normalize"] else batch.matrix.literal).derived(_operator)
    problem = Problem.of(A, batch.y[:, None], options)
    own_unit, outside = problem.unit, batch.energy - squares(batch.y[:, None])
    problem = replace(
        problem,
        unit=own_unit * (1.0 if batch.unit is None else batch.unit),
        outside=np.where(outside > 1e-13 * batch.energy, outside, 0.0) / own_unit**2,
    )
    shape, residue = (len(batch), len(levels)), RESIDUE
    x, iterations, outcome = np.zeros((*shape, A.shape[1])), np.zeros(shape), np.zeros(shape)
    asked = levels if solver.needs_level else np.array([A.shape[1]])
    for part, level, found in _solved(solver, problem, asked, options):
        at = part, slice(level, level + 1 if solver.needs_level else None)
        x[at] = found.x * own_unit[part, None, None]
        iterations[at], outcome[at] = found.iterations[:, None], found.outcome[:, None]
        residue = found.residue if found.support is None else 0.0
    path = Path.from_dense(batch, levels, x, iterations, outcome)
    return replace(path, scale=A.scale, residue=residue)
