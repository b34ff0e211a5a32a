"""What theory predicts: the conditioning of M(ε), ℓ₁'s transition curves, and AMP's error.

Arguments broadcast as NumPy arrays do, and NaN gives NaN. ρ⁻ and ρ⁺ are those of AᵀA/n. A level
above d counts as d, since no vector has more than d non-zeros.
"""

from functools import partial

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


def donoho_tanner(
    delta: ArrayLike, *, nonnegative: bool = False, field: str = "real", block: int = 1
) -> Floats:
    """The ρ = s*/n below which ℓ₁ recovers a typical vector, at δ = n/d as d grows.

    The vector is signed, or known to be `nonnegative`; its `field` is real or complex; and its
    non-zeros come in runs of `block`, whose norms are summed. From δ = 1 up the system has one
    solution, so the curve is 1 there.
    """
    from scipy.optimize.elementwise import find_root

    delta = np.asarray(delta, np.float64)
    if np.any(delta < 0):
        raise InputError("delta = n/d cannot be negative")
    size = _reals_in_a_block(nonnegative, field, block)
    point = partial(_transition_at, size, nonnegative)
    # δ falls from 1 to 0 as the threshold grows.
    root = find_root(lambda tau, goal: point(tau)[0] - goal, (0.0, 30 + size**0.5), args=(delta,))
    with np.errstate(invalid="ignore"):
        return np.select([delta == 0, delta >= 1], [0.0, 1.0], point(root.x)[1] / delta)[()]


def traced_transition(nonnegative: bool, field: str, block: int) -> tuple[Floats, Floats]:
    """δ and ρ at close points along the curve of `donoho_tanner`. It needs no root finding."""
    size = _reals_in_a_block(nonnegative, field, block)
    # The norm of a block of noise is about √size, and δ soon vanishes at thresholds past that.
    delta, share = _transition_at(size, nonnegative, np.linspace(3 + size**0.5, 0, 500))
    return delta, share / delta


def _reals_in_a_block(nonnegative: bool, field: str, block: int) -> int:
    if field not in ("real", "complex") or block < 1:
        raise InputError("the field is real or complex, and a block has 1 entry or more")
    size = block * (2 if field == "complex" else 1)
    if nonnegative and size > 1:
        raise InputError("the non-negative curve is for real entries, with no blocks")
    return size


def _transition_at(size: int, nonnegative: bool, tau: Floats) -> tuple[Floats, Floats]:
    """δ, and the share ε of non-zeros, at which the threshold τ is the best one.

    δ(ε) is the least over τ of [ε(B + τ²) + (1 − ε)·E(χ_B − τ)₊²]/B, for blocks of B real numbers.
    The derivative is zero where ετ = (1 − ε)·E(χ_B − τ)₊. A sign constraint halves both means.
    """
    from scipy.special import gammaincc, poch

    tails = 0.5 if nonnegative else 1
    # E[χᵏ; χ > τ] for k = 0, 1, 2.
    m0, m1, m2 = (
        tails * 2 ** (k / 2) * poch(size / 2, k / 2) * gammaincc((size + k) / 2, tau**2 / 2)
        for k in range(3)
    )
    excess, squared = m1 - tau * m0, m2 - 2 * tau * m1 + tau**2 * m0
    share = excess / (tau + excess)
    return (share * (size + tau**2) + (1 - share) * squared) / size, share


def state_evolution(
    x: ArrayLike, delta: float, sigma2: float, threshold: float, iterations: int
) -> Floats:
    """AMP's mean squared error ‖xₜ − x̄‖²/d for t = 0 to `iterations`, as d grows.

    `x` holds the signal's entries, zeros included. The columns of A have unit norm, so a sweep's σ²
    is divided by n. Step t soft-thresholds at `threshold`·τₜ, where τₜ² = σ² + (its error)/δ.
    """
    from scipy.special import ndtr

    values, counts = np.unique(np.abs(np.asarray(x, np.float64)), return_counts=True)
    if not (values.size and delta > 0 and sigma2 >= 0 and threshold >= 0):
        raise InputError("state evolution needs a signal, delta > 0, sigma2 ≥ 0 and threshold ≥ 0")
    errors = [np.average(values**2, weights=counts)]
    for _ in range(iterations):
        variance = max(sigma2 + errors[-1] / delta, 1e-200)
        # The risk of soft thresholding N(μ, 1), in closed form.
        mu = np.minimum(values / np.sqrt(variance), threshold + 40)
        near, far = threshold - mu, threshold + mu
        risk = (1 + threshold**2) * (ndtr(-near) + ndtr(-far)) + mu**2 * (ndtr(near) - ndtr(-far))
        risk -= (near * np.exp(-(far**2) / 2) + far * np.exp(-(near**2) / 2)) / np.sqrt(2 * np.pi)
        errors.append(variance * np.average(risk, weights=counts))
    return np.array(errors)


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
