"""Sweeps over complex, grouped, matrix-free and binary problems."""

import numpy as np
import pytest
import scipy.sparse
import scipy.special
import scipy.stats
import xarray as xr
from scipy.sparse.linalg import LinearOperator, aslinearoperator
from sweeps import SMALL, changed, compute, experiment, points, sweep

from sparsesweep.pipeline import load_spec, replay, verify
from sparsesweep.pipeline.problems import setting
from sparsesweep.pipeline.trial import draw_problem
from sparsesweep.solvers import InputError, omp

RNG = np.random.default_rng(0)
FILE = {"design": "file", "n": None, "d": None}
SPARSE = scipy.sparse.random_array((30, 20), density=0.5, rng=RNG)


def as_operator(rng, n, d):
    return aslinearoperator(rng.choice([-1.0, 1.0], (n, d)))


def spectrum(rng):
    A = np.exp(2j * np.pi * rng.random((30, 20)))
    x = np.eye(20, 2) + np.eye(20, 2, -1)
    return A, A @ x + 0.1 * rng.standard_normal((30, 2)), x


#: The keys of each kind of problem, and the options that a sweep tells `omp` for it.
KINDS = {
    "complex": ({"field": "complex", "covariance": "toeplitz", "correlation": 0.4}, {}),
    "fourier": ({"design": "fourier", "n": 14, "validation": 3}, {}),
    "complex file": (FILE | {"matrix": SPARSE.toarray() + 1j * RNG.random((30, 20))}, {}),
    "sparse file": (FILE | {"matrix": SPARSE, "n": 25}, {}),
    "operator": ({"design": as_operator}, {}),
    "snapshots": ({"snapshots": 3, "fixed_matrix": True}, {"joint": True}),
    "complex snapshots": ({"snapshots": 2, "field": "complex"}, {"joint": True}),
    "blocks": ({"block": 2, "s_star": 4, "s": [2, 4, 6]}, {"block": 2}),
    "whole": (
        dict.fromkeys(["design", "n", "d", "s_star", "sigma2"]) | {"problem": spectrum},
        {"joint": True},
    ),
}


def rows(x):
    return np.linalg.norm(x.reshape(len(x), -1), axis=1)


@pytest.mark.parametrize("kind", KINDS)
def test_what_is_stored_is_what_a_direct_call_gives(tmp_path, kind):
    keys, told = KINDS[kind]
    spec = changed(SMALL, **keys)
    ds = sweep(tmp_path / "s", spec, workers=1).sel(seed=2, solver="omp")
    found = replay(tmp_path / "s", spec, seed=2, solver="omp")
    A, y, x = found["A"], found["y"], found["x"]
    for s, estimate in zip(spec["s"], found["estimates"], strict=True):
        np.testing.assert_allclose(estimate, omp(A, y, s, **told).coef, atol=1e-9)
        expected = {
            "l2_error": np.linalg.norm(estimate - x),
            "linf_error": np.abs(estimate - x).max(),
            "train_loss": np.mean(np.abs(A @ estimate - y) ** 2),
            "prediction_error": np.mean(np.abs(A @ (estimate - x)) ** 2),
            "response_power": np.mean(np.abs(y) ** 2),
            "noise_norm": np.linalg.norm(y - A @ x),
            "nmse": np.sum(np.abs(estimate - x) ** 2) / np.sum(np.abs(x) ** 2),
            "support_size": s,
            "recovered": float(rows(estimate)[rows(x) > 0].all()),
        }
        stored = {name: ds.sel(s=s)[name].item() for name in expected}
        assert stored == pytest.approx(expected)
    assert not verify(tmp_path / "s")


@pytest.mark.parametrize("kind", KINDS)
def test_a_plugin_competes_on_equal_terms(kind):
    def plugin(A, y, s, block=1, snapshots=None):
        assert isinstance(A, np.ndarray)
        return omp(A, y, s, block=block, joint=bool(snapshots)).coef

    def free(A, y, s, block=1, snapshots=None):
        assert isinstance(A, np.ndarray) == (kind not in ("operator", "sparse file"))
        return omp(A, y, s, block=block, joint=bool(snapshots))

    found = compute(solvers=["omp", plugin, {"call": free, "operator": True}], **KINDS[kind][0])
    for label in ("plugin", "free"):
        assert not found[label].errors
        for name in found["omp"].arrays.keys() - {"iterations"}:
            np.testing.assert_allclose(found[label].arrays[name], found["omp"].arrays[name], 1e-6)


