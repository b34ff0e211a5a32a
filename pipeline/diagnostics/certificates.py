"""Solvers for min over z of ‖u + Bz‖, where B has orthonormal columns.

None has to be accurate: any z proves a bound, and the caller works out which.
"""

import numpy as np
from scipy.optimize import linprog, minimize

from sparsesweep.common.arrays import Floats

_POWERS = (8, 32, 128, 512)


def by_simplex(u: Floats, B: Floats) -> tuple[Floats, Floats]:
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


def by_descent(U: Floats, B: Floats, steps: int) -> tuple[Floats, Floats]:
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
