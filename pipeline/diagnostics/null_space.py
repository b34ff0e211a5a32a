"""The null-space property of a support S, through θ = max ‖v_S‖₁/‖v_Sᶜ‖₁ over Av = 0.

Write the other columns as A_S Uᵀ + R with R ⟂ A_S, and let B be an orthonormal basis of R's row
space. The null vectors are then (−Uᵀv, v) for v ⟂ B, so θ = max ‖Uᵀv‖₁/‖v‖₁: any such v proves a
lower bound. By duality θ is also the largest, over sign vectors σ, of min ‖Uσ + Bz‖∞: any z for
each σ proves an upper bound, so the solvers for z need not be accurate.
"""

from collections.abc import Callable, Iterable
from itertools import product

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import linprog, minimize

from sparsesweep.common.arrays import Floats, Ints
from sparsesweep.pipeline.diagnostics.coherence import regress
from sparsesweep.pipeline.diagnostics.geometry import ROUNDING, Bracket, Geometry, between
from sparsesweep.pipeline.diagnostics.restricted import check_effort

#: The work allowed at an effort of 1, in passes over one entry of B.
_WORK = 3e9
_STEPS = 160
_POWERS = (8, 32, 128, 512)
_SIGN_ENTRIES = 2**24
_Solver = Callable[[Floats], tuple[Floats, Floats]]


def null_space_constant(
    A: ArrayLike, support: Iterable[int], *, normalize: bool = True, effort: float = 1.0
) -> Bracket:
    """θ = max ‖v_S‖₁/‖v_Sᶜ‖₁ over the null vectors v of A, for the `support` S.

    The null-space property holds if θ < 1, which is just when basis pursuit recovers every
    signal on S. `effort` scales the work allowed.
    """
    return constant_of(Geometry(A, normalize), support, effort)


def null_space_property(
    A: ArrayLike, support: Iterable[int], *, normalize: bool = True, effort: float = 1.0
) -> bool | None:
    """True if the property is proven for `support`, False if disproven, and None if undecided."""
    return verdict(null_space_constant(A, support, normalize=normalize, effort=effort))


def verdict(constant: Bracket) -> bool | None:
    """A tie, θ = 1 to rounding, gives two signals of one ℓ₁ norm, and so fails."""
    if constant.lower >= 1 - ROUNDING:
        return False
    return True if constant.upper < 1 - ROUNDING else None


def constant_of(geometry: Geometry, support: Iterable[int], effort: float) -> Bracket:
    chosen = geometry.whole_numbers(support, "support", 0)
    check_effort(effort)
    if geometry.dependent(chosen):
        return Bracket(np.inf, np.inf, "dependent columns")
    others = np.setdiff1d(np.flatnonzero(~geometry.zero), chosen)
    U, B = regress(geometry, chosen, others), _row_basis(geometry, chosen, others)
    if B.shape[1] == len(others) or not U.any():
        return Bracket(0.0, 0.0, "no null vector touches the support")
    return _over_signs(U - B @ (B.T @ U), B, effort)


def _row_basis(geometry: Geometry, chosen: Ints, others: Ints) -> Floats:
    """The rank is judged on unit columns, so that a short column is not taken for zero."""
    Q, rest = np.linalg.qr(geometry.unit[:, chosen])[0], geometry.unit[:, others]
    B, singular, _ = np.linalg.svd((rest - Q @ (Q.T @ rest)).T, full_matrices=False)
    B = B[:, singular > geometry.rank_floor(np.sqrt(geometry.d), geometry.d)]
    if not geometry.normalize:
        B = np.linalg.qr(B * geometry.norms[others, None])[0]
    return np.ascontiguousarray(B)