def problem(seed=0, **changes):
    found = experiment(**changes)
    return draw_problem(found, points(found)[0], seed).values()


def test_complex_entries_and_noise_are_circular_with_the_stated_variance():
    A, y, x = problem(field="complex", n=4000, sigma2=4, snapshots=2)
    np.testing.assert_allclose(np.abs(x[rows(x) > 0]), 1)
    for values in (A.ravel(), (y - A @ x).ravel() / 2):
        assert scipy.stats.kstest(np.abs(values) ** 2, "expon").pvalue > 1e-4
        assert scipy.stats.kstest(np.angle(values), "uniform", (-np.pi, 2 * np.pi)).pvalue > 1e-4


def test_snr_is_for_each_entry_of_y():
    A, y, x = problem(field="complex", n=4000, sigma2=None, snr_db=10, snapshots=4)
    assert np.linalg.norm(A @ x) ** 2 / np.linalg.norm(y - A @ x) ** 2 == pytest.approx(
        10, rel=0.05
    )


def test_blocks_are_aligned_runs():
    for seed in range(5):
        runs = (list(problem(seed, block=4, s_star=None, rho=0.3)).pop() != 0).reshape(5, 4)
        assert sorted(runs.sum(axis=1)) == [0, 0, 0, 4, 4]


def test_an_entry_may_decline_the_structure():
    keys = {"snapshots": 3, "block": 2, "s_star": 4, "s": [4], "sigma2": 9, "seeds": 1}
    seen = []
    compute(solvers=[{"name": "cosamp", "block": 1, "joint": False}], **keys)
    compute(solvers=[{"name": "omp", "block": 1, "joint": False}], observe=seen.extend, **keys)
    np.testing.assert_allclose(seen[0].estimate, omp(seen[0].A, seen[0].y, 4).coef, atol=1e-12)
    assert seen[0].support.tolist() == np.flatnonzero(rows(seen[0].estimate)).tolist()


def test_binary_responses():
    A, y, x = problem(response="sign", sigma2=0)
    np.testing.assert_array_equal(y, np.sign(A @ x))
    A, y, x = problem(response="logistic", sigma2=0, n=20_000)
    chance = scipy.special.expit(A @ x)
    for band in (chance < 0.3, chance > 0.7):
        assert np.mean(y[band] > 0) == pytest.approx(chance[band].mean(), abs=0.02)


def test_binary_problems_have_metrics_of_their_own():
    seen, solver = [], {"name": "omp", "loss": "logistic"}
    keys = {"response": "logistic", "n": 200, "validation": 50, "s": [3], "seeds": 1}
    arrays = compute(solvers=[solver], observe=seen.extend, **keys)["omp"].arrays
    (trial,) = seen
    np.testing.assert_allclose(trial.estimate, omp(trial.A, trial.y, 3, loss="logistic").coef)
    likelihood = scipy.special.expit(trial.y * (trial.A @ trial.estimate))
    cosine = trial.x @ trial.estimate / np.linalg.norm(trial.x) / np.linalg.norm(trial.estimate)
    assert arrays["logistic_loss"].item() == pytest.approx(-np.log(likelihood).mean())
    assert arrays["direction_error"].item() == pytest.approx(np.sqrt(2 - 2 * cosine))
    assert 0 < arrays["validation_error"].item() < 0.5
    assert "train_loss" not in arrays


@pytest.mark.parametrize("design", ["dct", "fourier"])
def test_a_transform_gives_the_same_whether_or_not_it_is_formed(monkeypatch, design):
    keys = {
        "design": design,
        "n": 14,
        "solvers": ["omp", lambda A, y, s: omp(A, y, s)],
        "fixed_matrix": True,
    }
    keys["solvers"] += ["ols"] * (design == "dct")
    formed, seen = compute(**keys), []
    monkeypatch.setattr(setting, "_FORMED_ENTRIES", 0)
    for label, found in compute(observe=seen.extend, **keys).items():
        for name, values in found.arrays.items():
            np.testing.assert_allclose(values, formed[label].arrays[name], 1e-7, err_msg=name)
    assert isinstance(seen[0].A, LinearOperator)


