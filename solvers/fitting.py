"""The best x on a given support, for any operator, loss and sign."""

from typing import TYPE_CHECKING

import numpy as np
import scipy

from sparsesweep.common.arrays import EPS, Floats, Ints, Numbers
from sparsesweep.solvers.losses import SQUARED
from sparsesweep.solvers.results import Outcome

if TYPE_CHECKING:
    from sparsesweep.solvers.general import Problem

#: An operator's columns are gathered up to this many, and up to this many entries in all.
GATHERED_COLUMNS, GATHERED_ENTRIES = 256, 2**20
#: Inner products lose the square of the condition number, so past this they give way to QR.
MAX_CONDITION = 100.0
NEWTON_STEPS = 100
#: Newton's method ends once a step promises under this share of the fall in the loss so far.
NEWTON_GAIN = 1e-12


def fit_support(problem: "Problem", support: Ints, start: Numbers | None) -> tuple[Numbers, int]:
    """The coefficients (snapshots, len(support)) of one problem's least loss, and an `Outcome`."""
    coef = np.zeros((len(problem.y), len(support)), problem.y.dtype)
    if not len(support):
        return coef, Outcome.CONVERGED
    if start is not None:
        coef[:] = problem.structure.feasible(start)
    columns = _Columns(problem, support)
    if problem.loss is SQUARED:
        return columns.least_squares(problem.y, None, coef)
    runs = [
        _newton(problem, columns, y[None], x[None]) for y, x in zip(problem.y, coef, strict=True)
    ]
    return np.vstack([x for x, _ in runs]), max(outcome for _, outcome in runs)


class _Columns:
    """Some working columns: in an array if that is small or A is one, and else left in A."""

    def __init__(self, problem: "Problem", support: Ints) -> None:
        self.A, self.support = problem.A, support
        self.nonnegative = problem.structure.nonnegative
        count = len(support)
        small = count <= GATHERED_COLUMNS and count * self.A.shape[0] <= GATHERED_ENTRIES
        self.rows = self.A.columns(support) if small or self.A.is_dense else None

    def forward(self, coef: Numbers) -> Numbers:
        if self.rows is not None:
            return coef @ self.rows
        x = np.zeros((*coef.shape[:-1], self.A.shape[1]), coef.dtype)
        x[..., self.support] = coef
        return self.A.forward(x)

    def least_squares(
        self, targets: Numbers, weight: Floats | None, start: Numbers
    ) -> tuple[Numbers, int]:
        """For each row t of `targets`, the feasible x of least ‖weight·Ax − t‖."""
        norms = self.A.norms[self.support]
        unit = np.divide(1, norms, out=np.zeros(len(norms)), where=norms > 0)
        if self.rows is None:
            pairs = zip(targets, start * norms, strict=True)
            runs = [self._iterate(t, 1.0 if weight is None else weight, unit, x) for t, x in pairs]
            return np.array([x for x, _ in runs]) * unit, max(outcome for _, outcome in runs)
        B = self.rows.T * unit
        if weight is not None:
            B *= weight[:, None]
        if self.nonnegative:
            x = np.array([scipy.optimize.nnls(B, t, maxiter=30 * len(unit))[0] for t in targets])
            return x * unit, Outcome.CONVERGED
        return _solve(B, targets.T).T * unit, Outcome.CONVERGED

    def _iterate(
        self, target: Numbers, weight: Floats | float, unit: Floats, x: Numbers
    ) -> tuple[Numbers, int]:
        """LSQR from x. Under a sign constraint, it is repeated until the zeros are settled."""
        size = float(np.linalg.norm(target))
        if not size:
            return np.zeros_like(x), Outcome.CONVERGED
        free, target, x = unit.copy(), target / size, x / size
        B = scipy.sparse.linalg.LinearOperator(
            (len(target), len(x)),
            lambda v: weight * self.forward(v * free),
            lambda r: self.A.adjoint(weight * r)[self.support] * free,
            dtype=x.dtype,
        )
        for _ in range(3 * len(x)):
            best, ending = scipy.sparse.linalg.lsqr(
                B, target, atol=1e-14, btol=1e-14, conlim=0, iter_lim=1000 + 4 * len(x), x0=x
            )[:2]
            outcome = Outcome.MAX_ITER if ending == 7 else Outcome.CONVERGED
            if not self.nonnegative:
                return best * size, outcome
            if (negative := best < 0).any():  # Lawson and Hanson: go as far as the signs allow
                reach = np.where(negative, x / np.where(negative, x - best, 1.0), np.inf)
                blocked = reach <= reach.min()
                x = np.where(blocked, 0.0, np.maximum(x + reach.min() * (best - x), 0.0))
                free[blocked] = 0.0
                continue
            x = best
            pull = self.A.adjoint(weight * (target - B @ x))[self.support] * (unit - free)
            if pull.max() <= 1e-12 * np.max(weight):
                return x * size, outcome
            free[pull.argmax()] = unit[pull.argmax()]
        return x * size, Outcome.MAX_ITER


