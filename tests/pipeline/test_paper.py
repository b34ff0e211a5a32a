"""Whole sweeps against closed forms and reference values, most of them for OMP on M(ε)."""

from pathlib import Path

import numpy as np
import pytest
from sklearn.linear_model import orthogonal_mp
from sweeps import PAPER, assert_stored, sweep

from sparsesweep.pipeline import replay, summarize, threshold, tune
from sparsesweep.pipeline.analysis.theory import state_evolution
from sparsesweep.pipeline.io.documents import read_yaml
from sparsesweep.workflows import studies

SPEC = PAPER | {"s": {"start": 1, "stop": 100}, "solvers": ["omp"]}
# Over 150,000 trials a cell, with standard errors of at most 0.06.
NOISE = [0.01, 0.1, 0.5, 1, 10, 1e8]
MEAN_S_HAT = {
    0.25: [59.40, 40.68, 60.80, 70.42, 83.85, 85.87],
    0.6: [82.54, 48.09, 40.13, 47.10, 77.26, 85.30],
    0.85: [69.63, 40.12, 29.91, 28.03, 61.00, 85.63],
    0.95: [10.00, 10.00, 10.00, 10.00, 38.99, 90.51],
    1: [10.00, 10.00, 10.00, 10.00, 24.36, 91.81],
}


@pytest.mark.parametrize("metrics", [None, ["s_hat"]])
def test_noiseless_threshold(tmp_path, metrics):
    epsilon = {"start": 0, "stop": 1, "step": 0.01}
    ds = sweep(tmp_path / "s", SPEC, epsilon=epsilon, seeds=1, metrics=metrics).squeeze()
    expected = np.where(ds.epsilon < 0.9, 100.0, 10.0)
    expected[0] = np.nan  # at ε = 0 the first decoy is y itself
    np.testing.assert_array_equal(ds.s_hat, expected)


def test_prediction_error_while_only_decoys_are_picked(tmp_path):
    ds = sweep(tmp_path / "s", SPEC, epsilon=[0.1, 0.6, 0.89], seeds=1).sel(s=slice(90))
    closed_form = ds.epsilon / (ds.epsilon + ds.s * (1 - ds.epsilon))
    np.testing.assert_allclose(ds.prediction_error.squeeze(), closed_form, rtol=1e-10)
    assert (ds.true_positives == 0).all()


def test_mean_s_hat_within_sampling_error(tmp_path):
    grid = {"epsilon": list(MEAN_S_HAT), "sigma2": NOISE, "seeds": 4000, "metrics": ["s_hat"]}
    s_hat = sweep(tmp_path / "s", SPEC, **grid).s_hat.squeeze()
    error = np.hypot(s_hat.std("seed") / np.sqrt(4000), 0.06)
    assert (abs(s_hat.mean("seed") - np.array(list(MEAN_S_HAT.values()))) < 4 * error).all()


@pytest.mark.parametrize("sigma2", [1e-14, 1e-4, 0.5, 1e8])
def test_scikit_learn_on_the_replayed_problem_gives_the_stored_metrics(tmp_path, sigma2):
    ds = sweep(tmp_path / "s", SPEC, epsilon=0.6, sigma2=sigma2, seeds=140, s=list(range(1, 91)))
    for seed in (0, 77, 139):
        found = replay(tmp_path / "s", seed=seed, solver="omp")
        A, y, x = found["A"], found["y"], found["x"]
        # scikit-learn's stopping rule is absolute, so y is scaled up for it.
        path = orthogonal_mp(A / 1000**0.5, 1e6 * y, n_nonzero_coefs=90, return_path=True)
        estimates = path.T / 1000**0.5 / 1e6
        np.testing.assert_allclose(found["estimates"], estimates, rtol=1e-7, atol=1e-12)
        assert_stored(ds.sel(solver="omp", seed=seed), A, y, x, estimates)


def test_without_noise_scikit_learn_agrees_up_to_tied_decoys(tmp_path):
    ds = sweep(tmp_path / "s", SPEC, epsilon=0.6, seeds=1).squeeze()
    found = replay(tmp_path / "s", seed=0)
    A, x = found["A"], found["x"]
    path = orthogonal_mp(A / 1000**0.5, found["y"], n_nonzero_coefs=100, return_path=True)
    assert ds.s_hat == 1 + np.argmax((path[:10] != 0).all(axis=0))
    errors = np.mean((A @ (path / 1000**0.5 - x[:, None])) ** 2, axis=0)
    np.testing.assert_allclose(ds.prediction_error, errors, rtol=1e-8, atol=1e-20)


