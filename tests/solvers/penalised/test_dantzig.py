import numpy as np
import pytest
from numpy.testing import assert_allclose
from penalised_problems import conditioned, correlated, decoys, degenerate, least_l1, near_copies
from sklearn.datasets import load_diabetes, load_digits

from sparsesweep.solvers import dantzig


def assert_solves_the_programme(A, y, fit):
    assert fit.outcome != "max_iter"
    assert np.abs(A.T @ (y - A @ fit.coef)).max() <= fit.penalty + 1e-10 * np.linalg.norm(y)
    best = np.abs(least_l1(A, y, fit.penalty)).sum()
    assert np.abs(fit.coef).sum() == pytest.approx(best, rel=1e-7, abs=1e-9)


@pytest.mark.parametrize("noise", [0, 0.3])
@pytest.mark.parametrize(("n", "d"), [(40, 17), (24, 50)])
def test_matches_highs_on_unequal_correlated_columns(n, d, noise):
    A, y, _ = correlated(0, n, d, 8, noise)
    A *= np.geomspace(1, 5, d)
    for s, fit in enumerate(dantzig.path(A, y, range(min(n, d) + 1), normalize=False)):
        assert_allclose(fit.coef, least_l1(A, y, fit.penalty), atol=1e-7)
        assert np.count_nonzero(fit.coef) <= s


def test_a_level_is_the_last_point_before_the_support_exceeds_it():
    A, y = load_diabetes(return_X_y=True)
    y = (y - y.mean()) / 100

    def size(lam):
        return np.count_nonzero(np.abs(least_l1(A, y, lam)) > 1e-9)

    for s, fit in enumerate(dantzig.path(A, y, range(10))):
        assert_solves_the_programme(A, y, fit)
        assert size(fit.penalty * (1 - 1e-3)) > s
        assert all(size(lam) <= s for lam in np.geomspace(fit.penalty * 1.001, 10, 6))


def test_degenerate_problems():
    for seed in range(120):
        A, y = degenerate(seed)
        for s, fit in enumerate(dantzig.path(A, y, range(min(A.shape) + 1), normalize=False)):
            assert np.count_nonzero(fit.coef) <= s
            assert_solves_the_programme(A, y, fit)


@pytest.mark.parametrize("epsilon", [0.25, 0.6, 0.95])
def test_ninety_tied_decoys(epsilon):
    A, y, _ = decoys(epsilon)
    for fit in dantzig.path(A, y, [10, 90, 99, 100]):
        assert_solves_the_programme(A, y, fit)


@pytest.mark.parametrize("target", [1, 2, 3])
def test_digits_whose_bases_are_nearly_singular(target):
    images = load_digits().data
    A, y = images[10:160].T / np.linalg.norm(images[10:160], axis=1), images[target]
    for fit in dantzig.path(A, y, [30, 48]):
        assert_solves_the_programme(A, y, fit)
    assert dantzig(A, y, 63).outcome == "exhausted"


def test_near_copies():
    for seed in range(6):
        A, y = near_copies(seed)
        for fit in dantzig.path(A, y, [3, 8, 12], normalize=False):
            assert fit.outcome == "converged"
            assert_allclose(A @ fit.coef, A @ least_l1(A, y, fit.penalty), atol=1e-5)


def test_never_returns_an_infeasible_point_on_ill_conditioned_columns():
    for seed in range(6):
        A, y = conditioned(seed, 20, 12, 1e8), near_copies(seed)[1]
        for fit in dantzig.path(A, y, range(12), normalize=False):
            assert np.abs(A.T @ (y - A @ fit.coef)).max() <= fit.penalty + 1e-7 * np.linalg.norm(y)


def test_a_long_path_stays_accurate():
    A, y, _ = correlated(1, 70, 140, 40)
    fit = dantzig(A, y, 69)
    assert fit.iterations > 200
    assert_solves_the_programme(A, y, fit)