def _solve(B: Numbers, targets: Numbers) -> Numbers:
    """Least squares: from inner products if they lose few digits, and else of least norm."""
    adjoint = B.conj().T
    gram, products = adjoint @ B, adjoint @ targets
    posv, pocon = scipy.linalg.get_lapack_funcs(("posv", "pocon"), (gram, products))
    factor, x, failed = posv(gram, products)
    if failed or pocon(factor, np.abs(gram).sum(axis=0).max())[0] < MAX_CONDITION**-2:
        x = scipy.linalg.lstsq(B, targets, EPS * max(B.shape), lapack_driver="gelsy")[0]
    return np.asarray(x)


def _newton(problem: "Problem", columns: _Columns, y: Floats, x: Floats) -> tuple[Floats, int]:
    """Damped Newton steps, each a weighted least-squares fit, for one snapshot."""
    loss, z = problem.loss, columns.forward(x)
    at_zero, value = loss.total(np.zeros_like(z), y), loss.total(z, y)
    if not value <= at_zero:
        x, z, value = np.zeros_like(x), np.zeros_like(z), at_zero
    for _ in range(NEWTON_STEPS):
        slope, curvature = loss.derivative(z, y), loss.curvature(z, y)
        # Where the loss is straight, as Huber's is far out, a little curvature bounds the step.
        floor = 1e-6 * np.abs(slope) / (np.abs(z).max() + np.abs(y).max() or 1.0)
        weight = np.sqrt(np.maximum(curvature, floor) + 1e-300)
        best, outcome = columns.least_squares(weight * z - slope / weight, weight[0], x)
        move = columns.forward(best - x)
        promise = -np.vdot(slope, move)
        if promise <= NEWTON_GAIN * (at_zero - value) + EPS * abs(value):
            # Near a minimum the steps shrink with the gain. If they do not, there is none.
            if np.abs(move).max() > 0.01 * min(np.abs(z).max(), 10) and _falls(problem, z, move, y):
                return x, Outcome.SEPARABLE
            return (best if loss.total(z + move, y) <= value + 1e-12 * abs(value) else x), outcome
        for step in 0.5 ** np.arange(60):
            if (lower := loss.total(z + step * move, y)) <= value - 0.25 * step * promise:
                break
        else:
            return x, outcome  # rounding hides any further gain
        x, z, value = x + step * (best - x), z + step * move, lower
    return x, Outcome.MAX_ITER


def _falls(problem: "Problem", z: Floats, move: Floats, y: Floats) -> bool:
    """Whether the loss is still falling far along `move`, in the rows that it moves."""
    moved = np.abs(move) > 1e-3 * np.abs(move).max()
    with np.errstate(over="ignore"):
        slopes = problem.loss.derivative(z + 4 * move, y) * move
    return bool(slopes[moved].sum() < 0)
