"""Restricted eigenvalues and M(ε), straight from their definitions."""

from itertools import combinations

import numpy as np


def restricted_eigenvalues(A, s):
    """(ρ⁻ₛ, ρ⁺ₛ), from the singular values of every set of s columns."""
    subsets = np.array(list(combinations(range(A.shape[1]), s)))
    squares = np.linalg.svd(A.T[subsets], compute_uv=False) ** 2
    return squares.min() if s <= len(A) else 0.0, squares.max()


def lower_bound_matrix(epsilon, d, s_star):
    """A square M(ε) with unit columns."""
    Q = np.linalg.qr(np.random.default_rng(0).standard_normal((d, d)))[0]
    u = Q[:, :s_star].sum(axis=1, keepdims=True) / np.sqrt(s_star)
    return np.hstack([Q[:, :s_star], np.sqrt(1 - epsilon) * u + np.sqrt(epsilon) * Q[:, s_star:]])


def unit_columns(A):
    norms = np.linalg.norm(A, axis=0)
    return A / np.where(norms, norms, 1)


def awkward_matrix(seed):
    """A small random matrix, tall or wide, of one of six kinds in turn."""
    rng = np.random.default_rng(seed)
    n, d = rng.choice([4, 6, 7, 30]), rng.integers(7, 10)
    A = rng.standard_normal((n, d))
    return [
        A,
        A * rng.uniform(0.1, 10, d),
        A + 2 * rng.standard_normal((n, 1)),
        np.sign(A),
        A * (rng.random((n, d)) < 0.4),
        np.column_stack([A[:, 1:], A[:, 1] - 2 * A[:, 3]]),
    ][seed % 6]
