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
from sklearn.linear_model import lars_path_gram

from benchmarks.harness import Row, race, seconds
from benchmarks.peers import one_core, spams
from sparsesweep.solvers import best_subset, dantzig, lasso, log_sum, mcp, scad

#: skglm's form of each penalty, from λ and γ.
PENALTIES = {
    scad: SCAD,
    mcp: MCPenalty,
    log_sum: lambda lam, gamma: LogSumPenalty(gamma * lam**2, gamma * lam),
}


def problems(n, d, s_star, m):
    """Unit-norm Gaussian columns, and m noisy right-hand sides; both in Fortran order."""
    rng = np.random.default_rng(0)
    A = rng.standard_normal((d, n)).T
    A /= np.linalg.norm(A, axis=0)
    X = rng.permuted(np.tile(np.arange(d) < s_star, (m, 1)), axis=1) * rng.choice([-1, 1], (m, d))
    return A, (X @ A.T + 0.1 * rng.standard_normal((m, n))).T


def same(fit, coef):
    assert_allclose(fit.coef[:, : coef.shape[1]], coef, atol=1e-5)


def lasso_row(n, d, s, m) -> Row:
    A, Y = problems(n, d, 10, m)
    first_call, fit = seconds(partial(lasso, A, Y, s))
    few = max(1, m // 50)

    def with_spams(**options):
        # SPAMS takes one λ for all problems, so it is stopped by its count of columns.
        return spams.lasso(Y, D=A, L=s, lambda1=0.0, numThreads=1, **options)

    def with_sklearn():
        gram = A.T @ A
        options = {"n_samples": n, "method": "lasso", "return_path": False, "Gram": gram}
        paths = zip(Y.T[:few] @ A, fit.penalty, strict=False)
        return np.array([lars_path_gram(c, alpha_min=lam / n, **options)[2] for c, lam in paths]).T

    def agree(fit, coef):
        same(fit, coef.toarray() if hasattr(coef, "toarray") else coef)

    run = partial(race, f"lasso path, {n}×{d}, s = {s}", partial(lasso, A, Y, s), target=2)
    peers = {"SPAMS": with_spams, "SPAMS (Cholesky)": partial(with_spams, cholesky=True)}
    rows = [
        run(peers, agree=agree, problems=m),
        run({"scikit-learn": with_sklearn}, agree=agree, problems=m, peer_problems=few, budget=0),
    ]
    return replace(min(rows, key=lambda row: row.theirs), first_call=first_call)


def concave_row(solver, n, d, s, m, few) -> Row:
    A, Y = problems(n, d, 10, m)
    first_call, fit = seconds(partial(solver, A, Y, s))
    ends, gamma = fit.penalty, solver.defaults["gamma"]
    X = np.sqrt(n) * A  # skglm divides its loss by n.

    def path(descent, y, end):
        w, datafit, start = np.zeros(d), Quadratic(), np.abs(A.T @ y).max()
        for lam in [*np.exp(np.arange(np.log(start), np.log(end), np.log(0.95)))[1:], end]:
            descent.tol = 1e-6 * lam
            loss = None if isinstance(descent, GramCD) else datafit
            w = descent.solve(X, np.sqrt(n) * y, loss, PENALTIES[solver](lam, gamma), w, X @ w)[0]
        return w

    def paths(descent):
        return np.array([path(descent, Y[:, t], ends[t]) for t in range(few)]).T

    descents = [AndersonCD(fit_intercept=False)]
    if d < n:
        descents.append(GramCD(max_iter=10_000, fit_intercept=False))
    row = race(
        f"{solver.name} path, {n}×{d}, s = {s}",
        partial(solver, A, Y, s),
        {f"skglm ({type(descent).__name__})": partial(paths, descent) for descent in descents},
        target=2,
        agree=same,
        problems=m,
        peer_problems=few,
        budget=1,
    )
    return replace(row, first_call=first_call)


def dantzig_row(n, d, s, m, few) -> Row:
    A, Y = problems(n, d, 10, m)
    first_call, fit = seconds(partial(dantzig, A, Y, s))
    ends = fit.penalty

    def with_highs():
        gram = A.T @ A
        both = np.block([[gram, -gram], [-gram, gram]])
        limits = (np.r_[ends[t] + A.T @ Y[:, t], ends[t] - A.T @ Y[:, t]] for t in range(few))
        x = np.array([linprog(np.ones(2 * d), both, limit).x for limit in limits]).T
        return x[:d] - x[d:]

    row = race(
        f"dantzig path, {n}×{d}, s = {s}",
        partial(dantzig, A, Y, s),
        {"HiGHS (one λ)": with_highs},
        target=2,
        agree=same,
        problems=m,
        peer_problems=few,
        budget=1,
    )
    return replace(row, first_call=first_call)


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
        yield lasso_row(1000, 100, 100, 500)
        yield lasso_row(256, 1024, 64, 500)
        yield lasso_row(200, 400, 150, 100)
        for solver in PENALTIES:
            yield concave_row(solver, 1000, 100, 50, 100, 3)
            yield concave_row(solver, 256, 1024, 20, 100, 3)
        yield dantzig_row(1000, 100, 50, 100, 3)
        yield dantzig_row(100, 250, 30, 100, 2)
        yield best_subset_row(100, 24, 6, 32)
        yield best_subset_row(30, 60, 3, 64)
