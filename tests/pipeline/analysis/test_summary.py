import dask.array as da
import numpy as np
import pytest
import xarray as xr
from scipy import stats
from synthetic import sweep, trials

from sparsesweep.common.errors import InputError
from sparsesweep.pipeline import select, summarize
from sparsesweep.pipeline.model.status import Status
from sparsesweep.solvers.results import Outcome

GRID = {"solver": ["a", "b"], "sigma2": [0.0, 1.0], "seed": np.arange(41), "s": [1, 2, 3]}


@pytest.mark.parametrize("seed_chunk", [None, 2, 7, 41])
@pytest.mark.parametrize("joined", [0, 50_000])
def test_means_and_t_intervals_match_scipy_on_the_finished_trials(seed_chunk, joined, monkeypatch):
    monkeypatch.setattr("sparsesweep.pipeline.analysis.fold._WORTH_A_TASK", joined)
    monkeypatch.setattr("sparsesweep.pipeline.analysis.moments._PIECE", 12)
    rng = np.random.default_rng(0)
    errors = rng.lognormal(size=(2, 2, 41, 3))
    status = rng.choice(4, (2, 2, 41), p=[0.1, 0.7, 0.1, 0.1]).astype(np.int8)
    ds = sweep(GRID, seed_chunk=seed_chunk, l2_error=errors, status=status, outcome=0)
    result = summarize(ds, "l2_error", confidence=0.9)
    for i, j, level in np.ndindex(2, 2, 3):
        sample, cell = (
            errors[i, j, status[i, j] == Status.DONE, level],
            result.isel(solver=i, sigma2=j, s=level),
        )
        interval = stats.ttest_1samp(sample, 0).confidence_interval(0.9)
        np.testing.assert_allclose(
            [cell["mean"], cell.ci_low, cell.ci_high], [sample.mean(), *interval]
        )
        tallies = [cell.unfinished, cell["count"], cell.skipped, cell.failed]
        assert tallies == np.bincount(status[i, j], minlength=4).tolist()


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
    assert (result["mean"], result["median"], result.share_recovered) == (15, 10, 1)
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
