"""The solver that compare.yaml calls `mine`. Put your own in its place."""

import numpy as np


def solve(A: np.ndarray, y: np.ndarray, s: int, picks: int = 2) -> np.ndarray:
    """Generalised OMP: add `picks` columns at each of s steps, then keep the best s.

    A is (n, d), with columns of equal norm, and y is (n,). The result is the estimate, (d,).
    """
    n, d = A.shape
    support, coef, residual = np.empty(0, int), np.empty(0), y
    for _ in range(min(s, n // picks)):
        scores = np.abs(A.T @ residual)
        scores[support] = -1
        support = np.append(support, np.argsort(-scores)[:picks])
        B = A[:, support]
        coef = np.linalg.solve(B.T @ B, B.T @ y)
        residual = y - B @ coef
    support = support[np.argsort(-np.abs(coef))[:s]]
    x = np.zeros(d)
    x[support] = np.linalg.lstsq(A[:, support], y)[0]
    return x
