"""Problems have the laws that the docs state, and depend only on their own parameters."""

import numpy as np
import pytest
import scipy.fft
import scipy.linalg
import scipy.stats
import xarray as xr
from sweeps import SMALL, sweep

from sparsesweep.pipeline import replay
from sparsesweep.pipeline.problems.covariance import COVARIANCES
from sparsesweep.pipeline.problems.signals import SIGNALS
from sparsesweep.pipeline.problems.streams import draws_fingerprint

LOWER_BOUND = {"design": "lower_bound", "epsilon": 0.5}


def problem(store, seed=0, **changes):
    sweep(store, seeds=seed + 1, **changes)
    return replay(store, seed=seed)


@pytest.mark.parametrize("name", COVARIANCES)
@pytest.mark.parametrize("d", [7, 8])
def test_rows_have_exactly_the_stated_covariance(name, d):
    point, covariance = {"correlation": 0.6, "condition": 50.0}, COVARIANCES[name]
    factor = covariance.colour(point, np.eye(d))
    band = np.pad(covariance.band(point, d), (0, d))[:d]
    np.testing.assert_allclose(factor.T @ factor, scipy.linalg.toeplitz(band), atol=1e-13)
    assert band[0] == pytest.approx(1)
    if name == "conditioned":
        assert np.linalg.cond(factor.T @ factor) == pytest.approx(50)


def test_dct_rows_are_distinct_rows_of_the_transform(tmp_path):
    A = problem(tmp_path / "s", design="dct", n=20)["A"]
    match = np.abs(A @ scipy.fft.dct(np.eye(20), norm="ortho", axis=0).T / np.sqrt(20))
    np.testing.assert_allclose(np.sort(match, axis=None)[-20:], 1)
    np.testing.assert_allclose(match.sum(axis=0), 1)


@pytest.mark.parametrize(
    ("signal", "magnitudes"),
    [("flat", [2, 2, 2]), ("rademacher", [2, 2, 2]), ("decaying", [2, 1.6, 1.28])],
)
def test_signals(tmp_path, signal, magnitudes):
    x = problem(tmp_path / "s", signal=signal, amplitude=2, support=[5, 1, 9])["x"]
    np.testing.assert_allclose(np.abs(x[[5, 1, 9]]), magnitudes)
    assert np.count_nonzero(x) == 3


@pytest.mark.parametrize("changes", [LOWER_BOUND, {"fixed_matrix": True}, {}])
def test_gaussian_noise_has_its_law_with_or_without_the_shortcut(tmp_path, changes):
    ds = sweep(tmp_path / "s", sigma2=4, seeds=1500, metrics=["noise_norm"], **changes)
    assert scipy.stats.kstest(ds.noise_norm.values.ravel() ** 2 / 4, "chi2", (30,)).pvalue > 1e-4


@pytest.mark.parametrize(
    ("noise", "law"),
    [
        ({}, scipy.stats.norm(scale=2)),
        ({"noise": "student_t", "dof": 4}, scipy.stats.t(4, scale=2**0.5)),
    ],
)
def test_replayed_noise_entries_have_variance_sigma2(tmp_path, noise, law):
    found = problem(tmp_path / "s", seed=1, n=20_000, sigma2=4, **LOWER_BOUND, **noise)
    assert scipy.stats.kstest(found["y"] - found["A"] @ found["x"], law.cdf).pvalue > 1e-4


@pytest.mark.parametrize("signal", SIGNALS)
@pytest.mark.parametrize("field", ["real", "complex"])
def test_a_larger_s_star_keeps_the_values_of_a_smaller_one(tmp_path, signal, field):
    few, many = (
        problem(tmp_path / str(k), signal=signal, field=field, s_star=k)["x"] for k in (4, 6)
    )
    assert (np.count_nonzero(few), np.count_nonzero(many)) == (4, 6)
    np.testing.assert_array_equal(many[few != 0], few[few != 0])


def test_snr_sets_the_variance_in_each_trial(tmp_path):
    unit = problem(tmp_path / "a", sigma2=1)
    clean = unit["A"] @ unit["x"]
    y = problem(tmp_path / "b", sigma2=None, snr=8)["y"]
    np.testing.assert_allclose(y - clean, (unit["y"] - clean) * np.sqrt(clean @ clean / (30 * 8)))


def test_points_that_differ_in_sigma2_or_epsilon_share_their_draws(tmp_path):
    ds = sweep(tmp_path / "s", design="lower_bound", epsilon=[0.3, 0.8], sigma2=[1, 9])
    unit = (ds.noise_norm / np.sqrt(ds.sigma2)).values.reshape(4, -1)
    np.testing.assert_allclose(unit, unit[[0, 0, 0, 0]], rtol=1e-14)
    assert len(np.unique(unit[0])) == SMALL["seeds"]


@pytest.mark.parametrize("fixed", [False, True])
def test_a_matrix_is_fresh_for_each_seed_unless_fixed(tmp_path, fixed):
    first, second = (problem(tmp_path / "s", seed, fixed_matrix=fixed) for seed in (0, 1))
    assert np.array_equal(first["A"], second["A"]) == fixed
    other = problem(tmp_path / "other", fixed_matrix=fixed, root_seed=1)
    assert not np.array_equal(first["A"], other["A"])


def correlate(A, y, s):
    return A.T @ y / len(y)


@pytest.mark.parametrize("changes", [LOWER_BOUND, {"fixed_matrix": True, "n": 15}, {}])
def test_a_trial_depends_on_neither_the_grid_nor_the_chunks(tmp_path, changes):
    spec = SMALL | changes | {"solvers": ["omp", "iht", "fastcan", correlate]}
    wide = sweep(tmp_path / "a", spec, workers=1, seeds=150, sigma2=[0.1, 2], s_star=[2, 3])
    narrow = sweep(tmp_path / "b", spec, workers=1, seeds=140, seeds_per_chunk=37)
    xr.testing.assert_equal(wide.sel(sigma2=0.1, s_star=3, seed=slice(139)), narrow)


def test_seeds_keep_their_meaning():
    # If NumPy changes a sampler, stores made before the change can no longer be extended.
    assert draws_fingerprint() == "ef0454aff6349269"
