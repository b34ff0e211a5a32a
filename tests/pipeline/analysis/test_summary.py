import dask.array as da
import numpy as np
import pytest
import xarray as xr
from scipy import stats
from synthetic import sweep, trials

from sparsesweep.common.errors import InputError
from sparsesweep.pipeline import decibels, select, summarize
from sparsesweep.pipeline.model.status import Status
from sparsesweep.solvers.results import Outcome

GRID = {"solver": ["a", "b"], "sigma2": [0.0, 1.0], "seed": np.arange(41), "s": [1, 2, 3]}


@pytest.mark.parametrize("seed_chunk", [None, 2, 7, 41])
def test_moments_match_scipy_on_the_finished_trials_however_they_are_cut(seed_chunk, monkeypatch):
    rng = np.random.default_rng(0)
    errors = rng.lognormal(size=(2, 2, 41, 3))
    status = rng.choice(5, (2, 2, 41), p=[0.1, 0.7, 0.1, 0, 0.1]).astype(np.int8)
    ds = sweep(GRID, seed_chunk=seed_chunk, l2_error=errors, status=status, outcome=0)
    whole = summarize(ds.compute(), "l2_error")
    monkeypatch.setattr("sparsesweep.pipeline.analysis.moments._PIECE", 30)
    monkeypatch.setattr("sparsesweep.pipeline.analysis.moments._ROW", 14)
    result = summarize(ds, "l2_error")
    xr.testing.assert_allclose(result, whole, rtol=1e-12)
    for i, j, level in np.ndindex(2, 2, 3):
        sample = errors[i, j, status[i, j] == Status.DONE, level]
        cell = result.isel(solver=i, sigma2=j, s=level)
        np.testing.assert_allclose([cell["mean"], cell.sem], [sample.mean(), stats.sem(sample)])
        tallies = [cell.unfinished, cell["count"], cell.skipped]
        assert tallies == np.bincount(status[i, j])[:3].tolist()


def test_an_errors_interval_is_gaffkes_with_the_estimate_0_as_its_worst_case():
    rng = np.random.default_rng(0)
    errors = np.append(rng.uniform(0.05, 0.15, 28), [0.9, 1.4])
    result = summarize(trials(l2_error=errors, signal_norm=2), "l2_error")
    weights = rng.dirichlet(np.ones(31), 100_000)
    high = np.quantile(weights @ np.append(errors, 2), 0.975)
    low = np.quantile(weights @ np.append(errors, 0), 0.025)
    assert result.ci_high.item() == pytest.approx(high, rel=0.01)
    assert 0 <= result.ci_low <= low
    assert not result.approximate


def test_errors_that_are_all_0_leave_room_for_a_rare_failure():
    result = summarize(trials(relative_error=np.zeros(100)), "relative_error")
    assert result.ci_low == 0
    assert result.ci_high.item() == pytest.approx(1 - 0.025 ** (1 / 100), rel=0.01)


def test_a_count_of_true_columns_stays_within_s_star():
    ds = trials(true_positives=[4] * 19 + [3]).assign_coords(s_star=4)
    result = summarize(ds, "true_positives")
    assert 3 < result.ci_low < result["mean"] < result.ci_high <= 4


def test_the_users_variable_gets_an_approximate_interval_that_allows_for_skew():
    values = np.random.default_rng(0).lognormal(size=(2000, 20))
    ds = sweep({"n": range(2000), "seed": range(20)}).assign(mine=(("n", "seed"), values))
    result, truth = summarize(ds, "mine"), np.exp(0.5)
    student = stats.ttest_1samp(values, truth, axis=1).pvalue > 0.05
    assert student.mean() < 0.9 < ((result.ci_low < truth) & (truth < result.ci_high)).mean()
    assert result.approximate.all()
    assert "approximate" in result._repr_html_()


