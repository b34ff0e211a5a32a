import numpy as np
import pytest
from numpy.testing import assert_allclose
from penalised_problems import (
    conditioned,
    correlated,
    decoys,
    degenerate,
    least_l1,
    near_copies,
    spectra,
)
from sklearn.datasets import load_diabetes, load_digits
from sklearn.linear_model import lars_path

from sparsesweep.solvers import lasso


def assert_optimal(A, y, fit, tol=1e-10):
    corr, on = A.T @ (y - A @ fit.coef), fit.coef != 0
    atol = tol * np.linalg.norm(y) * np.linalg.norm(A, axis=0).max()
    assert fit.outcome != "max_iter"
    assert np.abs(corr).max() <= fit.penalty + atol
    assert_allclose(corr[on], fit.penalty * np.sign(fit.coef[on]), rtol=0, atol=atol)


def assert_matches_lars(A, y, top):
    alphas, _, knots = lars_path(A, y, method="lasso", max_iter=5000)
    on = np.abs(knots) > 1e-13 * np.abs(knots).max()
    between = (on[:, 1:] | on[:, :-1]).sum(axis=0)
    for s, fit in enumerate(lasso.path(A, y, range(top + 1), normalize=False)):
        knot = np.argmax(np.r_[between > s, True])
        assert_allclose(fit.coef, knots[:, knot], atol=1e-8 * np.abs(knots).max())
        assert fit.penalty == pytest.approx(alphas[knot] * len(y), abs=1e-8 * alphas[0] * len(y))


def test_matches_scikit_learn_on_diabetes():
    A, y = load_diabetes(return_X_y=True)
    assert_matches_lars(A, y - y.mean(), 10)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(("n", "d"), [(60, 25), (30, 77)])
def test_matches_scikit_learn_on_unequal_correlated_columns(seed, n, d):
    A, y, _ = correlated(seed, n, d)
    assert_matches_lars(A * np.geomspace(1, 10, d), 100 * y, min(n, d))


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(("n", "d"), [(37, 703), (5, 2501)])
def test_matches_scikit_learn_with_no_gram_matrix(order, n, d):
    """Columns leave and come back, and many more enter than have their Gram rows kept."""
    A, y, _ = correlated(0, n, d)
    assert_matches_lars(np.asarray(A * np.geomspace(1, 2, d), order=order), y, n)


def test_optimal_on_digits():
    images = load_digits().data
    A, y = images[1:400].T, images[0]
    for fit in lasso.path(A, y, range(65), normalize=False):
        assert_optimal(A, y, fit)


def test_optimal_on_degenerate_problems():
    for seed in range(400):
        A, y = degenerate(seed)
        for s, fit in enumerate(lasso.path(A, y, range(A.shape[1] + 1), normalize=False)):
            assert np.count_nonzero(fit.coef) <= s
            assert_optimal(A, y, fit)
        assert fit.penalty == 0


def test_optimal_on_near_copies_and_ill_conditioned_columns():
    for seed in range(12):
        for A, y in near_copies(seed), (conditioned(seed, 20, 12, 1e7), near_copies(seed)[1]):
            for fit in lasso.path(A, y, range(13), normalize=False):
                assert_optimal(A, y, fit, tol=1e-7)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(("n", "d"), [(90, 500), (90, 701), (64, 704), (5, 3000)])
def test_optimal_on_a_tableau_large_enough_to_look_ahead(n, d, order):
    A, y, _ = correlated(0, n, d, 30)
    for fit in lasso.path(np.asarray(A, order=order), y, range(n + 1)):
        assert_optimal(A, y, fit)


@pytest.mark.parametrize("noise", [3e-4, 1e-5])
@pytest.mark.parametrize(("n", "d"), [(20, 60), (60, 30), (70, 400)])
def test_optimal_on_smooth_spectra(n, d, noise):
    for seed in range(6):
        A, y = spectra(seed, n, d, noise)
        for fit in lasso.path(A, y, range(min(n, d) + 1)):
            assert_optimal(A, y, fit)


@pytest.mark.parametrize("rho", [0, 3])
def test_optimal_on_a_long_path_that_drops_many_columns(rho):
    A, y, _ = correlated(0, 200, 400, 120, noise=0, rho=rho)
    fits = lasso.path(A, y, [150, 190, 200])
    assert fits[-1].iterations > 260
    for fit in fits:
        assert_optimal(A, y, fit, tol=1e-12)


def test_tied_columns_enter_together():
    one, two = lasso.path(np.eye(3), [2.0, -2.0, 1.0], [1, 2])
    assert not one.coef.any()
    assert_allclose(two.coef, [1, -1, 0])
    assert (one.penalty, two.penalty) == (2, 1)


@pytest.mark.parametrize("epsilon", [0.01, 0.25, 0.6, 0.9, 0.95])
def test_ninety_tied_decoys(epsilon):
    A, y, x = decoys(epsilon)
    fits = lasso.path(A, y, range(101))
    for fit in fits:
        assert_optimal(A, y, fit)
        assert np.count_nonzero(fit.coef[10:]) in (0, 90)
    assert_allclose(fits[100].coef, x, atol=1e-12)
    assert_allclose(lasso(A, y, 10).coef, fits[10].coef, atol=1e-12)


@pytest.mark.parametrize("s_star", [5, 14, 18, 30])
def test_the_end_is_basis_pursuit(s_star):
    for seed in range(4):
        A, y, _ = correlated(seed, 40, 90, s_star, noise=0)
        fit = lasso(A, y, 40)
        assert_allclose(fit.coef, least_l1(A, y), atol=1e-8)
        assert fit.outcome == ("converged" if len(fit.support) == 40 else "exhausted")


@pytest.mark.parametrize(("n", "threshold"), [(120, 0.2908), (200, 0.3857), (280, 0.4988)])
def test_donoho_tanner_threshold(n, threshold):
    def success(rho):
        problems = (correlated(seed, n, 400, round(rho * n), 0, 0) for seed in range(40))
        return np.mean([np.allclose(lasso(A, y, n).coef, x, atol=1e-6) for A, y, x in problems])

    assert success(threshold - 0.03) > 0.5 > success(threshold + 0.03)


@pytest.mark.parametrize("condition", [1e2, 1e4, 1e6, 1e7])
@pytest.mark.parametrize("d", [2, 8, 30])
def test_the_end_is_as_accurate_as_a_qr_solve(condition, d):
    for seed in range(10):
        A, x = conditioned(seed, 50, d, condition), np.linspace(1, 2, d)
        assert_allclose(lasso(A, A @ x, d).coef, x, rtol=0, atol=1e-14 * condition)


def test_stops_at_the_rank():
    rng = np.random.default_rng(0)
    A, y = rng.standard_normal((30, 6)) @ rng.standard_normal((6, 20)), rng.standard_normal(30)
    fit = lasso(A, y, 15, normalize=False)
    assert (len(fit.support), fit.outcome) == (6, "exhausted")
    assert_allclose(fit.coef, least_l1(A, y), atol=1e-9)
