"""What `replay` rebuilds gives the stored metrics, for every entry of every table."""

import numpy as np
import pytest
import scipy.linalg
from sklearn.datasets import load_digits
from sweeps import SMALL, assert_stored, changed, sweep

from sparsesweep.pipeline import replay
from sparsesweep.pipeline.problems.covariance import COVARIANCES
from sparsesweep.pipeline.problems.designs import DESIGNS
from sparsesweep.pipeline.problems.noise import NOISES
from sparsesweep.pipeline.problems.signals import SIGNALS
from sparsesweep.solvers import InputError, omp
from sparsesweep.solvers.api import find_solver, solver_names

TALL = np.random.default_rng(0).standard_normal((50, 12)) * np.geomspace(0.2, 5, 12)
FILE = {"design": "file", "matrix": TALL, "n": None, "d": None}


def uniform(rng, n, d, width):
    return rng.uniform(-width, width, (n, d))


CASES = {
    "lower_bound": {"design": "lower_bound", "epsilon": 0.7},
    "lower_bound square": {"design": "lower_bound", "epsilon": 0.7, "n": 20},
    "lower_bound nearly square": {"design": "lower_bound", "epsilon": 0.7, "n": 21},
    "gaussian": {},
    "gaussian wide": {"n": 15},
    "gaussian fixed": {"fixed_matrix": True},
    "gaussian ratios": {"n": None, "s_star": None, "delta": 0.8, "rho": 0.2},
    "toeplitz": {"covariance": "toeplitz", "correlation": -0.6},
    "equicorrelated": {"covariance": "equicorrelated", "correlation": 0.4},
    "conditioned": {"covariance": "conditioned", "condition": 30},
    "rademacher": {"design": "rademacher"},
    "dct": {"design": "dct", "n": 14},
    "file": FILE,
    "file wide": FILE | {"matrix": TALL.T},
    "file rows": FILE | {"n": 25},
    "file singular": FILE | {"matrix": np.hstack([TALL, TALL[:, :2], np.zeros((50, 1))])},
    "plugin": {"design": {"call": uniform, "width": 2}},
    "given support": {"support": [7, 0, 11]},
    "snr": {"sigma2": None, "snr": 20, "fixed_matrix": True},
    "noiseless": {"sigma2": 0},
} | {f"signal {name}": {"signal": name, "amplitude": 3} for name in SIGNALS}


def test_the_cases_cover_the_tables():
    assert {*DESIGNS, *COVARIANCES} - {"identity", "fourier"} <= CASES.keys()


@pytest.mark.parametrize("noise", NOISES)
@pytest.mark.parametrize("case", CASES)
def test_every_kind_of_problem(tmp_path, case, noise):
    spec = changed(SMALL, solvers=["omp", "iht"], noise=noise, **CASES[case])
    ds = sweep(tmp_path / "s", spec, workers=1)
    assert (ds.status == 1).all()
    for seed in (0, 5):
        found = replay(tmp_path / "s", spec, seed=seed)
        A, y, x = found["A"], found["y"], found["x"]
        for solver, estimates in zip(found["solver"], found["estimates"], strict=True):
            # Without noise a wrong pick ends with a coefficient of 0, yet is in the support.
            picks = [omp(A, y, s).support for s in spec["s"]] if solver == "omp" else None
            assert_stored(ds.sel(solver=solver, seed=seed), A, y, x, estimates, picks)


@pytest.mark.parametrize("name", solver_names())
@pytest.mark.parametrize("case", ["file", "gaussian wide"])
def test_every_solver_gives_in_a_sweep_what_it_gives_directly(tmp_path, name, case):
    ds = sweep(tmp_path / "s", solvers=[name], **CASES[case])
    short = sweep(tmp_path / "short", solvers=[name], metrics=["s_hat"], **CASES[case])
    np.testing.assert_array_equal(short.s_hat, ds.s_hat)
    found = replay(tmp_path / "s", seed=3, solver=name)
    told = {"support": np.flatnonzero(found["x"])} if find_solver(name).needs_support else {}
    direct = [find_solver(name)(found["A"], found["y"], s, **told).coef for s in SMALL["s"]]
    np.testing.assert_allclose(found["estimates"], direct, rtol=1e-6, atol=1e-9)
    assert_stored(
        ds.sel(solver=name, seed=3), found["A"], found["y"], found["x"], found["estimates"]
    )


@pytest.mark.parametrize(
    ("case", "covariance"),
    [
        ("gaussian", np.eye(20)),
        ("dct", np.eye(20)),
        ("toeplitz", scipy.linalg.toeplitz((-0.6) ** np.arange(20))),
        ("equicorrelated", 0.6 * np.eye(20) + 0.4),
    ],
)
def test_population_risk(tmp_path, case, covariance):
    ds = sweep(tmp_path / "s", solvers=["omp", "iht"], **CASES[case])
    found = replay(tmp_path / "s", seed=2)
    error = found["estimates"] - found["x"]
    risk = np.einsum("asi,ij,asj->as", error, covariance, error)
    np.testing.assert_allclose(ds.population_risk.sel(seed=2), risk, rtol=1e-10)


def test_digits_replay_after_the_file_is_gone(tmp_path):
    images = load_digits().data.T
    np.save(tmp_path / "digits.npy", images)
    ds = sweep(tmp_path / "s", **FILE | {"matrix": str(tmp_path / "digits.npy"), "seeds": 40})
    (tmp_path / "digits.npy").unlink()
    found = replay(tmp_path / "s", seed=39, solver="omp")
    np.testing.assert_array_equal(found["A"], images)
    assert_stored(ds.sel(solver="omp", seed=39), images, found["y"], found["x"], found["estimates"])


def test_where_drops_axes_and_must_fix_one_trial(tmp_path):
    sweep(tmp_path / "s", sigma2=[0.1, 1])
    assert replay(tmp_path / "s", seed=1, sigma2=1, solver="omp", s=3)["estimates"].shape == (20,)
    with pytest.raises(InputError, match="one value of sigma2"):
        replay(tmp_path / "s", seed=1)


def test_the_history_of_a_trial(tmp_path):
    ds = sweep(tmp_path / "s", solvers=["iht"]).sel(seed=1, s=3, solver="iht")
    losses = replay(tmp_path / "s", history=True, seed=1, s=3, solver="iht")["losses"]
    steps = int(ds.iterations)
    assert losses[steps - 1] / 30 == pytest.approx(ds.train_loss.item())
    assert (np.diff(losses[:steps]) <= 1e-9).all()
