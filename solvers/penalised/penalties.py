"""The concave penalties p(x), for x ≥ 0.

Each has slope λ at 0, and scales as p(cx; cλ) = c²·p(x; λ), so none has a unit of its own. With
γ in its range, ½(x − z)² + p(x) is strictly convex.
"""

from typing import NamedTuple

import numpy as np

from sparsesweep.solvers.linalg.jit import part

SCAD, MCP, LOG_SUM = range(3)


class Penalty(NamedTuple):
    """One of the three kinds, and its γ."""

    kind: int
    gamma: float


@part
def value(penalty: Penalty, lam: float, x: float) -> float:
    """p(x)."""
    kind, gamma = penalty
    if kind == LOG_SUM:
        return float(gamma * lam**2 * np.log1p(x / (gamma * lam)))
    x = min(x, gamma * lam)
    if kind == MCP:
        return lam * x - x**2 / (2 * gamma)
    return lam * x - max(x - lam, 0.0) ** 2 / (2 * (gamma - 1))


@part
def derivatives(penalty: Penalty, lam: float, x: float) -> tuple[float, float]:
    """p′(x) and p″(x)."""
    kind, gamma = penalty
    knee = gamma * lam
    if kind == LOG_SUM:
        share = knee / (knee + x)
        return lam * share, -(share**2) / gamma
    if x >= knee:
        return 0.0, 0.0
    if kind == MCP:
        return lam - x / gamma, -1 / gamma
    return (lam, 0.0) if x <= lam else ((knee - x) / (gamma - 1), -1 / (gamma - 1))


@part
def shrink(penalty: Penalty, lam: float, z: float) -> float:
    """The x that minimises ½(x − z)² + p(x), for z ≥ 0."""
    kind, gamma = penalty
    knee = gamma * lam
    if z <= lam:
        return 0.0
    if kind == LOG_SUM:
        # The positive root of x² + (knee − z)x − knee(z − λ), in the form that does not cancel.
        far = (abs(z - knee) + float(np.sqrt((z - knee) ** 2 + 4 * knee * (z - lam)))) / 2
        return far if z > knee else knee * (z - lam) / far
    if z >= knee:
        return z
    if kind == MCP:
        return (z - lam) * (gamma / (gamma - 1))
    return z - lam if z <= 2 * lam else ((gamma - 1) * z - knee) / (gamma - 2)
