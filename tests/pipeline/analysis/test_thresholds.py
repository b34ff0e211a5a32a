import json

import numpy as np
import pytest
import xarray as xr
from scipy import stats
from synthetic import sweep

from sparsesweep.common.errors import InputError
from sparsesweep.pipeline import threshold


def curve(grid, shares, seeds=100, **variables):
    success = np.arange(seeds) < seeds * np.array(shares)[:, None]
    return sweep({"n": grid, "seed": range(seeds)}, success=success, **variables)


@pytest.mark.parametrize(
    ("grid", "shares", "expected", "crossing", "crossings"),
    [
        ([10, 20, 30], [0, 0.25, 0.75], 25, "rising", 1),
        ([10, 20, 30], [1, 0.75, 0], 70 / 3, "falling", 1),
        ([1, 100, 10_000], [0, 0.25, 0.75], 1000, "rising", 1),
        ([10, 20, 30], [0, 1, 0], 15, "rising", 2),
        ([10, 20, 30], [0, 0.25, 0.25], np.nan, "outside grid: probability stays lower", 0),
        ([10, 20, 30], [1, 1, 0.75], np.nan, "outside grid: probability stays higher", 0),
    ],
)
def test_crossings(grid, shares, expected, crossing, crossings):
    result = threshold(curve(grid, shares), "success", "n")
    assert result.threshold.item() == pytest.approx(expected, nan_ok=True)
    assert (result.crossing, result.crossings, result["count"]) == (crossing, crossings, 100)


@pytest.mark.parametrize("seeds", [100, 600])
def test_intervals_cover_the_truth_when_points_share_their_draws(seeds):
    grid, repeats = np.arange(60, 141, 4), 300
    needed = np.random.default_rng(0).normal(100, 10, (repeats, 1, seeds))
    ds = sweep(
        {"d": range(repeats), "n": grid, "seed": range(seeds)}, success=grid[:, None] >= needed
    )
    result, truth = threshold(ds, "success", "n", 0.8), stats.norm.ppf(0.8, 100, 10)
    covered = ((result.ci_low <= truth) & (truth <= result.ci_high)).sum().item()
    assert stats.binomtest(covered, repeats, 0.95, alternative="less").pvalue > 0.001
    standard_error = np.sqrt(0.8 * 0.2 / seeds) / stats.norm.pdf(truth, 100, 10)
    assert (result.ci_high - result.ci_low).mean() < 1.2 * 2 * 1.96 * standard_error


def test_a_few_seeds_that_agree_cannot_vouch_for_95_percent():
    result = threshold(curve([10, 20, 30], [0, 1, 1], seeds=10), "success", "n", 0.95)
    assert (result.threshold, result.ci_high) == (19.5, np.inf)


def test_chunks_do_not_change_the_answer():
    needed = np.random.default_rng(0).normal(5, 2, (700, 1))
    grid = {"seed": range(700), "s": np.arange(10)}
    results = [
        threshold(sweep(grid, seed_chunk=chunk, recovered=grid["s"] > needed), "recovered", "s")
        for chunk in (None, 130)
    ]
    xr.testing.assert_identical(*results)


def test_points_without_trials_are_bridged_and_counted():
    ds = curve([10, 20, 30], [0, 0, 1], status=np.int8([[1], [0], [1]]))
    result = threshold(ds, "success", "n")
    assert (result.threshold, result["count"], result.unfinished) == (20, 100, 100)
    assert threshold(curve([1, 2], [0, 1], status=np.int8(0)), "success", "n").crossing == "no data"


def test_a_derived_coordinate_and_the_share_that_recover_will_do():
    s_hat = [[np.nan, np.nan], [4, 5]]
    ds = sweep({"delta": [0.1, 0.2], "seed": [0, 1]}, s_hat=s_hat)
    assert threshold(ds.assign_coords(n=("delta", [10, 20])), "s_hat", "n").threshold == 15


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("l2_error", "n"), "needs a probability"),
        (("success", "seed"), "does not vary along seed"),
        (("success", "m"), "unknown axis"),
        (("success", "n", 95), "between 0 and 1"),
    ],
)
def test_bad_questions_are_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        threshold(curve([1, 2], [0, 1], l2_error=1), *arguments)


@pytest.mark.parametrize("shared", [0, 0.9])
def test_uneven_sampling_keeps_the_interval_valid_and_tight(shared):
    rng, grid, repeats = np.random.default_rng(0), np.arange(80, 121), 300
    seeds = np.select([abs(grid - 100) <= 2, grid % 4 == 0], [400, 6], 0)
    needed = np.sqrt(shared) * rng.normal(size=(repeats, 1, 400))
    needed = 100.4 + 10 * (needed + np.sqrt(1 - shared) * rng.normal(size=(repeats, 41, 400)))
    ds = sweep(
        {"d": range(repeats), "n": grid, "seed": range(400)},
        status=np.where(np.arange(400) < seeds[:, None], 1, 4).astype(np.int8),
    )
    result = threshold(ds.assign(mine=(ds.status.dims, grid[:, None] >= needed)), "mine", "n")
    covered = ((result.ci_low <= 100.4) & (result.ci_high >= 100.4)).sum().item()
    assert stats.binomtest(covered, repeats, 0.95, alternative="less").pvalue > 0.001
    # The standard error at one well-sampled point is 0.63; the pilots must not spoil that.
    assert np.quantile(abs(result.threshold - 100.4), 0.9) < 1.5
    assert np.median(result.ci_high - result.ci_low) < 3.5
    assert (result.unfinished == 0).all()


def test_trials_that_raised_lower_the_curve_and_widen_the_interval():
    status = np.where(np.arange(100) < 30, 3, 1).astype(np.int8)
    success = np.arange(100)[::-1] < np.array([[0], [35], [70]])
    ds = sweep({"n": [10, 20, 30], "seed": range(100)}, success=success, status=status)
    result = threshold(ds, "success", "n")
    assert result.threshold.item() == pytest.approx(20 + 10 * 15 / 35)
    assert result.ci_low < 10 + 10 * 20 / 35


def test_a_swept_option_will_do_for_each_entry_that_has_it():
    labels = ["a(k=1)", "a(k=3)", "b(k=1)", "b(k=5)", "c"]
    ds = sweep({"solver": labels, "seed": range(9)}, success=[[0], [1], [0], [1], [1]])
    ds = ds.assign_coords(k=("solver", [1, 3, 1, 5, np.nan]))
    ds.attrs["solver_entries"] = json.dumps({label: label[0] for label in labels})
    found = threshold(ds, "success", "k").threshold.to_series()
    assert found.to_dict() == pytest.approx({"a": 2, "b": 3, "c": np.nan}, nan_ok=True)
