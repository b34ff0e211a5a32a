"""The lasso and basis pursuit for any operator and structure, by an augmented Lagrangian.

Let ‖x‖₁ be the sum of the groups' norms. A solution x and its dual u satisfy

    Aᴴu is a subgradient of ‖x‖₁,    and    y − Ax = λu,

where λ is the penalty, or ε/‖u‖ to hold the residual's norm at ε, or 0 for basis pursuit. Each
round takes a proximal step in both, from (x₀, u₀). With x = shrink(x₀ + σAᴴu, σ), it solves

    Ax − y + λu + τ(u − u₀) = 0.

The left side is the gradient of a convex function of u, whose Hessian involves only the columns in
x's support, so Newton's method is cheap. The rounds converge ever faster as σ/τ grows. This is the
semismooth Newton method of Li, Sun and Toh (2018), with a proximal term for u too.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy

from sparsesweep.common.arrays import EPS, Floats, Ints, Numbers
from sparsesweep.solvers.general import Estimate, Problem
from sparsesweep.solvers.results import RESIDUE, Outcome

#: Newton steps and rounds together. Hard problems take a few hundred.
MAX_STEPS = 3000
#: For this many rounds σ and τ move freely. Then σ only rises and τ falls, as convergence needs.
FREE_ROUNDS = 20
#: The most that σ/τ may be, which bounds the Hessian's condition number.
MAX_RATIO = 1e12
#: An operator in single precision cannot meet a finer tolerance.
SINGLE_TOLERANCE = 1e-5
#: Hessians are factorised for an array with this few rows, or once one has needed `SLOW` products.
SMALL, SLOW = 64, 60
#: That is done only for this many columns, and an operator's are gathered up to this many entries.
FACTOR_COLUMNS, FACTOR_ENTRIES = 2048, 2**22

Map = Callable[[Numbers], Numbers]


class Goal(NamedTuple):
    """Where on the lasso's path to stop, and how hard to try."""

    penalty: float
    residual_norm: float
    tol: float
    max_iter: int

    @property
    def residue(self) -> float:
        """What the iteration leaves behind is under this share of the largest group."""
        return min(1e3 * self.tol, RESIDUE)


def _dot(a: Numbers, b: Numbers) -> float:
    """The inner product of a and b as real vectors."""
    return float(np.vdot(a, b).real)


def _norm(a: Numbers) -> float:
    return float(_dot(a, a) ** 0.5)


def zero_estimate(problem: Problem, goal: Goal, penalty: float) -> Estimate:
    """x = 0, as the solution at this λ."""
    return Estimate(problem.zeros(), extras={"penalty": penalty}, residue=goal.residue)


def minimise(problem: Problem, goal: Goal) -> Estimate:
    """One problem's solution. Its `iterations` are products with A and Aᴴ."""
    corr = problem.A.adjoint(problem.y)
    size, top = _norm(problem.y), float(np.sqrt(problem.structure.sizes(corr).max()))
    room = min(goal.residual_norm, 1e150) ** 2 - float(problem.outside)
    goal = goal._replace(residual_norm=max(room, 0.0) ** 0.5)
    if np.dtype(problem.A.given.dtype).char in "fF":
        goal = goal._replace(tol=max(goal.tol, SINGLE_TOLERANCE))
    if room >= size**2 or (goal.penalty and top <= goal.penalty):
        found, met = zero_estimate(problem, goal, max(top, goal.penalty)), True
    elif top <= 16 * EPS * size * problem.A.norms.max():  # y is orthogonal to every column
        found, met = zero_estimate(problem, goal, goal.penalty), False
    else:
        found, met = _solve(Lagrangian(problem, goal, corr, top)), room >= 0
    if found.outcome == Outcome.CONVERGED and not (met or goal.penalty):
        return replace(found, outcome=Outcome.EXHAUSTED)
    return found


