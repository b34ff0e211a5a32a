import numpy as np
import pytest
from numpy.testing import assert_allclose
from penalised_problems import conditioned, correlated, decoys, degenerate, near_copies, spectra
from sklearn.datasets import load_diabetes
from sklearn.linear_model import Lasso

from sparsesweep.solvers import InputError, log_sum, mcp, scad

SLOPES = {
    mcp: lambda x, lam, gamma: np.maximum(lam - x / gamma, 0),
    scad: lambda x, lam, gamma: np.clip((gamma * lam - x) / (gamma - 1), 0, lam),
    log_sum: lambda x, lam, gamma: gamma * lam**2 / (gamma * lam + x),
}
each_solver = pytest.mark.parametrize("solver", SLOPES, ids=lambda solver: solver.name)


def assert_stationary_path(solver, A, y, **options):
    norms = np.linalg.norm(A, axis=0)
    gamma = options.get("gamma", solver.defaults["gamma"])
    fits = solver.path(A, y, range(A.shape[1] + 1), normalize=False, **options)
    for s, fit in enumerate(fits):
        corr, on = A.T @ (y - A @ fit.coef), fit.coef != 0
        atol = 1e-7 * fit.penalty + 1e-11 * np.linalg.norm(y) * norms.max()
        atol += 1e-14 * norms.max() * (np.abs(fit.coef) @ norms)  # the rounding of x itself
        slope = SLOPES[solver]((np.abs(fit.coef) * norms**2)[on], fit.penalty, gamma)
        assert fit.outcome != "max_iter"
        assert on.sum() <= s
        assert np.abs(corr).max() <= fit.penalty + atol
        assert_allclose(corr[on], np.sign(fit.coef[on]) * slope, rtol=0, atol=atol)
    assert fits[-1].penalty == 0
    return fits


def plain_descent(solver, A, y, lam, gamma):
    """Coordinate descent in which each coordinate solves x + p′(x) = |z| by bisection."""
    x = np.zeros(A.shape[1])
    for j in list(range(len(x))) * 25:
        z = x[j] + A[:, j] @ (y - A @ x)
        low, high = 0.0, abs(z) * (abs(z) > lam)
        while high - low > 1e-10:
            middle = (low + high) / 2
            over = middle + SLOPES[solver](middle, lam, gamma) > abs(z)
            low, high = (low, middle) if over else (middle, high)
        x[j] = np.sign(z) * low
    return x


@each_solver
def test_matches_plain_descent_where_the_objective_is_convex(solver):
    A, y, _ = correlated(0, 200, 9, rho=0.2)
    gamma = solver.defaults["gamma"] + 0.5
    assert np.linalg.eigvalsh(A.T @ A)[0] > 1 / (gamma - (solver is scad))
    for fit in solver.path(A, y, [2, 4, 7], gamma=gamma):
        assert_allclose(fit.coef, plain_descent(solver, A, y, fit.penalty, gamma), atol=1e-7)


@each_solver
def test_stationary_on_diabetes(solver):
    A, y = load_diabetes(return_X_y=True)
    fits = assert_stationary_path(solver, A, y - y.mean())
    assert_allclose(fits[10].coef, np.linalg.lstsq(A, y - y.mean())[0], rtol=1e-10)


@each_solver
@pytest.mark.parametrize("noise", [0, 0.3])
@pytest.mark.parametrize(("n", "d", "rho"), [(60, 25, 0.6), (30, 77, 0.6), (40, 40, 10)])
def test_stationary_on_unequal_correlated_columns(solver, noise, n, d, rho):
    for seed in range(5):
        A, y, _ = correlated(seed, n, d, 12, noise, rho)
        assert_stationary_path(solver, A * np.geomspace(1, 10, d), y)


@each_solver
def test_stationary_on_degenerate_problems(solver):
    for seed in range(150):
        assert_stationary_path(solver, *degenerate(seed))


@each_solver
@pytest.mark.parametrize("epsilon", [0.25, 0.6, 0.95])
def test_ninety_tied_decoys(solver, epsilon):
    A, y, x = decoys(epsilon)
    assert_allclose(assert_stationary_path(solver, A, y)[-1].coef, x, atol=1e-12)


@each_solver
def test_converges_on_ill_conditioned_columns(solver):
    for seed in range(12):
        A = conditioned(seed, 40, 20, 1e6)
        y = A[:, :10].sum(axis=1) + 0.01 * np.random.default_rng(seed).standard_normal(40)
        fit = solver(A, y, 20)
        assert (fit.outcome, fit.penalty) == ("converged", 0)
        assert_allclose(fit.coef, np.linalg.lstsq(A, y)[0], rtol=1e-5)


@each_solver
@pytest.mark.parametrize("noise", [3e-4, 1e-5])
@pytest.mark.parametrize(("n", "d"), [(20, 60), (40, 20)])
def test_stationary_on_smooth_spectra(solver, n, d, noise):
    for seed in range(4):
        assert_stationary_path(solver, *spectra(seed, n, d, noise))


@each_solver
def test_stationary_on_near_copies(solver):
    for seed in range(6):
        assert_stationary_path(solver, *near_copies(seed))


@each_solver
def test_becomes_the_lasso_as_gamma_grows(solver):
    A, y, _ = correlated(2, 30, 50)
    fit = solver(A, y, 8, gamma=1e10)
    peer = Lasso(fit.penalty / 30, fit_intercept=False, tol=1e-14).fit(A, y)
    assert_allclose(fit.coef, peer.coef_, atol=1e-7)


@each_solver
def test_separates_columns_that_enter_within_one_step(solver):
    fits = solver.path(np.eye(4), [1, 0.999, 0.998, 0.5], range(5))
    assert [len(fit.support) for fit in fits] == [0, 1, 2, 3, 4]


@each_solver
def test_says_when_the_sweeps_run_out(solver):
    A, y, _ = correlated(0, 30, 50)
    fit = solver(A, y, 20, max_iter=2)
    assert fit.outcome == "max_iter"
    assert np.abs(A.T @ (y - A @ fit.coef)).max() <= fit.penalty * (1 + 1e-7)


@pytest.mark.parametrize(("solver", "gamma"), [(mcp, 1), (scad, 2), (log_sum, 0.5)])
def test_refuses_a_gamma_out_of_range(solver, gamma):
    with pytest.raises(InputError, match="gamma"):
        solver(np.eye(2), [1, 2], 1, gamma=gamma)
