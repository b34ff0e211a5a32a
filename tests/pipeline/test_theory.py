import numpy as np
import pytest
from enumeration import lower_bound_matrix, restricted_eigenvalues
from numpy.testing import assert_allclose
from scipy.integrate import quad
from scipy.optimize import minimize_scalar
from scipy.stats import chi, norm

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


@pytest.mark.parametrize(
    ("problem", "values"),
    [
        ({"nonnegative": True}, [0.2410, 0.5582, 0.7659]),
        ({"field": "complex"}, [0.2643, 0.4579, 0.5898]),
        ({"block": 4}, [0.3349, 0.5102, 0.6255]),
        ({"block": 2, "field": "complex"}, [0.3349, 0.5102, 0.6255]),
    ],
)
def test_the_other_transitions_match_the_reference_values(problem, values):
    assert_allclose(theory.donoho_tanner([0.1, 0.5, 0.75], **problem), values, atol=1e-4)


@pytest.mark.parametrize(("block", "share"), [(2, 0.01), (4, 0.47), (9, 0.8)])
def test_the_block_transition_is_the_minimum_over_thresholds(block, share):
    def delta(tau):
        beyond = quad(lambda r: (r - tau) ** 2 * chi.pdf(r, block), tau, np.inf)[0]
        return (share * (block + tau**2) + (1 - share) * beyond) / block

    least = minimize_scalar(delta, bounds=(0, 5)).fun
    assert theory.donoho_tanner(least, block=block) == pytest.approx(share / least, rel=1e-7)


def test_state_evolution_predicts_amp_as_written_in_its_paper():
    rng, n, d, threshold = np.random.default_rng(0), 1000, 2000, 1.3
    x = np.repeat([1.0, -0.5, 0], [80, 80, d - 160])
    errors = np.zeros(9)
    for _ in range(4):
        A = rng.standard_normal((n, d)) / np.sqrt(n)
        y, estimate, z = A @ x + 0.1 * rng.standard_normal(n), np.zeros(d), 0
        for t in range(9):
            errors[t] += np.mean((estimate - x) ** 2) / 4
            z = y - A @ estimate + z * np.count_nonzero(estimate) / n
            guess, cut = estimate + A.T @ z, threshold * np.sqrt(np.mean(z**2))
            estimate = np.sign(guess) * np.maximum(abs(guess) - cut, 0)
    assert_allclose(errors, theory.state_evolution(x, n / d, 0.01, threshold, 8), rtol=0.15)


@pytest.mark.parametrize(("rho", "recovers"), [(0.375, True), (0.395, False)])
def test_with_the_best_threshold_state_evolution_has_the_l1_transition(rho, recovers):
    x = np.arange(4000) < rho * 2000
    errors = [theory.state_evolution(x, 0.5, 0, cut, 1500)[-1] for cut in (0.7, 0.877, 1.1)]
    assert (min(errors) < 1e-9) == recovers