def _solve(state: Lagrangian) -> Estimate:
    problem, goal = state.problem, state.goal
    rounds, steps, solvable = 0, 0, goal.penalty > 0
    for _ in range(MAX_STEPS):
        trial = state.trial()
        if trial.optimal or state.products >= goal.max_iter:
            break
        if not trial.ends_round and state.newton_step(trial):
            steps += 1
            continue
        state.next_round(trial, steps)
        rounds, steps = rounds + 1, 0
        # If no x fits y well enough, u grows without bound. Then solve for the nearest y that fits.
        if not solvable and (state.dual_growth() > 1e3 or rounds == 2 * FREE_ROUNDS):
            best, outcome = problem.fit(np.flatnonzero(problem.A.norms))
            nearest, solvable = problem.A.forward(best), True
            missed = _norm(nearest - problem.y) - goal.residual_norm
            if outcome == Outcome.CONVERGED and missed > trial.slack:
                exact = replace(problem, y=nearest, outside=np.zeros(()))
                found = minimise(exact, goal._replace(residual_norm=0.0))
                outcome = found.outcome or Outcome.EXHAUSTED
                return replace(found, iterations=found.iterations + state.products, outcome=outcome)
    return _estimate(state, trial)


def _estimate(state: Lagrangian, trial: Trial) -> Estimate:
    """Groups of residue are no part of the support, and are set to 0 if the fit still holds."""
    problem, x = state.problem, state.problem.zeros()
    residue = state.goal.residue
    sizes = problem.structure.sizes(trial.x * state.norms[trial.columns])
    small = trial.x * np.repeat(sizes < residue**2 * sizes.max(initial=0), problem.structure.block)
    harmless = small.any() and _norm(problem.A.combine(trial.columns, small)) <= 30 * trial.slack
    x[:, trial.columns] = trial.x - small if harmless else trial.x
    outcome = Outcome.CONVERGED if trial.optimal else Outcome.MAX_ITER
    return Estimate(x, state.products, outcome, {"penalty": trial.penalty}, residue=residue)


class Trial(NamedTuple):
    """The x that the current u gives, on its `columns`, and how good the pair is."""

    columns: Ints  #: of the groups that are not zero in x or x₀
    steps: Floats  #: σ for each column
    v: Numbers  #: x₀/σ + Aᴴu, so that x = σ·shrink(v, 1)
    x: Numbers
    penalty: float
    gradient: Numbers
    slack: float  #: the error allowed in y − Ax = λu
    dual_error: float  #: how far Aᴴu is from a subgradient
    moves: tuple[float, float]  #: ‖x − x₀‖²/σ and τ‖u − u₀‖²
    enough: float  #: the norm of the gradient at which the round ends
    optimal: bool

    @property
    def ends_round(self) -> bool:
        """Whether the round's equation is solved well enough."""
        return _norm(self.gradient) <= self.enough