def test_the_users_true_and_false_is_a_probability():
    ds = trials(l2_error=[0.1, 0.2, 3, 0.1], success=[1, 1, 0, 1])
    xr.testing.assert_equal(
        summarize(ds.assign(small=ds.l2_error < 1), "small"), summarize(ds, "success")
    )


def test_other_values_under_a_built_in_name_are_not_held_to_its_range():
    ds = trials(relative_error=[0.01, 0.1, 0.02, 0.05])
    logs = ds.relative_error.copy(data=np.log(ds.relative_error.data))
    xr.testing.assert_equal(
        summarize(ds.assign(relative_error=logs), "relative_error"),
        summarize(ds.assign(mine=logs), "mine"),
    )


def test_a_trial_that_raised_is_a_miss_that_might_have_been_a_hit():
    status = np.int8([Status.DONE] * 14 + [Status.FAILED] * 6)
    ds = trials(success=np.arange(20) < 12, l2_error=1, status=status)
    result = summarize(ds, "success")
    ends = [stats.binomtest(k, 20).proportion_ci(method="wilson") for k in (12, 18)]
    np.testing.assert_allclose([result.ci_low, result.ci_high], [ends[0].low, ends[1].high])
    assert (result["mean"], result["count"], result.failed) == (0.6, 20, 6)
    errors = summarize(ds, "l2_error")
    assert np.isnan([errors[name] for name in ("mean", "ci_low", "ci_high", "sem")]).all()


def test_a_tally_stands_only_beside_a_metric_that_it_counts():
    ds = trials(success=1, s_hat=[1, np.nan], signal_norm=1, outcome=Outcome.DIVERGED)
    assert "unrecovered" not in summarize(ds, "success")
    assert not {"unrecovered", "diverged"} & {*summarize(ds, "signal_norm")}


def test_a_fixed_matrix_and_the_stores_notes_are_passed_on_as_text():
    ds = trials(success=[1, 0]).assign_attrs(fixed_matrix=1, notes='["<b>Old.</b>"]')
    shown = summarize(ds, "success")._repr_html_()
    assert "&lt;b&gt;Old." in shown
    assert "that matrix only" in shown


@pytest.mark.parametrize(("metric", "factor"), [("l2_error", 20), ("prediction_error", 10)])
def test_decibels_are_of_the_mean(metric, factor):
    result = decibels(summarize(trials(**{metric: [0.001, 0.019]}), metric))
    assert result["mean"].item() == pytest.approx(-2 * factor)
    assert result.sem.item() == pytest.approx(factor / np.log(10) * 0.9)
    with pytest.raises(InputError, match="not known to be one"):
        decibels(summarize(trials(iterations=[1, 2]), "iterations"))


@pytest.mark.parametrize("successes", [0, 1, 7, 20])
def test_probabilities_get_wilsons_interval(successes):
    result = summarize(trials(recovered=np.arange(20) < successes), "recovered")
    expected = stats.binomtest(successes, 20).proportion_ci(method="wilson")
    np.testing.assert_allclose([result.ci_low, result.ci_high], expected, atol=1e-15)
    assert result.ci_low <= result["mean"] <= result.ci_high
    assert result["mean"].item() == pytest.approx(successes / 20)


def test_a_small_spread_survives_a_large_mean():
    noise = np.random.default_rng(0).standard_normal(50)
    result = summarize(trials(l2_error=1e9 + noise), "l2_error")
    assert result["std"].item() == pytest.approx(noise.std(ddof=1), rel=1e-6)


def test_unrecovered_trials_void_the_mean_of_s_hat_and_count_as_largest_in_the_median():
    result = summarize(trials(s_hat=[10, np.nan, 12, 30, np.nan]), "s_hat")
    assert np.isnan([result["mean"], result.ci_low, result.ci_high]).all()
    assert (result["count"], result.unrecovered, result["median"]) == (5, 2, 30)
    assert result.share_recovered == 0.6
    assert summarize(trials(s_hat=[10, np.nan, np.nan]), "s_hat")["median"] == np.inf


