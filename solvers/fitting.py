"""The best x on a given support, for any operator, loss and sign."""

from typing import TYPE_CHECKING

import numpy as np
import scipy
from scipy.linalg import lapack

from sparsesweep.common.arrays import EPS, Floats, Ints, Numbers
from sparsesweep.solvers.losses import SQUARED, Loss
from sparsesweep.solvers.results import Outcome

if TYPE_CHECKING:
    from sparsesweep.solvers.general import Problem

#: An operator's columns are gathered up to this many, and up to this many entries in all.
GATHERED_COLUMNS, GATHERED_ENTRIES = 256, 2**20
#: Inner products lose the square of the condition number, so past this they give way to QR.
MAX_CONDITION = 100.0
NEWTON_STEPS = 100
#: Newton's method ends once a step promises under this share of the fall in the loss so far.
NEWTON_GAIN = 1e-10
_ROUTINES = {
    "f": (lapack.dposv, lapack.dpocon, lapack.dlange),
    "c": (lapack.zposv, lapack.zpocon, lapack.zlange),
}


class Support:
    """Some columns at unit norm: in an array if that is small or A is one, and else left in A."""

    def __init__(self, problem: Problem, support: Ints) -> None:
        self.problem, self.A, self.support = problem, problem.A, support
        self.rows: Numbers | None = None
        self.nonnegative = problem.structure.nonnegative
        count, norms = len(support), self.A.norms[support]
        self.unit = np.divide(1, norms, out=np.zeros(count), where=norms > 0)
        small = count <= GATHERED_COLUMNS and count * self.A.shape[0] <= GATHERED_ENTRIES
        if small or self.A.is_dense:
            self.rows = self.A.columns(support)
            self.rows *= self.unit[:, None]

    def fit(self, start: Numbers | None) -> tuple[Numbers, int]:
        """One problem's coefficients (snapshots, columns) of least loss, and an `Outcome`."""
        problem, outcome = self.problem, int(Outcome.CONVERGED)
        coef = np.zeros((len(problem.y), len(self.support)), problem.y.dtype)
        if not coef.size:
            return coef, outcome
        if start is not None:
            coef[:] = problem.structure.feasible(start) * self.A.norms[self.support]
        if problem.loss is SQUARED:
            coef, outcome = self.least_squares(problem.y, None, coef)
        else:
            for x, y in zip(coef, problem.y, strict=True):
                with np.errstate(over="ignore"):  # a step may overshoot, and is then cut
                    x[:], ending = _newton(problem.loss, self, y, x)
                outcome = max(outcome, ending)
        return coef * self.unit, outcome

    def prediction(self, coef: Numbers) -> Numbers:
        """Ax, for coefficients on the working columns."""
        return self.forward(coef * self.A.norms[self.support])

    def forward(self, coef: Numbers) -> Numbers:
        if self.rows is not None:
            return coef @ self.rows
        return self.A.combine(self.support, coef * self.unit)

    def adjoint(self, r: Numbers) -> Numbers:
        return self.A.adjoint(r)[self.support] * self.unit

    def least_squares(
        self, targets: Numbers, weight: Floats | None, start: Numbers
    ) -> tuple[Numbers, int]:
        """For each row t of `targets`, the feasible x of least ‖weight·Ax − t‖."""
        if self.rows is None:
            pairs = zip(targets, start, strict=True)
            runs = [self._iterate(t, 1.0 if weight is None else weight, x) for t, x in pairs]
            return np.array([x for x, _ in runs]), max(outcome for _, outcome in runs)
        B = (self.rows if weight is None else self.rows * weight).T
        if self.nonnegative:
            x = [scipy.optimize.nnls(B, t, maxiter=30 * B.shape[1])[0] for t in targets]
            return np.array(x), Outcome.CONVERGED
        return _solve(B, targets.T).T, Outcome.CONVERGED

    def _iterate(self, target: Numbers, weight: Floats | float, x: Numbers) -> tuple[Numbers, int]:
        """LSQR from x. Under a sign constraint, it is repeated until the zeros are settled."""
        size = float(np.linalg.norm(target))
        if not size:
            return np.zeros_like(x), Outcome.CONVERGED
        free, target, x = np.ones(len(x)), target / size, x / size
        B = scipy.sparse.linalg.LinearOperator(
            (len(target), len(x)),
            lambda v: weight * self.forward(v * free),
            lambda r: self.adjoint(weight * r) * free,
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
            pull = self.adjoint(weight * (target - B @ x)) * (1 - free)
            if pull.max() <= 1e-12 * np.max(weight):
                return x * size, outcome
            free[pull.argmax()] = 1.0
        return x * size, Outcome.MAX_ITER


def _solve(B: Numbers, targets: Numbers) -> Numbers:
    """Least squares: from inner products if they lose few digits, and else of least norm."""
    adjoint = B.conj().T if B.dtype.kind == "c" else B.T
    gram, products = adjoint @ B, adjoint @ targets
    posv, pocon, lange = _ROUTINES[products.dtype.kind]
    factor, x, failed = posv(gram, products)
    if failed or pocon(factor, lange("1", gram))[0] < MAX_CONDITION**-2:
        x = scipy.linalg.lstsq(B, targets, EPS * max(B.shape), lapack_driver="gelsy")[0]
    return np.asarray(x)


def _newton(loss: Loss, columns: Support, y: Floats, x: Floats) -> tuple[Floats, int]:
    """Damped Newton steps, each a weighted least-squares fit, for one snapshot."""
    z = columns.forward(x)
    at_zero, value = (float(loss.value(at, y).sum()) for at in (np.zeros(z.shape), z))
    if not value <= at_zero:
        x, z, value = np.zeros(x.shape), np.zeros(z.shape), at_zero
    size, none = float(np.abs(y).max()) or 1.0, np.zeros((1, len(x)))
    for _ in range(NEWTON_STEPS):
        slope = loss.derivative(z, y)
        # Where the loss is straight, as Huber's is far out, a little curvature bounds the step.
        weight = np.sqrt(np.maximum(loss.curvature(z, y), 1e-6 / size * np.abs(slope)) + 1e-300)
        if columns.nonnegative:
            best, outcome = columns.least_squares(
                (weight * z - slope / weight)[None], weight, x[None]
            )
            change = best[0] - x
        else:  # for the step, so that a column whose rows have no weight keeps its coefficient
            best, outcome = columns.least_squares((slope / weight)[None], weight, none)
            change = -best[0]
        move, rounding = columns.forward(change), 4 * EPS * abs(value)
        promise = -float(np.vdot(slope, move))
        if spent := promise <= NEWTON_GAIN * (at_zero - value) + rounding:
            # Near a minimum the steps shrink with the gain. If they do not, there may be none.
            reach = np.abs(z).max() + 1e-8 * size
            if np.abs(move).max() <= 1e-4 * min(reach, 10) + 1e-12 * reach:
                return x + change, outcome
            if _falls(loss, z, move, y):
                return x, Outcome.SEPARABLE
        step, bar = 1.0, value + rounding
        while not (lower := float(loss.value(z + move, y).sum())) <= bar - step * promise / 4:
            if spent or step < EPS:
                return x, outcome  # rounding hides any further gain
            step, move = step / 2, move / 2
        x, z, value = x + step * change, z + move, lower
    return x, Outcome.MAX_ITER


def _falls(loss: Loss, z: Floats, move: Floats, y: Floats) -> bool:
    """Whether the loss is still falling far along `move`, in the rows that it moves."""
    longest = np.abs(move).max()
    moved = np.abs(move) > max(1e-3 * longest, 1e-2 * min(np.abs(y).max(), 1))
    far = z + max(10, np.abs(z).max() / longest) * move
    return bool(moved.any() and loss.derivative(far, y)[moved] @ move[moved] <= 0)
