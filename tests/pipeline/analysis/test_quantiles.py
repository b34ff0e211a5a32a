import numpy as np
import pytest
import xarray as xr
from scipy import stats
from synthetic import sweep, trials

from sparsesweep.common.errors import InputError
from sparsesweep.pipeline import quantiles


@pytest.mark.parametrize("count", [3, 10, 37, 400])
def test_values_match_numpy_and_intervals_match_scipy(count):
    sample, shares = np.random.default_rng(count).lognormal(size=count), [0.05, 0.3, 0.5, 0.9]
    result = quantiles(
        sweep({"seed": range(count)}, seed_chunk=16, l2_error=sample), "l2_error", shares
    )
    np.testing.assert_array_equal(result.value, np.quantile(sample, shares, method="inverted_cdf"))
    for share in shares:
        low, high = stats.quantile_test(sample, p=share).confidence_interval()
        cell = result.sel(quantile=share)
        assert cell.ci_low == np.nan_to_num(low, nan=0)
        assert cell.ci_high == np.nan_to_num(high, nan=np.inf)


def test_unrecovered_and_failed_trials_rank_last_and_unfinished_ones_not_at_all():
    ds = trials(s_hat=[5, np.nan, 7, 0, 0, 6], status=np.int8([1, 1, 1, 0, 3, 1]))
    result = quantiles(ds, "s_hat", [0, 0.6, 0.7])
    assert result.value.values.tolist() == [5, 7, np.inf]
    assert (result["count"], result.unrecovered, result.unfinished, result.failed) == (5, 1, 1, 1)


def test_reading_a_few_levels_at_a_time_changes_nothing(monkeypatch):
    grid = {"n": [1, 2], "seed": range(20), "s": range(5)}
    ds = sweep(grid, seed_chunk=8, l2_error=np.random.default_rng(0).random((2, 20, 5)), outcome=0)
    whole = quantiles(ds, "l2_error")
    monkeypatch.setattr("sparsesweep.pipeline.analysis.quantiles.SORTED_AT_ONCE", 40)
    xr.testing.assert_identical(quantiles(ds, "l2_error"), whole)


def test_a_percentage_is_refused():
    with pytest.raises(InputError, match="from 0 to 1"):
        quantiles(trials(s_hat=[1, 2]), "s_hat", 95)


def test_the_interval_covers_any_value_that_failed_trials_might_have_had():
    values, failed = np.arange(1.0, 41), np.arange(40) % 8 == 0
    status = np.where(failed, 3, 1).astype(np.int8)
    for metric, last in {"l2_error": 99, "true_positives": 0}.items():
        result = quantiles(trials(status=status, **{metric: values}), metric)
        low, high, worst = (
            quantiles(trials(**{metric: np.where(failed, value, values)}), metric)
            for value in (0, 99, last)
        )
        assert result.value == worst.value
        assert (result.ci_low, result.ci_high) == (low.ci_low, high.ci_high)


def test_a_value_that_a_solver_does_not_give_has_no_quantile():
    assert np.isnan(quantiles(trials(iterations=[np.nan, 3, 3], outcome=0), "iterations").value)