def test_unfinished_and_failed_trials_are_not_taken_for_unrecovered():
    status = np.int8([Status.DONE, Status.PENDING, Status.FAILED, Status.DONE])
    result = summarize(trials(s_hat=[10, 0, 0, 20], status=status), "s_hat")
    assert np.isnan(result["mean"])
    assert (result["median"], result.share_recovered) == (20, 2 / 3)
    assert (result.unrecovered, result.unfinished, result.failed) == (0, 1, 1)


def test_divergence_is_counted_and_reaches_the_mean():
    ds = sweep(
        {"seed": range(4), "s": [1, 2, 3]},
        seed_chunk=2,
        l2_error=[[1, 1, np.nan]] * 3 + [[1, np.inf, np.nan]],
        outcome=[[Outcome.MAX_ITER, 0, Outcome.IMPOSSIBLE]] * 3
        + [[0, Outcome.DIVERGED, Outcome.IMPOSSIBLE]],
        s_hat=[1, 1, 1, np.nan],
    )
    result = summarize(ds, "l2_error")
    np.testing.assert_array_equal(result["mean"], [1, np.inf, np.nan])
    assert result["count"].values.tolist() == [4, 4, 0]
    assert result.diverged.values.tolist() == [0, 1, 0]
    assert result.unconverged.values.tolist() == [3, 0, 0]
    assert result.skipped.values.tolist() == [0, 0, 4]
    assert summarize(ds, "s_hat").diverged == 1


def test_an_undefined_value_in_a_finished_trial_is_not_dropped():
    assert np.isnan(summarize(trials(relative_error=[1, np.nan, 1, 1]), "relative_error")["mean"])


@pytest.mark.parametrize("metric", ["s_hat", "success"])
def test_a_point_with_no_trials_has_no_numbers(metric):
    result = summarize(trials(status=np.int8([0, 0]), **{metric: 1}), metric)
    assert np.isnan([result["mean"], result.ci_low, result.ci_high]).all()
    assert (result["count"], result.unfinished) == (0, 2)


def test_one_seed_has_a_mean_but_no_interval():
    result = summarize(select(trials(l2_error=[1, 2]), seed=1), "l2_error")
    assert (result["mean"], result["count"]) == (2, 1)
    assert np.isnan(result.ci_low)


def test_only_the_selected_chunks_are_read_and_each_once():
    ds, reads = sweep(GRID, seed_chunk=21, s_hat=3), []

    def spy(block, block_id):
        reads.append(block_id)
        return block

    ds["s_hat"] = ds.s_hat.copy(data=da.map_blocks(spy, ds.s_hat.data, meta=np.empty((0, 0, 0))))
    assert summarize(select(ds, solver="b", sigma2=0), "s_hat")["median"] == 3
    assert sorted(reads) == [(1, 0, 0), (1, 0, 1)]


def test_the_order_of_dimensions_does_not_matter():
    ds = sweep(GRID, l2_error=np.random.default_rng(0).random((2, 2, 41, 3)), outcome=0)
    turned = summarize(ds.transpose("s", "seed", ...), "l2_error")
    xr.testing.assert_allclose(turned.transpose(..., "s"), summarize(ds, "l2_error"))


def test_a_solver_option_may_share_a_name_with_a_column():
    ds = sweep(GRID, s_hat=2).assign_coords(count=("solver", [5, 6]))
    result = summarize(ds, "s_hat")
    assert result.option_count.values.tolist() == [5, 6]
    assert (result["count"] == 41).all()


@pytest.mark.parametrize(
    ("metric", "confidence", "message"),
    [
        ("shat", 0.95, "did you mean 's_hat'"),
        ("l2_error", 0.95, "does not hold l2_error; it has s_hat"),
        ("status", 0.95, "is a code"),
        ("s_hat", 95, "between 0 and 1"),
    ],
)
def test_bad_questions_are_refused(metric, confidence, message):
    with pytest.raises(InputError, match=message):
        summarize(trials(s_hat=[1, 2]), metric, confidence=confidence)
