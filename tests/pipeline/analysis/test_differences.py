import numpy as np
import pytest
from scipy import stats
from synthetic import sweep

from sparsesweep.common.errors import InputError
from sparsesweep.pipeline import difference
from sparsesweep.solvers.results import Outcome


def pair(count, **variables):
    return sweep({"solver": ["a", "b"], "seed": range(count)}, seed_chunk=16, **variables)


def test_seeds_that_both_finished_are_paired():
    rng = np.random.default_rng(0)
    errors = 100 * rng.random(40) + rng.random((2, 40))
    status = np.ones((2, 40), np.int8)
    status[0, 0], status[1, 1], status[:, 2] = 0, 4, (0, 3)
    result = difference(pair(40, l2_error=errors, status=status), "l2_error", "a", "b")
    gaps = errors[0, 3:] - errors[1, 3:]
    np.testing.assert_allclose([result["mean"], result.sem], [gaps.mean(), stats.sem(gaps)])
    student = stats.ttest_1samp(gaps, 0).confidence_interval()
    assert 1 <= (result.ci_high - result.ci_low) / (student.high - student.low) < 1.3
    assert (result["count"], result.unfinished, result.failed, result.solver) == (37, 2, 0, "a - b")
    for name, wins in {"first_wins": gaps < 0, "second_wins": gaps > 0}.items():
        ends = stats.binomtest(wins.sum(), 37).proportion_ci(method="wilson")
        found = [result[name + end] for end in ("", "_low", "_high")]
        np.testing.assert_allclose(found, [wins.mean(), *ends])


def test_rounding_wins_nothing_and_more_true_columns_win():
    errors = [[1e-16, 0.3], [3e-16, 0.1 + 0.2]]
    ds = pair(2, l2_error=errors, signal_norm=1, true_positives=[[2], [1]])
    assert difference(ds, "l2_error", "a", "b").first_wins == 0
    assert difference(ds, "true_positives", "a", "b").first_wins == 1
    assert difference(ds.assign(psnr=ds.true_positives), "psnr", "a", "b").second_lower == 1


def test_a_trial_that_raised_loses_and_the_interval_covers_its_having_won():
    raised = np.arange(30) < 10
    status = np.int8([np.where(raised, 3, 1), np.ones(30)])
    ds = pair(30, success=[[1], [1]], l2_error=[[1], [2]], status=status)
    result = difference(ds, "success", "a", "b")
    missed, hit = (
        difference(pair(30, success=[first, np.ones(30)]), "success", "a", "b")
        for first in (~raised, np.ones(30))
    )
    assert (result["mean"], result.ci_low) == (missed["mean"], missed.ci_low)
    assert (result.ci_high, result.failed) == (hit.ci_high, 10)
    errors = difference(ds, "l2_error", "a", "b")
    assert np.isnan(errors["mean"])
    assert (errors.first_wins, errors.first_wins_high, errors.second_wins) == (2 / 3, 1, 1 / 3)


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
