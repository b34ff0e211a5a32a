import numpy as np
import pytest
from numpy.testing import assert_allclose
from penalised_problems import (
    conditioned,
    correlated,
    decoys,
    degenerate,
    least_l1,
    least_l1_norm,
    near_copies,
    spectra,
)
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


def assert_optimal_to_rounding(A, y, fit):
    norm = np.abs(fit.coef).sum()
    assert np.abs(A.T @ (y - A @ fit.coef)).max() <= fit.penalty * (1 + 1e-9) + 1e-14 * norm
    assert norm == pytest.approx(least_l1_norm(A, y, fit.penalty), rel=1e-6)


@pytest.mark.parametrize("noise", [3e-4, 1e-5])
@pytest.mark.parametrize(("n", "d"), [(20, 60), (40, 200), (60, 30)])
def test_every_level_converges_on_smooth_spectra(n, d, noise):
    for seed in range(12):
        fits = dantzig.path(*spectra(seed, n, d, noise), range(1, min(n, d)))
        assert {fit.outcome for fit in fits} == {"converged"}
        assert fits[-1].iterations < 30 * min(n, d)
        assert_optimal_to_rounding(*spectra(seed, n, d, noise), fits[-1 - seed])


def test_every_level_is_optimal_on_smooth_spectra():
    A, y = spectra(4, 20, 60, 3e-4)
    for fit in dantzig.path(A, y, range(1, 20)):
        assert_optimal_to_rounding(A, y, fit)


@pytest.mark.parametrize("condition", [1e4, 1e6, 1e7])
def test_optimal_on_ill_conditioned_columns(condition):
    for seed in range(6):
        A, y = conditioned(seed, 40, 25, condition), np.random.default_rng(seed).normal(size=40)
        A /= np.linalg.norm(A, axis=0)
        for fit in dantzig.path(A, y, [15, 24]):
            assert fit.outcome == "converged"
            assert_optimal_to_rounding(A, y, fit)


def test_stops_at_the_last_sound_point_when_rounding_hides_the_path():
    for seed in range(6):
        A, y = spectra(seed, 20, 60, 1e-8)
        fit = dantzig(A, y, 19)
        assert fit.outcome == "max_iter"
        assert fit.penalty > 0
        slack = 1e-14 * np.abs(fit.coef).sum() + 1e-12 * np.linalg.norm(y)
        assert np.abs(A.T @ (y - A @ fit.coef)).max() <= fit.penalty + slack


def test_the_selector_may_fit_worse_than_zero():
    worse = 0
    for A, y in map(degenerate, range(120)):
        fit = dantzig(A, y, 1, normalize=False)
        if np.linalg.norm(y - A @ fit.coef) > 1.001 * np.linalg.norm(y):
            assert_solves_the_programme(A, y, fit)
            worse += 1
    assert worse