class Lagrangian:
    """The state of the method: the round's centre (x₀, u₀), its σ and τ, and the current u."""

    def __init__(self, problem: Problem, goal: Goal, corr: Numbers, top: float) -> None:
        A, structure = problem.A, problem.structure
        self.problem, self.goal, self.top = problem, goal, top
        norms = np.sqrt(structure.grouped(A.norms**2) / structure.block)
        #: Each group's step is σ over this, the typical norm of its columns.
        self.norms = np.repeat(np.where(norms > 0, norms, norms.max()), structure.block)
        self.scale = float(norms.max())
        self.x0, self.u0 = problem.zeros(), problem.y / top
        self.u, self.corr = self.u0, corr / top
        self.sigma, self.tau = 0.6 * top / self.scale, 0.4 * top
        #: The groups outside this have x = x₀ = 0.
        self.live = np.zeros(len(norms), np.bool_)
        self.factorise = A.is_dense and A.shape[0] <= SMALL
        self.products, self.free_rounds = 0, FREE_ROUNDS

    def penalty_at(self, u: Numbers) -> float:
        """λ, by the rule that stops the path sooner. Its cap, `top`, rounds off a kink at u = 0."""
        norm = self.goal.residual_norm
        return max(self.goal.penalty, norm and norm / max(_norm(u), norm / self.top))

    def dual_growth(self) -> float:
        """‖u‖, as a multiple of the most that it is on well-conditioned columns."""
        return float(_norm(self.u) * self.scale / np.sqrt(self.u.size))

    def trial(self) -> Trial:
        """Find x from u, and check the conditions for optimality."""
        problem, structure, tol = self.problem, self.problem.structure, self.goal.tol
        groups = np.flatnonzero(self.live)
        index = structure.entries(groups)
        steps, x0 = self.sigma / self.norms[index], self.x0[:, index]
        v = x0 / steps + self.corr[:, index]
        x = steps * structure.shrunk(v, 1.0)
        self.live[groups] = structure.sizes(x) + structure.sizes(x0) > 0
        penalty, turned = self.penalty_at(self.u), self.u - self.u0
        primal = problem.A.combine(index, x) - problem.y + penalty * self.u
        dual = (x - x0) / steps  # Aᴴu less this is a subgradient at x
        slack = tol * _norm(problem.y) + 100 * EPS * _norm(x * self.norms[index])
        error = float((np.abs(dual) + 4 * EPS * np.abs(v)).max(initial=0))
        optimal = _norm(primal) <= slack and error <= tol
        moves = _dot(x - x0, dual), self.tau * _dot(turned, turned)
        enough = max((self.tau * sum(moves)) ** 0.5 / (1 if self.free_rounds > 0 else 2), slack / 3)
        gradient = primal + self.tau * turned
        return Trial(index, steps, v, x, penalty, gradient, slack, error, moves, enough, optimal)

    def next_round(self, trial: Trial, steps: int) -> None:
        """Move the centre to `trial`, which took this many Newton `steps`, and adapt σ and τ.

        Their ratio grows while rounds are easy, and their product shifts to whichever of x and u
        has further to go. The factors were tuned on random designs, and affect only the speed.
        """
        self.x0[:, trial.columns], self.u0 = trial.x, self.u
        balance = (trial.moves[0] / trial.moves[1]) ** 0.25 if trial.moves[1] else np.inf
        # On ill-conditioned columns free moves overshoot, and Aᴴu ends far outside its bound.
        self.free_rounds = self.free_rounds - 1 if trial.dual_error < 10 else 0
        if self.free_rounds > 0:
            grow = 2.0 if steps <= 1 or self.factorise else 0.55
            shift = min(max(0.3 * balance, 1 / 8), 8)
        elif steps <= 8 or self.factorise:
            grow, shift = 2.0, min(max(balance, 1 / 1.5), 1.5)
        else:
            return
        # Each entry of x is rounded by about eps·σ.
        most = trial.slack / (30 * EPS * (1 + trial.x.size) ** 0.5)
        self.sigma = min(self.sigma * grow * shift, most)
        self.tau = max(self.tau / grow * shift, self.sigma * self.scale / MAX_RATIO)

    def newton_step(self, trial: Trial) -> bool:
        """Move u along Newton's direction. False if rounding leaves no way down."""
        structure, u = self.problem.structure, self.u
        hessian = Hessian(self.problem, trial, self.tau)
        if self.goal.penalty < trial.penalty < 0.999 * self.top:  # εu/‖u‖ is constant along u
            hessian.flat = u * (trial.penalty**0.5 / _norm(u))
        inverse = hessian.inverse() if self.factorise else None
        tol = max(0.03 * _norm(trial.gradient), trial.enough / 2)
        p, change, used = _conjugate_gradients(hessian, -trial.gradient, tol, inverse)
        self.factorise |= used > SLOW
        self.products += used + 1
        start, squares, along = _dot(trial.gradient, p), _dot(p, p), _dot(p, u)
        if not start < 0:
            return False
        change = self.problem.A.adjoint(p) if change is None else change
        corr = self.corr + change
        # A group that is zero at both ends of the step is zero all along it.
        self.live |= structure.sizes(corr) > 1
        index = structure.entries(np.flatnonzero(self.live))
        steps, dv = self.sigma / self.norms[index], change[:, index]
        v = self.x0[:, index] / steps + self.corr[:, index]
        before, dx = structure.shrunk(v, 1.0), steps * dv

        def slope(t: float) -> float:
            if not t:
                return start
            lam = self.penalty_at(u + t * p)
            rise = t * (self.tau + lam) * squares + (lam - trial.penalty) * along
            return start + rise + _dot(dx, structure.shrunk(v + t * dv, 1.0) - before)

        if slope(1.0) <= -0.1 * start:
            self.u, self.corr = u + p, corr
        else:
            t = scipy.optimize.brentq(slope, 0, 1, xtol=1e-30, rtol=0.02, disp=False)
            self.u, self.corr = u + t * p, self.corr + t * change
        return True


