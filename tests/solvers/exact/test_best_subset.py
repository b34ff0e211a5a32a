from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose
from penalised_problems import conditioned, correlated, decoys, degenerate
from sklearn.datasets import load_diabetes

from sparsesweep.solvers import InputError, best_subset


def enumerated(A, y, s):
    """The first subset, in ascending order, whose residual norm is the least to rounding."""
    subsets = np.array(list(combinations(range(A.shape[1]), s)))
    norms = [np.linalg.norm(y - A[:, S] @ np.linalg.lstsq(A[:, S], y)[0]) for S in subsets]
    first = np.argmax(norms <= min(norms) + 1e-13 * np.linalg.norm(y))
    return subsets[first], norms[first]


def assert_optimal(A, y, levels):
    for s, fit in zip(levels, best_subset.path(A, y, levels), strict=True):
        subset, norm = enumerated(A, y, s)
        assert set(np.flatnonzero(fit.coef)) <= set(subset)
        rounding = 1e-14 * (np.linalg.norm(y) + np.linalg.norm(A, axis=0) @ np.abs(fit.coef))
        assert np.linalg.norm(y - A @ fit.coef) <= norm + rounding


def test_the_first_of_the_exact_fits_wins():
    for seed in range(100):
        A, y, _ = correlated(seed, 7, 9, 4, 30, rho=2)
        if np.linalg.cond(A[:, :7]) < 200:  # so that QR's residual is well within a tie
            assert best_subset(A, y, 7).support.tolist() == list(range(7))


def test_equals_enumeration_on_diabetes():
    A, y = load_diabetes(return_X_y=True)
    assert_optimal(A, y - y.mean(), range(1, 11))


@pytest.mark.parametrize("noise", [0, 1e-9, 0.3, 30])
@pytest.mark.parametrize(("n", "d", "top"), [(30, 11, 11), (7, 11, 9), (25, 19, 3), (9, 33, 2)])
def test_equals_enumeration_on_correlated_problems(n, d, top, noise):
    for seed in range(2):
        A, y, _ = correlated(seed, n, d, 4, noise, rho=2)
        assert_optimal(A, y, range(1, top + 1))


def test_the_lowest_indices_win_ties():
    for seed in range(100):
        A, y = degenerate(seed)
        assert_optimal(A[:, :9], y, range(1, min(A.shape[1], 6) + 1))
    assert_optimal(*decoys(0.25, d=12, s_star=5)[:2], range(1, 8))


@pytest.mark.parametrize("condition", [1e3, 1e5, 1e7])
def test_ill_conditioned_columns(condition):
    for seed in range(4):
        A, x = conditioned(seed, 40, 9, condition), np.linspace(1, 2, 9)
        assert_optimal(A, A @ x, range(1, 10))
        assert_allclose(best_subset(A, A @ x, 9).coef, x, rtol=0, atol=1e-14 * condition)


@pytest.mark.parametrize("condition", [1e2, 1e4, 1e6])
def test_on_ill_conditioned_columns_noise_is_fitted_and_rounding_is_not_support(condition):
    for seed in range(6):
        A, rng = conditioned(seed, 20, 8, condition), np.random.default_rng(seed)
        assert_optimal(A, rng.standard_normal(20), [2, 5, 7])
        assert best_subset(A, A[:, [2, 6]] @ [1, -1e-4], 5).support.tolist() == [2, 6]


def test_finds_a_pair_that_only_fits_as_a_difference():
    A, _, _ = correlated(0, 50, 20)
    A[:, 17] = A[:, 3] + 1e-7 * np.random.default_rng(1).standard_normal(50)
    assert list(best_subset(A, A[:, 17] - A[:, 3], 2).support) == [3, 17]


def test_the_bound_prunes():
    A, y, x = correlated(0, 200, 32, 16, noise=1e-3)
    fit = best_subset(A, y, 16)
    assert list(fit.support) == list(np.flatnonzero(x))
    assert fit.iterations < 1000


def test_stops_at_the_rank_without_a_search():
    rng = np.random.default_rng(0)
    A, y = rng.standard_normal((40, 8)) @ rng.standard_normal((8, 30)), rng.standard_normal(40)
    fit = best_subset(A, y, 15)
    assert (list(fit.support), fit.outcome, fit.iterations) == (list(range(8)), "exhausted", 1)


@pytest.mark.parametrize(("d", "largest"), [(40, 11), (100, 6), (1000, 3), (8193, 1)])
def test_refuses_past_the_stated_sizes(d, largest):
    assert best_subset.cost(50, d, np.array([largest]), {}) > 0
    with pytest.raises(InputError, match=f"s = {largest + 1} of d = {d}"):
        best_subset.cost(50, d, np.array([1, largest + 1]), {})
    with pytest.raises(InputError, match="too large"):
        best_subset(np.ones((2, d)), np.ones(2), largest + 1)


def test_every_level_is_allowed_up_to_32_columns():
    assert best_subset.cost(50, 32, np.arange(33), {}) > 0
