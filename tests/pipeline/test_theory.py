import numpy as np
import pytest
from enumeration import lower_bound_matrix, restricted_eigenvalues
from numpy.testing import assert_allclose
from scipy.stats import norm

from sparsesweep.common.errors import InputError
from sparsesweep.pipeline.analysis import theory


def test_kappa_tilde_matches_the_reference_table():
    found = theory.kappa_tilde([[0.25], [0.5], [0.9]], [10, 20, 100], d=100, s_star=10)
    table = [[5.6049, 34.8853, 274.9855], [3.1124, 12.8443, 92.9785], [1.5849, 2.8295, 12.0187]]
    assert_allclose(found, table, atol=5e-5, rtol=0)


@pytest.mark.parametrize("epsilon", [0, 0.05, 0.5, 0.93, 1])
@pytest.mark.parametrize(("d", "s_star"), [(8, 1), (8, 3), (8, 7), (5, 5)])
def test_restricted_eigenvalues_match_enumeration(epsilon, d, s_star):
    A, levels = lower_bound_matrix(epsilon, d, s_star), np.arange(1, d + 1)
    low, high = np.transpose([restricted_eigenvalues(A, s) for s in levels])
    size = {"d": d, "s_star": s_star}
    assert_allclose(theory.rho_minus(epsilon, levels, **size), low, atol=1e-13)
    assert_allclose(theory.rho_plus(epsilon, levels, **size), high)
    assert_allclose(1 / theory.kappa(epsilon, levels, **size), low / high, atol=1e-13)


@pytest.mark.parametrize("epsilon", [0.05, 0.6, 1])
@pytest.mark.parametrize(("true", "decoys"), [(0, 1), (0, 5), (2, 0), (2, 3), (3, 5), (4, 2)])
def test_gamma_matches_its_definition(epsilon, true, decoys):
    A = lower_bound_matrix(epsilon, 9, 4)
    chosen = A[:, [*range(true), *range(4, 4 + decoys)]]
    rows = A[:, true:4].T @ chosen @ np.linalg.inv(chosen.T @ chosen)
    expected = np.abs(rows).sum(axis=1).max(initial=0)
    assert theory.gamma(epsilon, true, decoys, s_star=4) == pytest.approx(expected, abs=1e-12)


def test_a_trial_that_never_recovers_has_no_kappa():
    found = theory.kappa_tilde(0.5, [np.nan, 100, 110], d=100, s_star=10)
    assert_allclose(found, [np.nan, 92.9785, 92.9785], atol=5e-5)
    assert np.isnan(theory.kappa(0.5, np.nan, d=100, s_star=10))


def test_a_tiny_epsilon_loses_no_digits():
    found = theory.rho_minus(1e-30, 100, d=100, s_star=10)
    assert found == pytest.approx(1e-30 / 91, rel=1e-12, abs=0)


@pytest.mark.parametrize(
    ("epsilon", "s", "s_star"), [(1.1, 2, 2), (0.5, 0, 2), (0.5, 2.5, 2), (0.5, 2, 11)]
)
def test_impossible_designs_are_refused(epsilon, s, s_star):
    with pytest.raises(InputError, match="needs"):
        theory.kappa_tilde(epsilon, s, d=10, s_star=s_star)


def test_donoho_tanner_matches_the_reference_values():
    found = theory.donoho_tanner([0, 0.1, 0.3, 0.5, 0.7, 1, 2, np.nan])
    assert_allclose(found, [0, 0.1894, 0.2908, 0.3857, 0.4988, 1, 1, np.nan], atol=5e-5)


@pytest.mark.parametrize("delta", [1e-4, 0.02, 0.45, 0.99])
def test_donoho_tanner_is_the_maximum_over_thresholds(delta):
    z = np.linspace(1e-3, 6, 60_000)
    g = (1 + z**2) * norm.cdf(-z) - z * norm.pdf(z)
    expected = np.max((1 - 2 * g / delta) / (1 + z**2 - 2 * g))
    assert theory.donoho_tanner(delta) == pytest.approx(expected, rel=1e-6)
