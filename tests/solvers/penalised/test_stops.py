"""Stopping a real dense path at a penalty or a residual, and the estimators built on the lasso."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from penalised_problems import conditioned, correlated, decoys, degenerate, least_l1, spectra
from scipy.optimize import linprog, nnls
from sklearn.linear_model import Lasso

from sparsesweep.solvers import basis_pursuit, dantzig, lasso, log_sum, mcp, relaxed_lasso, scad
from sparsesweep.solvers.problem import Batch, Matrix

every = pytest.mark.parametrize(
    "solver", [lasso, relaxed_lasso, dantzig, scad, mcp, log_sum], ids=lambda solver: solver.name
)


@pytest.mark.parametrize("nonnegative", [False, True])
@pytest.mark.parametrize("lam", [5, 0.5, 0.02])
def test_the_lasso_at_a_penalty_matches_scikit_learn(lam, nonnegative):
    for seed in range(3):
        A, y, _ = correlated(seed, 30, 60)
        A *= np.geomspace(1, 4, 60)
        peer = Lasso(lam / 30, fit_intercept=False, positive=nonnegative, tol=1e-14, max_iter=10**6)
        fit = lasso(A, y, 60, penalty=lam, nonnegative=nonnegative, normalize=False)
        assert_allclose(fit.coef, peer.fit(A, y).coef_, atol=1e-9)
        assert_array_equal(fit.support, np.flatnonzero(peer.coef_))
        assert (fit.penalty, fit.outcome) == (lam, "converged")


@pytest.mark.parametrize("lam", [0.5, 0.05, 1e-3])
@pytest.mark.parametrize(("n", "d"), [(15, 30), (30, 12)])
def test_the_selector_at_a_penalty_matches_highs(n, d, lam):
    A, y, _ = correlated(0, n, d)
    fit = dantzig(A, y, d, penalty=lam)
    assert_allclose(fit.coef, least_l1(A, y, lam), atol=1e-8)
    assert (fit.penalty, fit.outcome) == (lam, "converged")


@pytest.mark.parametrize("noise", [0, 0.3])
@pytest.mark.parametrize("lam", [0.4, 0.05, 1e-3])
@pytest.mark.parametrize(
    ("solver", "slope"),
    [
        (mcp, lambda x, lam: np.maximum(lam - x / 3, 0)),
        (scad, lambda x, lam: np.clip((3.7 * lam - x) / 2.7, 0, lam)),
        (log_sum, lambda x, lam: lam / (1 + x / (1.5 * lam))),
    ],
)
def test_a_concave_fit_is_stationary_at_its_penalty(solver, slope, lam, noise):
    A, y, _ = correlated(0, 30, 50, noise=noise)
    fit = solver(A, y, 50, penalty=lam)
    corr, x = A.T @ (y - A @ fit.coef), fit.coef[fit.support]
    assert (fit.penalty, fit.outcome) == (lam, "converged")
    assert np.abs(corr).max() <= lam * (1 + 1e-7)
    assert_allclose(corr[fit.support], np.sign(x) * slope(np.abs(x), lam), atol=1e-7 * lam)


@every
def test_the_level_or_the_penalty_stops_a_path_whichever_comes_first(solver):
    A, y, _ = correlated(1, 30, 50)
    free = solver.path(A, y, range(16))
    for lam in 0.08, free[6].penalty, 1e3:
        for plain, fit in zip(free, solver.path(A, y, range(16), penalty=lam), strict=True):
            assert fit.outcome == "converged"
            assert fit.penalty >= lam
            if plain.penalty > lam / 0.9:
                assert_array_equal(fit.coef, plain.coef)
            elif plain.penalty < lam * 0.9:
                assert fit.penalty == lam
    assert not fit.coef.any()


@every
@pytest.mark.parametrize("factor", [1e-200, 1e200])
def test_the_option_is_in_the_units_of_y(solver, factor):
    A, y, _ = correlated(0, 30, 20)
    fit = solver(A, factor * y, 20, penalty=0.1 * factor)
    assert_allclose(fit.coef / factor, solver(A, y, 20, penalty=0.1).coef, atol=1e-6)


@pytest.mark.parametrize("share", [0.9, 0.3, 1e-3, 1e-9])
def test_the_path_stops_at_the_residual_norm(share):
    for A, y in (
        correlated(0, 30, 60)[:2],
        correlated(1, 30, 60, noise=0)[:2],
        spectra(0, 20, 60, 1e-3),
    ):
        norm = share * np.linalg.norm(y)
        fit = lasso(A, y, 60, residual_norm=norm)
        assert np.linalg.norm(y - A @ fit.coef) == pytest.approx(norm, rel=1e-12 / share)
        assert_allclose(fit.coef, lasso(A, y, 60, penalty=fit.penalty).coef, atol=1e-7)
        assert_array_equal(fit.coef, basis_pursuit(A, y, residual_norm=norm).coef)
        assert fit.outcome == "converged"


def test_a_residual_norm_that_is_met_at_once_or_never():
    A, y, _ = correlated(0, 30, 8)
    at_once, never = (basis_pursuit(A, y, residual_norm=norm) for norm in (100, 1e-3))
    assert (len(at_once.support), at_once.outcome) == (0, "converged")
    assert_allclose(never.coef, np.linalg.lstsq(A, y)[0])
    assert never.outcome == basis_pursuit(A, y).outcome == "exhausted"


def test_the_residual_of_a_rotated_problem_counts_what_was_left_out():
    A, y, _ = correlated(0, 30, 8)
    Q, R = np.linalg.qr(A)
    batch = Batch(Matrix(R), (y @ Q)[None], (y @ A)[None], np.array([y @ y]))
    path = lasso.solve(batch, np.array([8]), residual_norm=0.5)
    assert path.extras["penalty"][0, 0] == pytest.approx(lasso(A, y, 8, residual_norm=0.5).penalty)


@pytest.mark.parametrize("s_star", [5, 18, 30])
def test_basis_pursuit_matches_highs(s_star):
    for seed in range(3):
        A, y, x = correlated(seed, 40, 90, s_star, noise=0)
        plain, positive = basis_pursuit(A, y), basis_pursuit(A, A @ abs(x), nonnegative=True)
        assert_allclose(plain.coef, least_l1(A, y), atol=1e-8)
        assert_allclose(positive.coef, linprog(np.ones(90), A_eq=A, b_eq=A @ abs(x)).x, atol=1e-8)
        assert plain.outcome == positive.outcome == "converged"


def test_the_nonnegative_path_is_optimal_and_ends_in_nonnegative_least_squares():
    hard = [spectra(0, 20, 60, 1e-4), (conditioned(0, 20, 12, 1e5), np.ones(20))]
    for A, y in hard + [degenerate(seed) for seed in range(200)]:
        for fit in lasso.path(A, y, range(A.shape[1] + 1), nonnegative=True, normalize=False):
            corr = A.T @ (y - A @ fit.coef)
            assert fit.coef.min() >= 0
            assert corr.max() <= fit.penalty + 1e-9
            assert_allclose(corr[fit.support], fit.penalty, atol=1e-9)
        assert np.linalg.norm(y - A @ fit.coef) <= nnls(A, y)[1] + 1e-9


def test_the_relaxed_lasso_blends_the_lasso_with_its_refit():
    problems = [correlated(0, 30, 60)[:2], spectra(0, 20, 60, 1e-3), decoys(0.25, 30, 4)[:2]]
    for A, y in problems + [degenerate(seed) for seed in range(100)]:
        levels = range(min(A.shape) + 1)
        blends = (relaxed_lasso.path(A, y, levels, blend=blend) for blend in (1, 0.25, 0))
        for fit, *relaxed in zip(lasso.path(A, y, levels), *blends, strict=True):
            refit = np.zeros(A.shape[1])
            refit[fit.support] = np.linalg.lstsq(A[:, fit.support], y)[0]
            expected = [fit.coef, 0.25 * fit.coef + 0.75 * refit, refit]
            assert_allclose([one.coef for one in relaxed], expected, atol=1e-8 * abs(refit).max())


def test_blends_share_a_path_only_on_the_same_problem():
    A, y, _ = correlated(0, 30, 60)
    matrix, rows, levels = Matrix(A), y[None].copy(), np.array([7])
    for blend, penalty, sign in (0, None, 1), (1, None, 1), (1, 0.5, 1), (1, 0.5, -1):
        rows *= sign
        found = relaxed_lasso.solve(Batch.of(matrix, rows), levels, blend=blend, penalty=penalty)
        column, coef, size = (array[0, 0] for array in found.estimates[:3])
        expected = relaxed_lasso(A, rows[0], 7, blend=blend, penalty=penalty).coef
        assert_allclose(np.bincount(column[:size], coef[:size], 60), expected)