def _over_signs(U: Floats, B: Floats, effort: float) -> Bracket:
    """Branch and bound: solve for the signs with the highest bound, until none can matter."""
    solve, rounds = _plan(B, effort)
    lower = _climb(U, B, solve, rounds=min(max(rounds // 4, 2), 20))
    # One Z serves all signs at once: z = Zσ.
    steps = int(min(_STEPS, effort * _WORK / ((B.size + 50 * len(B)) * (1 + U.shape[1] / 8))))
    shared = min(U, _by_descent(U, B, steps)[0] if U.any() else U, key=_largest_row_sum)
    if len(U) * 2 ** (U.shape[1] - 1) > _SIGN_ENTRIES:
        return between(lower, _largest_row_sum(shared), "null vector and certificate")
    signs = np.array([(1.0, *rest) for rest in product((1, -1), repeat=U.shape[1] - 1)])
    bounds, solved = np.abs(signs @ shared.T).max(axis=1), set[int]()
    while (worst := int(bounds.argmax())) not in solved and len(solved) < rounds:
        if bounds[worst] <= lower * (1 + ROUNDING):
            break
        certificate, v = solve(U @ signs[worst])
        bounds[worst] = min(bounds[worst], np.abs(certificate).max())
        lower = max(lower, float(np.abs(_on_support(U, B, v)).sum()))
        solved.add(worst)
    found = between(lower, bounds.max(), "null vector and certificate")
    return Bracket(lower, lower, "every sign pattern") if found.exact else found


def _plan(B: Floats, effort: float) -> tuple[_Solver, int]:
    """The solver for one sign vector, and how many can be afforded."""
    simplex, descent = 20 * B.size * B.shape[1] + 3e6, _STEPS * (2 * B.size + 2e5)
    exact = 16 * simplex <= max(effort, 1) * _WORK

    def solve(u: Floats) -> tuple[Floats, Floats]:
        if not u.any():
            return u, u
        if exact:
            return _by_simplex(u, B)
        certificate, v = _by_descent(u[:, None], B, _STEPS)
        return certificate[:, 0], v[:, 0]

    return solve, int(effort * _WORK / (simplex if exact else descent))


def _climb(U: Floats, B: Floats, solve: _Solver, rounds: int) -> float:
    """Alternate between the best v for some signs and the signs of that v, from the worst rows."""
    starts = iter(U[np.argsort(-np.abs(U).sum(axis=1))])
    best, inside, tried = 0.0, next(starts), set()
    for _ in range(rounds):
        while _pattern(inside) in tried:
            if (inside := next(starts, np.empty(0))).size == 0:
                return best
        tried.add(_pattern(inside))
        inside = _on_support(U, B, solve(U @ _pattern(inside))[1])
        best = max(best, float(np.abs(inside).sum()))
    return best


def _pattern(values: Floats) -> tuple[float, ...]:
    """The signs, up to a flip of them all."""
    return tuple(np.where((values < 0) == (values[0] < 0), 1.0, -1.0))


def _on_support(U: Floats, B: Floats, guess: Floats) -> Floats:
    """The part on S of the null vector nearest to `guess`, scaled to an ℓ₁ norm of 1 outside S."""
    v = guess - B @ (B.T @ guess)
    size = np.abs(v).sum()
    return U.T @ v / size if size > 1e-3 * np.abs(guess).sum() else np.zeros(U.shape[1])


def _largest_row_sum(U: Floats) -> float:
    return float(np.abs(U).sum(axis=1).max())


def _by_simplex(u: Floats, B: Floats) -> tuple[Floats, Floats]:
    """The u + Bz of least ‖·‖∞, and the dual: the v ⟂ B that maximises uᵀv/‖v‖₁."""
    scale = np.abs(u).max()
    result = linprog(
        np.concatenate([-u, u]) / scale,
        A_ub=np.ones((1, 2 * len(u))),
        b_ub=[1.0],
        A_eq=np.hstack([B.T, -B.T]),
        b_eq=np.zeros(B.shape[1]),
        options={"presolve": False, "dual_feasibility_tolerance": 1e-10},
    )
    if not result.success:
        return u, u
    return u + scale * (B @ result.eqlin.marginals), result.x[: len(u)] - result.x[len(u) :]


def _by_descent(U: Floats, B: Floats, steps: int) -> tuple[Floats, Floats]:
    """A U + BZ whose largest absolute row sum is near the least, and that norm's gradient there.

    The maximum is smoothed into a p-norm, for ever larger p.
    """
    scale = np.abs(U).sum(axis=1).max()
    shape = (B.shape[1], U.shape[1])

    def objective(z: Floats, power: int) -> tuple[float, Floats]:
        value, gradient = _smooth_norm(U / scale + B @ z.reshape(shape), power)
        return value, (B.T @ gradient).ravel()

    z, options = np.zeros(shape).ravel(), {"maxfun": steps // len(_POWERS), "gtol": 0}
    for power in _POWERS if z.size else ():
        z = minimize(objective, z, (power,), "L-BFGS-B", jac=True, options=options).x
    best = U / scale + B @ z.reshape(shape)
    return scale * best, _smooth_norm(best, _POWERS[-1])[1]


def _smooth_norm(U: Floats, power: int) -> tuple[float, Floats]:
    """The p-norm of the absolute row sums, with the corner of each |·| rounded off."""
    sizes = np.hypot(U, 0.05 / (power * U.shape[1]))
    sums = sizes.sum(axis=1)
    value = sums.max() * np.linalg.norm(sums / sums.max(), power)
    return float(value), U / sizes * ((sums / value) ** (power - 1))[:, None]
