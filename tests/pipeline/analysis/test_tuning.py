import json
from itertools import product

import dask
import numpy as np
import pytest
from synthetic import sweep

from sparsesweep.common.errors import InputError
from sparsesweep.pipeline import run, select, summarize, tune
from sparsesweep.pipeline.model.status import Status
from sparsesweep.solvers.results import Outcome

LABELS = ["a(blend=0)", "a(blend=0.5)", "a(blend=1)", "b"]
LEVELS = np.array([1, 2, 4])
SHAPE = (4, 2, 9, 3)


def candidates(seed_chunk=4, **variables):
    grid = {"solver": LABELS, "n": [10, 20], "seed": range(9), "s": LEVELS}
    ds = sweep(grid, seed_chunk=seed_chunk, **variables)
    return ds.assign_coords(blend=("solver", [0, 0.5, 1, np.nan])).assign_attrs(
        solver_entries=json.dumps({label: label[0] for label in LABELS}),
        solver_order=json.dumps(LABELS[::-1]),
    )


@pytest.mark.parametrize("seed_chunk", [None, 4])
def test_each_trial_keeps_its_first_best_candidate(seed_chunk):
    rng = np.random.default_rng(0)
    loss, error = rng.integers(4, size=SHAPE), rng.random(SHAPE)
    ds = candidates(seed_chunk, train_loss=loss, l2_error=error, signal_norm=2, outcome=0)
    with dask.config.set(scheduler=pytest.fail):
        tuned = tune(ds, "train_loss")
    tuned = tuned.compute()
    assert tuned.l2_error.dims == ("solver", "n", "seed")
    assert (tuned.solver.values.tolist(), tuned.solver_order) == (["a", "b"], '["b", "a"]')
    for i, seed in np.ndindex(2, 9):
        a, b = tuned.isel(n=i, seed=seed, solver=0), tuned.isel(n=i, seed=seed, solver=1)
        k, level = divmod(loss[:3, i, seed].argmin(), 3)
        assert (a.l2_error, a.tuned_s) == (error[k, i, seed, level], LEVELS[level])
        assert a.tuned_blend == k / 2
        assert b.l2_error == error[3, i, seed, loss[3, i, seed].argmin()]
    assert not summarize(tuned, "l2_error").approximate.any()


def test_a_measure_of_success_is_maximised_and_the_users_variable_minimised():
    hits = np.random.default_rng(0).integers(9, size=SHAPE)
    ds = candidates(true_positives=hits)
    for by in ("true_positives", "misses"):
        tuned = tune(ds.assign(misses=9 - ds.true_positives), by)
        np.testing.assert_array_equal(tuned.true_positives[0], hits[:3].max(axis=(0, 3)))


def test_an_impossible_level_is_never_kept_even_beside_divergence():
    outcome = [Outcome.IMPOSSIBLE, Outcome.DIVERGED, Outcome.IMPOSSIBLE]
    tuned = tune(candidates(l2_error=[np.nan, np.inf, np.nan], outcome=outcome), "l2_error")
    result = summarize(tuned, "l2_error")
    assert ((result["mean"] == np.inf) & (result.diverged == 9)).all()


def test_a_trial_waits_for_all_its_candidates_and_fails_with_any():
    status = np.full(SHAPE[:3], Status.DONE, np.int8)
    status[1, :, :5] = list(Status)
    tuned = tune(candidates(l2_error=1, status=status), "l2_error").isel(solver=0, n=0)
    assert tuned.status.values[:5].tolist() == [0, 1, 1, 3, 4]
    np.testing.assert_array_equal(tuned.l2_error[:5], [np.nan, 1, 1, np.nan, np.nan])