def test_replayed_matrix_has_the_closed_form_gram_matrix(tmp_path):
    sweep(tmp_path / "s", SPEC, epsilon=0.3, seeds=1, s=1)
    A = replay(tmp_path / "s", seed=0)["A"]
    gram = np.full((100, 100), 0.7)
    gram[:10], gram[:, :10], gram[:10, :10] = np.sqrt(0.07), np.sqrt(0.07), 0
    np.fill_diagonal(gram, 1)
    np.testing.assert_allclose(A.T @ A / 1000, gram, atol=1e-13)


def test_rows_cost_nothing(tmp_path):
    ds = sweep(tmp_path / "s", SPEC, n=10**10, epsilon=0.95, sigma2=1, seeds=200, s=10)
    # With the true support, ‖A(x̂ − x̄)‖²/σ² is χ² with s* degrees of freedom.
    assert abs(ds.prediction_error.mean() * 10**10 - 10) < 4 * np.sqrt(20 / 200)
    np.testing.assert_allclose(ds.train_loss, 1, rtol=1e-4)


def shipped(name):
    return read_yaml(Path(studies.__file__).with_name(f"{name}.yaml"))


def test_the_table_of_hastie_tibshirani_and_tibshiranis_low_setting(tmp_path):
    # From a separate simulation, with a standard error of 0.003. Its lasso had 50 values of λ.
    table = {
        "best_subset": ([1.056, 1.088, 1.064], 0),
        "ols": ([1.056, 1.087, 1.064], 0),
        "lasso": ([1.039, 1.086, 1.087], 0.015),
        "relaxed_lasso": ([1.041, 1.070, 1.062], 0.015),
    }
    ds = sweep(tmp_path / "s", shipped("selection"), population_snr=[0.05, 1.22, 6], seeds=200)
    result = summarize(tune(ds, "validation_error"), "relative_test_error")
    for solver, (expected, allowed) in table.items():
        found = result.sel(solver=solver)
        sampling = 3 * np.hypot(found["sem"], 0.003)
        assert (abs(found["mean"] - expected) < np.maximum(allowed, sampling)).all()


def test_the_oracles_prediction_error_is_sigma2_s_star_over_n(tmp_path):
    grid = {"n": [20, 80], "d": 50, "s_star": [2, 8], "sigma2": [0.1, 4], "solvers": ["oracle"]}
    ds = sweep(tmp_path / "s", s="s_star", seeds=100, metrics=["prediction_error"], **grid)
    # The ratio is χ²/s*, whose variance is 2/s*.
    ratio = ds.prediction_error / (ds.sigma2 * ds.s_star / ds.n)
    assert (abs(ratio.mean("seed") - 1) < 4 * np.sqrt(2 / ds.s_star / 100)).all()


def test_amps_error_follows_its_state_evolution(tmp_path):
    steps, sizes = [1, 2, 4, 8, 16], {"n": 500, "d": 1000, "s_star": 100}
    amp = {"name": "amp", "multiplier": 1.3, "max_iter": steps}
    # One trial's error varies by about 40%, so it takes many seeds; on one matrix they are cheap.
    trials = {"seeds": 400, "fixed_matrix": True, "metrics": ["l2_error"]}
    ds = sweep(tmp_path / "s", sigma2=1, s="s_star", solvers=[amp], **sizes, **trials)
    expected = state_evolution(np.arange(1000) < 100, 0.5, 1 / 500, 1.3, 16)[steps]
    found = (ds.l2_error**2 / 1000).mean("seed").sortby("max_iter")
    np.testing.assert_allclose(found, expected, rtol=0.1)


def test_basis_pursuit_meets_the_donoho_tanner_curve_in_a_sweep_with_htp(tmp_path):
    grid = {"delta": [0.3, 0.5, 0.7], "rho": {"start": 0.15, "stop": 0.65, "step": 0.05}}
    ds = sweep(tmp_path / "s", shipped("phase"), solvers=["basis_pursuit", "htp"], **grid)
    half = threshold(ds, "success", "rho").threshold
    np.testing.assert_allclose(
        half.sel(solver="basis_pursuit"), [0.2908, 0.3857, 0.4988], atol=0.04
    )
    assert np.isfinite(half.sel(solver="htp")).all()
