import numpy as np
import pytest
from scipy import stats
from synthetic import sweep

from sparsesweep.common.errors import InputError
from sparsesweep.pipeline import difference
from sparsesweep.solvers.results import Outcome


def pair(count, **variables):
    return sweep({"solver": ["a", "b"], "seed": range(count)}, seed_chunk=16, **variables)


def test_the_interval_is_that_of_the_paired_t_test_over_seeds_that_both_finished():
    rng = np.random.default_rng(0)
    errors = 100 * rng.random(40) + rng.random((2, 40))
    status = np.ones((2, 40), np.int8)
    status[0, 0], status[1, 1], status[:, 2] = 0, 3, (0, 3)
    result = difference(pair(40, l2_error=errors, status=status), "l2_error", "a", "b")
    expected = stats.ttest_rel(*errors[:, 3:]).confidence_interval()
    np.testing.assert_allclose([result.ci_low, result.ci_high], expected)
    assert (result["count"], result.unfinished, result.failed, result.solver) == (37, 1, 2, "a - b")


@pytest.mark.parametrize(("wins", "losses"), [(0, 0), (9, 2), (0, 30)])
def test_probabilities_get_the_interval_of_bonett_and_price(wins, losses):
    seed = np.arange(30)
    ds = pair(30, success=[seed < wins, seed >= 30 - losses])
    result = difference(ds, "success", "a", "b")
    p, q = (wins + 1) / 32, (losses + 1) / 32
    half = stats.norm.ppf(0.975) * np.sqrt((p + q - (p - q) ** 2) / 32)
    expected = [(wins - losses) / 30, max(p - q - half, -1), p - q + half]
    np.testing.assert_allclose([result["mean"], result.ci_low, result.ci_high], expected)


def test_a_failure_on_either_side_is_not_averaged_away():
    ds = pair(
        3,
        s_hat=[[1, 2, 3], [1, np.nan, 3]],
        l2_error=[[1, 1, 1], [1, np.inf, 1]],
        outcome=[[0, Outcome.EXHAUSTED, 0], [0, Outcome.DIVERGED, 0]],
    )
    result = difference(ds, "s_hat", "a", "b")
    assert np.isnan(result["mean"])
    assert (result.unrecovered, result.diverged) == (1, 1)
    assert difference(ds, "l2_error", "a", "b")["mean"] == -np.inf


@pytest.mark.parametrize("second", ["a", "a,b", "c"])
def test_two_different_solvers_are_needed(second):
    with pytest.raises(InputError, match="solver"):
        difference(pair(3, s_hat=1), "s_hat", "a", second)
