"""The thresholding solvers in plain NumPy, from their definitions, and problems to try them on.

Each is a generator of iterates on the columns as given, with the length of the move to each.
"""

from itertools import islice

import numpy as np
from numpy.linalg import norm


def largest(v, s):
    """The places of the s largest non-zero magnitudes, ascending; the lowest index wins a tie."""
    if s == 0 or s >= np.count_nonzero(v):
        return np.flatnonzero(v)[:s]
    size = np.abs(v)
    cut = np.partition(size, -s)[-s]
    size[np.abs(size - cut) <= 1e-10 * cut] = cut
    above = np.flatnonzero(size > cut)
    return np.union1d(above, np.flatnonzero(size == cut)[: s - len(above)])


def keep(v, s):
    x, places = np.zeros_like(v), largest(v, s)
    x[places] = v[places]
    return x


def fit(A, y, columns):
    x = np.zeros(A.shape[1])
    x[columns] = np.linalg.lstsq(A[:, columns], y)[0]
    return x


def gradient_step(A, y, s, z, step, adaptive):
    gradient = A.T @ (y - A @ z)
    while True:
        new = keep(z + step * gradient, s)
        if not adaptive or step * norm(A @ (new - z)) ** 2 <= (1 + 1e-10) * norm(new - z) ** 2:
            return new, step
        step /= 2


def iht(A, y, s, step=None):
    x, adaptive, step = np.zeros(A.shape[1]), step is None, step or 1.0
    while True:
        new, step = gradient_step(A, y, s, x, step, adaptive)
        yield new, norm(new - x)
        x = new


def accelerated_iht(A, y, s, step=None, restart=False):
    x = z = np.zeros(A.shape[1])
    adaptive, step, t = step is None, step or 1.0, 1.0
    while True:
        new, step = gradient_step(A, y, s, z, step, adaptive)
        yield new, max(norm(new - x), norm(new - z))
        if restart and (z - new) @ (new - x) > 0:
            t = 1.0
        next_t = (1 + np.sqrt(1 + 4 * t * t)) / 2
        x, z, t = new, new + (t - 1) / next_t * (new - x), next_t


def niht(A, y, s):
    x, support = np.zeros(A.shape[1]), largest(A.T @ y, s)
    while True:
        gradient = A.T @ (y - A @ x)
        step = (norm(gradient[support]) / norm(A[:, support] @ gradient[support])) ** 2
        new = keep(x + step * gradient, s)
        if not np.array_equal(np.flatnonzero(new), support):
            while step * norm(A @ (new - x)) ** 2 > 0.99 * norm(new - x) ** 2:
                step /= 2 * 0.99
                new = keep(x + step * gradient, s)
        yield new, norm(new - x)
        x, support = new, np.flatnonzero(new)


def pht(A, y, s, swaps=1, step=None):
    x, adaptive, step = np.zeros(A.shape[1]), step is None, step or 1.0
    while True:
        gradient = np.where(x == 0, A.T @ (y - A @ x), 0.0)
        new = fit(A, y, largest(x + step * keep(gradient, swaps), s))
        if adaptive and norm(new - x) > 1e-8 * norm(x) and norm(y - A @ new) >= norm(y - A @ x):
            step /= 2
            continue
        yield new, norm(new - x)
        x = new


def htp(A, y, s, step=None):
    return pht(A, y, s, s, step)


def widened_fit(A, y, x, count):
    return fit(A, y, np.union1d(np.flatnonzero(x), largest(A.T @ (y - A @ x), count)))


def cosamp(A, y, s):
    x = np.zeros(A.shape[1])
    while True:
        new = keep(widened_fit(A, y, x, 2 * s), s)
        yield new, norm(new - x)
        x = new


def subspace_pursuit(A, y, s):
    x = np.zeros(A.shape[1])
    while True:
        new = fit(A, y, largest(widened_fit(A, y, x, s), s))
        if norm(y - A @ new) >= norm(y - A @ x):
            new = x
        yield new, norm(new - x)
        x = new


RULES = {
    rule.__name__: rule for rule in (iht, accelerated_iht, niht, htp, pht, cosamp, subspace_pursuit)
}


VARIANTS = [(name, {}) for name in RULES] + [
    ("iht", {"step": 0.05}),
    ("accelerated_iht", {"restart": True}),
    ("accelerated_iht", {"step": 0.05}),
    ("htp", {"step": 1.5}),
    ("pht", {"swaps": 3}),
]


def iterates(name, A, y, s, tol=1e-8, max_iter=10_000, **options):
    """Every x of a run."""
    found = []
    for x, moved in islice(RULES[name](A, y, s, **options), max_iter):
        found.append(x)
        if moved <= tol * norm(x):
            break
    return found


def random_design(rng, n, d, correlation=0.0):
    """Unit-norm columns, from rows N(0, Σ) with Σᵢⱼ = correlation^|i − j|."""
    A = rng.standard_normal((n, d))
    for j in range(1, d):
        A[:, j] = correlation * A[:, j - 1] + np.sqrt(1 - correlation**2) * A[:, j]
    return A / norm(A, axis=0)


def decoy_design(rng, n, d, s_star, epsilon):
    """M(ε) with unit-norm columns, and its noiseless y."""
    A = np.linalg.qr(rng.standard_normal((n, d)))[0]
    y = A[:, :s_star].sum(axis=1) / np.sqrt(s_star)
    A[:, s_star:] = np.sqrt(1 - epsilon) * y[:, None] + np.sqrt(epsilon) * A[:, s_star:]
    return A, y


def sparse_signals(rng, d, s_star, m):
    """(d, m), with Gaussian non-zeros in random places."""
    X = np.zeros((d, m))
    X[:s_star] = rng.standard_normal((s_star, m))
    return rng.permuted(X, axis=0)


def noisy_problem(kind, rng):
    if kind == "decoys":
        A, y = decoy_design(rng, 50, 37, 5, 0.6)
    else:
        A = random_design(rng, *{"wide": (45, 101, 0), "correlated": (60, 35, 0.8)}[kind])
        y = A @ sparse_signals(rng, A.shape[1], 6, 1)[:, 0]
    return A, y + 0.05 * rng.standard_normal(len(y))