def test_levels_alone_or_options_alone_will_do():
    error = np.random.default_rng(0).random(SHAPE)
    ds = candidates(l2_error=error)
    by_level = tune(select(ds, solver="b"), "l2_error").l2_error
    np.testing.assert_array_equal(by_level[0], error[3].min(axis=-1))
    by_option = tune(select(ds, s=2), "l2_error").l2_error
    np.testing.assert_array_equal(by_option[0], error[:3, ..., 1].min(axis=0))
    assert by_option.s == 2


def test_what_cannot_be_tuned_is_refused():
    ds = candidates(l2_error=1, s_hat=1)
    with pytest.raises(InputError, match="one value for all levels"):
        tune(ds, "s_hat")
    with pytest.raises(InputError, match="nothing to tune"):
        tune(select(ds, solver="b", s=2), "l2_error")


def test_entries_of_many_candidates_may_lie_among_one_another():
    rng = np.random.default_rng(0)
    owners = rng.permutation(["a"] * 300 + ["b"] * 17 + ["c"])
    labels = [f"{owner}({k})" for k, owner in enumerate(owners)]
    loss, error = rng.integers(200, size=(318, 5, 2)), rng.random((318, 5, 2))
    grid = {"solver": labels, "seed": range(5), "s": [1, 2]}
    ds = sweep(grid, train_loss=loss, l2_error=error).chunk(solver=50, seed=3, s=1)
    ds.attrs["solver_entries"] = json.dumps({label: label[0] for label in labels})
    tuned = tune(ds, "train_loss").l2_error.compute()
    for owner, seed in product("abc", range(5)):
        best = error[owners == owner, seed].flat[loss[owners == owner, seed].argmin()]
        assert tuned.sel(solver=owner, seed=seed) == best


@pytest.mark.parametrize("metrics", [["default"], ["recovered", "validation_error"]])
def test_an_estimate_that_ignores_the_level_is_judged_whole(metrics, tmp_path):
    spec = {"design": "gaussian", "n": 30, "d": 40, "s_star": 4, "sigma2": 0.01, "seeds": 3}
    spec |= {"validation": 30, "s": [1, 2, 4, 8], "metrics": metrics}
    spec |= {"solvers": ["oracle", {"name": "omp", "s": 12}]}
    tuned = tune(run(spec, tmp_path, workers=1, progress=False), "validation_error")
    assert (tuned.recovered == 1).all()
    assert (tuned.tuned_s.sel(solver=["oracle", "omp"]).T == [4, 8]).all()


def test_entries_of_one_name_are_tuned_apart(tmp_path):
    spec = {"design": "gaussian", "n": 20, "d": 30, "s_star": 3, "sigma2": 0.5, "seeds": 4}
    swept = {"name": "lasso", "s": "max", "penalty": [0.5, 2]}
    spec |= {"s": [2, 4], "solvers": ["lasso", swept]}
    ds = run(spec, tmp_path, workers=1, progress=False)
    tuned = tune(ds, "l2_error").l2_error
    of_swept = ds.l2_error.drop_sel(solver="lasso").min(["solver", "s"])
    np.testing.assert_array_equal(tuned.sel(solver="lasso(s=max) over penalty"), of_swept)
    of_plain = ds.l2_error.sel(solver="lasso").min("s")
    np.testing.assert_array_equal(tuned.sel(solver="lasso"), of_plain)


def test_an_entry_selects_its_solvers_and_a_formula_leaves_the_others_choices():
    ds = candidates(l2_error=np.arange(np.prod(SHAPE), dtype=float).reshape(SHAPE))
    assert select(ds, solver="a").solver.values.tolist() == LABELS[:3]
    assert select(ds, solver="b,a").solver.values.tolist() == LABELS
    tuned = tune(ds.assign_coords(blend=("solver", ["0.25", "0.5", "1", "=1/n"])), "l2_error")
    assert (tuned.tuned_blend.sel(solver="a") == 0.25).all()
    assert tuned.tuned_blend.sel(solver="b").isnull().all()
    levels = summarize(tuned, "tuned_s")
    assert (levels["mean"] == 1).all()
    assert (levels.ci_low > 0.99).all()
