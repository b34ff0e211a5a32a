"""The penalised solvers and the best subset, each on one core beside its fastest peers."""

import warnings
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import combinations

import numpy as np
from numpy.testing import assert_allclose
from scipy.optimize import linprog
from skglm.datafits import Quadratic
from skglm.penalties import SCAD, LogSumPenalty, MCPenalty
from skglm.solvers import AndersonCD, GramCD
from skglm.utils.jit_compilation import compiled_clone
from sklearn.linear_model import lars_path_gram

from benchmarks.harness import Row, race, seconds
from benchmarks.peers import one_core, spams
from sparsesweep.solvers import best_subset, dantzig, lasso, log_sum, mcp, scad

#: skglm's class for each penalty, and its parameters from λ and γ.
PENALTIES = {
    scad: (SCAD, lambda lam, gamma: {"alpha": lam, "gamma": gamma}),
    mcp: (MCPenalty, lambda lam, gamma: {"alpha": lam, "gamma": gamma}),
    log_sum: (LogSumPenalty, lambda lam, gamma: {"alpha": gamma * lam**2, "eps": gamma * lam}),
}


def problems(n, d, s_star, m, noise=0.1, signs=(-1, 1)):
    """Unit-norm Gaussian columns, and m noisy right-hand sides; both in Fortran order."""
    rng = np.random.default_rng(0)
    A = rng.standard_normal((d, n)).T
    A /= np.linalg.norm(A, axis=0)
    X = rng.permuted(np.tile(np.arange(d) < s_star, (m, 1)), axis=1) * rng.choice(signs, (m, d))
    return A, (X @ A.T + noise * rng.standard_normal((m, n))).T


def same(fit, coef):
    assert_allclose(fit.coef, coef.toarray() if hasattr(coef, "toarray") else coef, atol=1e-5)


def path_row(solver, peers, n, d, s, m) -> Row:
    """Both sides solve the same m problems. `peers(A, Y, s, ends)` is told the λ of our answers."""
    A, Y = problems(n, d, 10, m)
    ours = partial(solver, A, Y, s)
    first_call, fit = seconds(ours)
    job = f"{solver.name} path, {n}×{d}, s = {s}, {m} at once"
    row = race(job, ours, peers(A, Y, s, fit.penalty), target=2, agree=same, problems=m, budget=1)
    return replace(row, first_call=first_call)


def lasso_peers(A, Y, s, ends):
    def with_sklearn():
        n = len(A)
        options = {"n_samples": n, "method": "lasso", "return_path": False, "Gram": A.T @ A}
        paths = zip(Y.T @ A, ends, strict=True)
        return np.array([lars_path_gram(c, alpha_min=lam / n, **options)[2] for c, lam in paths]).T

    # SPAMS takes one λ for all problems, so it is stopped by its count of columns.
    with_spams = partial(spams.lasso, Y, D=A, L=s, lambda1=0.0, numThreads=1)
    peers = {"SPAMS": with_spams, "SPAMS (Cholesky)": partial(with_spams, cholesky=True)}
    # scikit-learn comes near only on a lone problem.
    return peers | {"scikit-learn": with_sklearn} if len(ends) == 1 else peers


def concave_peers(solver, A, Y, s, ends):
    (n, d), (kind, parameters), gamma = A.shape, PENALTIES[solver], solver.defaults["gamma"]
    X = np.sqrt(n) * A  # skglm divides its loss by n.
    quadratic, penalty = compiled_clone(Quadratic()), compiled_clone(kind(**parameters(1.0, gamma)))

    def path(descent, datafit, y, end):
        # The warm starts of skglm's own `path`, which cannot move log-sum's ε or the tolerance,
        # on objects compiled once and without the checks that it repeats at each λ.
        w, fitted, start = np.zeros(d), np.zeros(n), np.abs(A.T @ y).max()
        y = np.sqrt(n) * y
        quadratic.initialize(X, y)
        for lam in [*np.exp(np.arange(np.log(start), np.log(end), np.log(0.95)))[1:], end]:
            descent.tol = 1e-6 * lam
            for name, value in parameters(lam, gamma).items():
                setattr(penalty, name, value)
            w = descent.solve(X, y, datafit, penalty, w, fitted, run_checks=False)[0]
        return w

    def paths(*method):
        return np.array([path(*method, y, end) for y, end in zip(Y.T, ends, strict=True)]).T

    peers = {"skglm (AndersonCD)": partial(paths, AndersonCD(fit_intercept=False), quadratic)}
    if d < n:
        peers["skglm (GramCD)"] = partial(paths, GramCD(10_000, fit_intercept=False), None)
    return peers


def dantzig_peers(A, Y, s, ends):
    def with_highs():
        d, gram = A.shape[1], A.T @ A
        both = np.block([[gram, -gram], [-gram, gram]])
        limits = (np.r_[lam + c, lam - c] for c, lam in zip(Y.T @ A, ends, strict=True))
        x = np.array([linprog(np.ones(2 * d), both, limit).x for limit in limits]).T
        return x[:d] - x[d:]

    return {"HiGHS (one λ)": with_highs}


def best_subset_row(n, d, s, m) -> Row:
    A, Y = problems(n, d, 3, m)

    def with_numpy():
        # Each subset's Gram matrix is inverted once, for all the problems.
        subsets = np.array(list(combinations(range(d), s)))
        inverses = np.linalg.inv((A.T @ A)[subsets[:, :, None], subsets[:, None]])
        coef = np.zeros((d, m))
        for t, corr in enumerate(Y.T @ A):
            x = np.einsum("kij,kj->ki", inverses, corr[subsets])
            best = np.einsum("ki,ki->k", x, corr[subsets]).argmax()
            coef[subsets[best], t] = x[best]
        return coef

    job, ours = f"best_subset, {n}×{d}, s = {s}", partial(best_subset, A, Y, s)
    return race(job, ours, {"NumPy": with_numpy}, target=5, agree=same, problems=m, budget=1)


def rows() -> Iterator[Row]:
    with one_core(), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # skglm's notes on its own speed
        yield path_row(lasso, lasso_peers, 1000, 100, 100, 500)
        yield path_row(lasso, lasso_peers, 256, 1024, 64, 500)
        yield path_row(lasso, lasso_peers, 200, 400, 150, 100)
        yield path_row(lasso, lasso_peers, 100, 1000, 90, 1)
        for solver in PENALTIES:
            yield path_row(solver, partial(concave_peers, solver), 1000, 100, 50, 5)
            yield path_row(solver, partial(concave_peers, solver), 256, 1024, 20, 5)
        yield path_row(dantzig, dantzig_peers, 1000, 100, 50, 3)
        yield path_row(dantzig, dantzig_peers, 100, 250, 30, 3)
        yield best_subset_row(100, 24, 6, 32)
        yield best_subset_row(30, 60, 3, 64)
