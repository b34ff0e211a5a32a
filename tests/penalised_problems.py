"""Problems and oracles shared by the tests of the penalised and exact solvers."""

import numpy as np
from scipy.optimize import linprog


def correlated(seed, n, d, s_star=5, noise=0.3, rho=0.6):
    """Unit-norm columns with a common factor, and y from a sparse signal."""
    rng = np.random.default_rng(seed)
    A = rng.standard_normal((n, d)) + rho * rng.standard_normal((n, 1))
    A /= np.linalg.norm(A, axis=0)
    x = np.zeros(d)
    x[rng.choice(d, s_star, replace=False)] = rng.standard_normal(s_star)
    return A, A @ x + noise * rng.standard_normal(n) / np.sqrt(n), x


def planted(seed, n, d, s_star, field="real", block=1, snapshots=1, noise=0.0):
    """Unit-norm Gaussian columns, y, x, and the options that tell a solver x's structure."""
    rng = np.random.default_rng(seed)

    def normal(*shape):
        real = rng.standard_normal(shape)
        return real + 1j * rng.standard_normal(shape) if field == "complex" else real

    A, x = normal(n, d), normal(d, snapshots)
    A /= np.linalg.norm(A, axis=0)
    x *= np.repeat(rng.permutation(d // block) < s_star // block, block)[:, None]
    x = np.abs(x) if field == "nonnegative" else x
    x = x if snapshots > 1 else x[:, 0]
    y = A @ x + noise * normal(n, *x.shape[1:]) / np.sqrt(n)
    return A, y, x, {"block": block, "joint": snapshots > 1, "nonnegative": field == "nonnegative"}


def degenerate(seed):
    """Small integers: ties, and repeated, dependent and zero columns, are the rule."""
    rng = np.random.default_rng(seed)
    n, d = rng.integers(2, 9), rng.integers(2, 14)
    A = rng.choice([-1.0, 1.0], (n, d)) if seed % 2 else rng.integers(-1, 2, (n, d)) * 1.0
    return A, rng.integers(-2, 3, n) * 1.0


def conditioned(seed, n, d, condition):
    """A matrix whose singular values fall evenly, on a log scale, to 1/condition."""
    rng = np.random.default_rng(seed)
    left, right = (np.linalg.qr(rng.standard_normal((rows, d)))[0] for rows in (n, d))
    return left * np.geomspace(1, 1 / condition, d) @ right.T


def near_copies(seed):
    """Ten columns, their copies rounded to float32, and five more; and y."""
    A, y, _ = correlated(seed, 20, 15)
    return np.hstack([A, A[:, :10].astype(np.float32)]), y


def spectra(seed, n, d, noise):
    """Mixtures of six smooth peaks on a baseline, of condition number near 10/noise; and y."""
    rng = np.random.default_rng(seed)
    distance = np.subtract.outer(np.linspace(0, 1, 6), np.linspace(0, 1, d))
    shares = rng.random((n, 6))
    A = 1 + shares @ np.exp(-25 * distance**2) / 10 + noise * rng.standard_normal((n, d))
    return A / np.linalg.norm(A, axis=0), 10 + shares[:, 0] + 0.3 * rng.standard_normal(n)


def decoys(epsilon, d=100, s_star=10):
    """M(ε), turned by a random rotation so that its ties hold only to rounding, and its y."""
    u = (np.arange(d) < s_star) / np.sqrt(s_star)
    A = np.eye(d)
    A[:, s_star:] = np.sqrt(epsilon) * A[:, s_star:] + np.sqrt(1 - epsilon) * u[:, None]
    A = np.linalg.qr(np.random.default_rng(0).standard_normal((2 * d, d)))[0] @ A
    return A, A @ u, u


def least_l1(A, y, lam=0.0):
    """By HiGHS, the x of least ℓ₁ norm with ‖Aᵀ(y − Ax)‖∞ ≤ λ."""
    d = A.shape[1]
    gram, corr = np.hstack([A.T @ A, -A.T @ A]), A.T @ y
    if lam:
        result = linprog(np.ones(2 * d), np.vstack([gram, -gram]), np.r_[lam + corr, lam - corr])
    else:
        fitted = A @ np.linalg.lstsq(A, y)[0]
        result = linprog(np.ones(2 * d), A_eq=np.hstack([A, -A]), b_eq=fitted)
    assert result.success
    return result.x[:d] - result.x[d:]


def least_l1_norm(A, y, lam):
    """The norm of `least_l1`, for an ill-conditioned A = UΣVᵀ of full rank.

    The constraints are Vᵀx + λΣ⁻²v = Σ⁻¹Uᵀy and ‖Vv‖∞ ≤ 1, so AᵀA is never formed.
    """
    U, sigma, Vt = np.linalg.svd(A, full_matrices=False)
    d, target = A.shape[1], U.T @ y / sigma
    box = np.hstack([np.zeros((d, 2 * d)), Vt.T])
    result = linprog(
        np.arange(box.shape[1]) < 2 * d,
        np.vstack([box, -box]),
        np.ones(2 * d),
        np.hstack([Vt, -Vt, np.diag(lam / sigma**2)]),
        target,
        bounds=[(0, None)] * (2 * d) + [(None, None)] * len(sigma),
    )
    assert result.success
    return result.fun
