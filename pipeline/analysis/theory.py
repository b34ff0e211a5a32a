"""Closed forms: the conditioning of the design M(ε), and the Donoho–Tanner curve.

Arguments broadcast as NumPy arrays do, and NaN gives NaN. ρ⁻ and ρ⁺ are those of AᵀA/n. A level
above d counts as d, since no vector has more than d non-zeros.
"""

import numpy as np
from numpy.typing import ArrayLike

from sparsesweep.common.arrays import Floats
from sparsesweep.common.errors import InputError


def rho_minus(epsilon: ArrayLike, s: ArrayLike, *, d: ArrayLike, s_star: ArrayLike) -> Floats:
    """ρ⁻ₛ/n: the smallest eigenvalue of the Gram matrix of any s columns of M(ε)."""
    return _extremes(epsilon, s, d, s_star)[0]


def rho_plus(epsilon: ArrayLike, s: ArrayLike, *, d: ArrayLike, s_star: ArrayLike) -> Floats:
    """ρ⁺ₛ/n: the largest eigenvalue of the Gram matrix of any s columns of M(ε)."""
    return _extremes(epsilon, s, d, s_star)[1]


def kappa_tilde(epsilon: ArrayLike, s: ArrayLike, *, d: ArrayLike, s_star: ArrayLike) -> Floats:
    """κ̃ₛ = ρ⁺₁/ρ⁻ₛ, which is infinite where some s columns are dependent."""
    with np.errstate(divide="ignore"):
        return 1 / rho_minus(epsilon, s, d=d, s_star=s_star)


def kappa(epsilon: ArrayLike, s: ArrayLike, *, d: ArrayLike, s_star: ArrayLike) -> Floats:
    """κₛ = ρ⁺ₛ/ρ⁻ₛ."""
    smallest, largest = _extremes(epsilon, s, d, s_star)
    with np.errstate(divide="ignore"):
        return largest / smallest


def gamma(epsilon: ArrayLike, true: ArrayLike, decoys: ArrayLike, *, s_star: ArrayLike) -> Floats:
    """γ = ‖A_{S*∖S}ᵀ A_S (A_SᵀA_S)⁻¹‖∞, where S holds `true` true columns and `decoys` decoys.

    It is 0 once no true column is missing.
    """
    epsilon, p, q, s_star = _broadcast(epsilon, true, decoys, s_star)
    _check_design(epsilon, s_star)
    if np.any((p < 0) | (p > s_star) | (q < 0)):
        raise InputError("a support holds 0 to s_star true columns, and 0 or more decoys")
    r = np.sqrt((1 - epsilon) / s_star)
    with np.errstate(divide="ignore", invalid="ignore"):
        value = r * q * (1 + p * r) / (epsilon + (1 - epsilon) * (1 - p / s_star) * q)
    return np.where((p == s_star) | (q == 0), 0.0, value)[()]


def donoho_tanner(delta: ArrayLike) -> Floats:
    """The ρ = s*/n below which ℓ₁ recovers a typical signed vector, at δ = n/d as d grows.

    From δ = 1 up the system has one solution, so the curve is 1 there.
    """
    from scipy.optimize.elementwise import find_root

    delta = np.asarray(delta, np.float64)
    if np.any(delta < 0):
        raise InputError("delta = n/d cannot be negative")
    # The curve is a maximum over a threshold z. Where the derivative is zero, δ and ρ are both
    # explicit in z, and δ falls from 1 to 0 as z grows.
    root = find_root(lambda z, goal: _delta_at(z) - goal, (0.0, 40.0), args=(delta,))
    return np.select([delta == 0, delta >= 1], [0.0, 1.0], _rho_at(root.x))[()]


def _rho_at(z: Floats) -> Floats:
    from scipy.special import erfcx

    mills_ratio: Floats = np.sqrt(np.pi / 2) * erfcx(z / np.sqrt(2))
    return 1 - z * mills_ratio


def _delta_at(z: Floats) -> Floats:
    density: Floats = np.sqrt(2 / np.pi) * np.exp(-z * z / 2)
    return density / (z + density * _rho_at(z))


def _extremes(
    epsilon: ArrayLike, s: ArrayLike, d: ArrayLike, s_star: ArrayLike
) -> tuple[Floats, Floats]:
    """The extreme eigenvalues over every split of s into a true columns and b decoys."""
    epsilon, s, d, s_star = _broadcast(epsilon, s, d, s_star)
    _check_design(epsilon, s_star)
    if np.any((s < 1) | (s % 1 > 0) | (s_star > d)):
        raise InputError("M(ε) needs a whole level s ≥ 1, and s_star ≤ d")
    s = np.minimum(s, d)
    fewest, most = np.maximum(s - (d - s_star), 0), np.minimum(s, s_star)
    smallest = largest = 1 + 0 * (epsilon + fewest)
    for extra in range(int(np.nan_to_num(most - fewest).max(initial=0)) + 1):
        a = np.minimum(fewest + extra, most)
        low, high = _eigenvalue_range(epsilon, a, s - a, s_star)
        smallest, largest = np.minimum(smallest, low), np.maximum(largest, high)
    return smallest, largest


def _eigenvalue_range(
    epsilon: Floats, a: Floats, b: Floats, s_star: Floats
) -> tuple[Floats, Floats]:
    """The spectrum is 1, ε (b − 1 times), and that of [[1, r√(ab)], [r√(ab), ε + b(1 − ε)]]."""
    shared = b * (1 - epsilon)
    corner = epsilon + shared
    high = (1 + corner + np.sqrt((1 - corner) ** 2 + 4 * shared * a / s_star)) / 2
    # The determinant over the larger root has none of the quadratic formula's cancellation.
    low = (epsilon + shared * (1 - a / s_star)) / high
    return np.select([b == 0, b == 1], [1.0, low], np.minimum(low, epsilon)), high


def _broadcast(*values: ArrayLike) -> tuple[Floats, ...]:
    return np.broadcast_arrays(*(np.asarray(value, np.float64) for value in values))


def _check_design(epsilon: Floats, s_star: Floats) -> None:
    if np.any((epsilon < 0) | (epsilon > 1) | (s_star < 1)):
        raise InputError("M(ε) needs 0 ≤ epsilon ≤ 1 and s_star ≥ 1")