class Hessian:
    """The map p ↦ (λ + τ)p + AJAᴴp, where J is the derivative of x in Aᴴu.

    On a group of the support, J = σ((1 − 1/‖v‖)·I + vvᵀ/‖v‖³): a `diagonal`, and a `radial` part
    of rank one over the reals. For a single real entry the two add up to σ.
    """

    def __init__(self, problem: Problem, trial: Trial, tau: float) -> None:
        structure = problem.structure
        norms = np.repeat(np.sqrt(structure.sizes(trial.v)), structure.block)
        on = norms > 1
        v, steps, norms = trial.v[:, on], trial.steps[on], norms[on]
        self.problem, self.index, self.ridge = problem, trial.columns[on], trial.penalty + tau
        self.rows = problem.A.columns(self.index) if problem.A.is_dense else None
        self.diagonal: Floats = steps[None]
        self.radial: Numbers | None = None
        self.flat: Numbers | None = None  #: its outer product is taken off
        if len(v) * structure.block > 1 or np.iscomplexobj(v):
            moving = v > 0 if structure.nonnegative else 1.0
            self.diagonal = self.diagonal * (1 - 1 / norms) * moving
            self.radial = structure.feasible(v) * np.sqrt(steps / norms**3)

    def __call__(self, p: Numbers) -> tuple[Numbers, Numbers | None]:
        """Its product with p, and the whole of Aᴴp if that was found on the way."""
        problem, rows, structure = self.problem, self.rows, self.problem.structure
        back = None
        if rows is None:
            z = (back := problem.A.adjoint(p)).take(self.index, axis=1)
        else:
            z = (p.conj() @ rows.T).conj()
        change = self.diagonal * z
        if self.radial is not None:
            along = structure.grouped((self.radial.conj() * z).real.sum(axis=0))
            change += self.radial * np.repeat(along, structure.block)
        image = problem.A.combine(self.index, change) if rows is None else change @ rows
        image += self.ridge * p
        return image if self.flat is None else image - _dot(self.flat, p) * self.flat, back

    def inverse(self) -> Map | None:
        """Its inverse but for `flat` and rounding, or None if that is too large to find.

        The diagonal part gives one n×n matrix for all snapshots, unless their signs differ, and
        Woodbury's identity adds the radial part. Few columns are first rotated into their span.
        """
        A, block, k = self.problem.A, self.problem.structure.block, len(self.index)
        if not 0 < k <= FACTOR_COLUMNS or (self.rows is None and k * A.shape[0] > FACTOR_ENTRIES):
            return None
        if self.rows is None:
            self.rows = A.columns(self.index)
        basis, columns = np.linalg.qr(self.rows.T) if 2 * k < A.shape[0] else (None, self.rows.T)
        outer = (columns * self.diagonal[:, None]) @ columns.conj().T
        ridge = self.ridge + 16 * EPS * np.einsum("sii->s", outer).real.max()
        root = np.linalg.inv(np.linalg.cholesky(outer + ridge * np.eye(len(columns))))
        if self.radial is not None:
            images = (root @ columns) * self.radial[:, None]
            images = images.reshape(-1, k // block, block).sum(axis=2)
            middle = np.linalg.inv(np.eye(k // block) + (images.conj().T @ images).real)

        def apply(g: Numbers) -> Numbers:
            inside = g if basis is None else g @ basis.conj()
            z = (root @ inside[..., None]).ravel()
            if self.radial is not None:
                z -= images @ (middle @ (z.conj() @ images).real)
            z = (z.reshape(len(g), 1, -1).conj() @ root)[:, 0].conj()
            return np.asarray(z if basis is None else (z - inside / ridge) @ basis.T + g / ridge)

        return apply


def _conjugate_gradients(
    times: Hessian, b: Numbers, tol: float, inverse: Map | None
) -> tuple[Numbers, Numbers | None, int]:
    """The p that `times` takes to b within `tol`, Aᴴp if it comes free, and the products used.

    Unlike SciPy's, it works over ℝ.
    """
    p, direction, before, used = np.zeros_like(b), np.zeros_like(b), 1.0, 0
    whole = None
    while _norm(b) > tol and used < 4 * SLOW:
        z = b if inverse is None else inverse(b)
        now = _dot(b, z)
        direction = z + (now / before) * direction
        (image, back), used = times(direction), used + 1
        if not (now > 0 and (curvature := _dot(direction, image)) > 0):
            if inverse is not None and used == 1:  # rounding has spoilt the inverse
                return _conjugate_gradients(times, b, tol, None)
            break
        p, b, before = p + now / curvature * direction, b - now / curvature * image, now
        if back is not None:
            back *= now / curvature
            whole = back if whole is None else np.add(whole, back, out=whole)
    return p, whole, used