def test_workers_compute_the_same(tmp_path):
    keys = KINDS["sparse file"][0] | {"field": "complex", "snapshots": [1, 2], "noise": "student_t"}
    spec = changed(SMALL, solvers=["omp", lambda A, y, s: np.linalg.lstsq(A, y)[0]], **keys)
    xr.testing.assert_allclose(*(sweep(tmp_path / str(k), spec, workers=k) for k in (1, 2)))


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"field": "complex", "solvers": ["dantzig"]}, "dantzig.*complex"),
        ({"snapshots": 2, "solvers": ["scad"]}, "scad.*joint"),
        ({"block": 2, "s_star": 4, "solvers": ["scad"]}, "scad.*block"),
        (FILE | {"matrix": SPARSE, "solvers": ["best_subset"]}, "best_subset.*(operator|sparse)"),
        ({"solvers": [{"name": "omp", "loss": "logistic"}]}, "needs response"),
        ({"response": "sign", "field": "complex"}, "only have a linear response"),
        ({"design": "fourier", "field": "real"}, "field cannot be real"),
        ({"block": 2}, "s_star = 3 is no multiple of block = 2"),
        ({"design": "lower_bound", "epsilon": 0.5, "snapshots": 2}, "'snapshots' does not apply"),
        ({"design": "dct", "n": 2**16, "d": 2**20, "solvers": ["dantzig"]}, "past the limit"),
    ],
)
def test_what_is_not_supported_is_refused_before_any_work(keys, message):
    with pytest.raises(InputError, match=message):
        load_spec(changed(SMALL, **keys))


def wrong_adjoint(rng, n, d):
    A = rng.standard_normal((n, d))
    return LinearOperator((n, d), lambda x: A @ x, lambda r: 2 * A.T @ r)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"design": wrong_adjoint}, "wrong_adjoint.*wrong adjoint"),
        ({"design": as_operator, "solvers": ["dantzig"]}, "dantzig"),
        ({"design": lambda rng, n, d: 1j * np.ones((n, d))}, "field: complex"),
    ],
)
def test_what_only_a_plugins_result_shows_is_refused_at_its_first_call(tmp_path, keys, message):
    with pytest.raises(InputError, match=message):
        sweep(tmp_path / "s", workers=1, **keys)
    assert not (tmp_path / "s").exists()


@pytest.mark.parametrize("field", ["real", "complex"])
def test_bic_weighs_the_choice_of_a_support_once_for_all_snapshots(tmp_path, field):
    keys = {
        "n": 40,
        "d": 32,
        "s_star": 4,
        "sigma2": None,
        "snr_db": 0,
        "s": [0, 2, 4, 6],
        "seeds": 10,
    }
    ds = sweep(tmp_path / "s", workers=1, snapshots=16, field=field, **keys)
    assert (ds.bic.idxmin("s") == 4).all()


@pytest.mark.parametrize("own", [{"s": "max"}, {}])
def test_a_group_lasso_at_max_reaches_its_penalty_with_more_columns_than_rows(own):
    seen, entry = [], {"name": "lasso", "penalty": 1.5} | own
    spec = {"n": 12, "d": 60, "snapshots": 8, "sigma2": 1, "seeds": 2, "s": 3 if own else "max"}
    compute(**spec, solvers=[entry], observe=seen.append)
    assert len(seen) == 2
    for (trial,) in seen:
        corr = (trial.A / np.linalg.norm(trial.A, axis=0)).T @ (trial.y - trial.A @ trial.estimate)
        assert len(trial.support) > 12
        assert np.linalg.norm(corr, axis=1).max() == pytest.approx(1.5)


def test_with_no_penalty_the_lasso_at_max_converges_at_n_columns():
    seen = []
    compute(n=12, d=60, sigma2=1, seeds=2, s="max", solvers=["lasso"], observe=seen.append)
    assert [(len(trial.support), trial.found.outcome) for (trial,) in seen] == [(12, 0)] * 2
