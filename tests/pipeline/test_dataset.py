"""What `open_sweep` and plain xarray show of a store."""

import subprocess
import sys

import numpy as np
import pytest
import xarray as xr
from sweeps import SMALL, sweep

from sparsesweep.pipeline import open_sweep
from sparsesweep.pipeline.metrics.table import METRICS
from sparsesweep.pipeline.model.status import Status
from sparsesweep.solvers import InputError
from sparsesweep.solvers.results import Outcome


def test_plain_xarray_reads_the_same_values(tmp_path):
    ds = sweep(tmp_path / "s", sigma2=[0, 9], solvers=["omp", "iht"], seeds_per_chunk=4)
    raw = xr.open_zarr(tmp_path / "s")
    assert raw.sizes["seed"] == 8
    assert ds.sizes["seed"] == 6
    assert set(ds.data_vars) == set(METRICS)
    assert ds.s_hat.isnull().any()
    for name in raw.data_vars:
        np.testing.assert_array_equal(raw[name].sel(seed=slice(5)).squeeze(), ds[name])
        assert raw[name].attrs["long_name"] == METRICS[name].meaning


def test_one_plain_value_is_a_scalar_and_a_list_is_a_dimension(tmp_path):
    ds = sweep(tmp_path / "s", n=[30], s="s_star")
    assert ds.l2_error.dims == ("solver", "n", "seed")
    assert (ds.d.item(), ds.sigma2.item(), ds.s.item()) == (20, 0.1, "s_star")
    assert "s" not in xr.open_zarr(tmp_path / "s").dims


def test_unwritten_cells_read_as_missing_and_axes_come_sorted(tmp_path):
    sweep(tmp_path / "s", sigma2=2, n=30)
    sweep(tmp_path / "s", sigma2=1, n=25)
    ds, raw = open_sweep(tmp_path / "s").compute(), xr.open_zarr(tmp_path / "s")
    assert ds.n.values.tolist() == [25, 30]
    np.testing.assert_array_equal(ds.status.min(["solver", "seed"]), np.eye(2))
    for data in (ds, raw):
        hole = data.sel(n=25, sigma2=2)
        assert all(hole[name].isnull().all() for name in hole.data_vars if name != "status")


def test_impossible_corners_and_levels(tmp_path):
    ratios = {"n": None, "s_star": None, "delta": [0.5, 2], "rho": [0.01, 0.2, 0.9]}
    ds = sweep(tmp_path / "s", d=[4, 20], **ratios).sel(solver="omp")
    np.testing.assert_array_equal(ds.n, ds.delta * ds.d)
    np.testing.assert_array_equal(ds.s_star, np.round(ds.n * ds.rho))
    impossible = (ds.s_star < 1) | (ds.s_star > ds.d)
    assert ((ds.status == Status.SKIPPED) == impossible).all()
    small = ds.sel(d=4, delta=2, rho=0.2)
    assert ((small.outcome == Outcome.IMPOSSIBLE) == (small.s > 4)).all()
    assert (small.recovered.isnull() == (small.s > 4)).all()


def test_a_diverged_level_is_never_a_recovery(tmp_path):
    identity = {"design": "file", "matrix": np.eye(20), "n": None, "d": None}
    ds = sweep(tmp_path / "s", solvers=[{"name": "iht", "step": 3}], **identity)
    assert (ds.outcome == Outcome.DIVERGED).all()
    assert (ds.recovered + ds.success == 0).all()
    assert ds.s_hat.isnull().all()
    assert np.isinf(ds.prediction_error).all()


def test_the_tolerance_for_success_is_chosen_on_opening(tmp_path):
    sweep(tmp_path / "s")
    ds = open_sweep(tmp_path / "s", success_tol=0.07).compute()
    np.testing.assert_array_equal(ds.success, ds.relative_error < 0.07)
    assert 0 < ds.success.mean() < 1


def test_only_the_selected_chunks_are_read(tmp_path):
    whole = sweep(tmp_path / "s", sigma2=[0, 1, 2])
    next((tmp_path / "s/s_hat").glob("c.*.2.0")).unlink()
    ds = open_sweep(tmp_path / "s")
    xr.testing.assert_equal(ds.s_hat.sel(sigma2=[0, 1]), whole.s_hat.sel(sigma2=[0, 1]))
    with pytest.raises(InputError, match=r"s_hat/c.* is missing.*verify --repair"):
        ds.s_hat.mean().compute()


def test_a_dask_chunk_spans_many_zarr_chunks_in_order(tmp_path):
    spec = SMALL | {"design": "lower_bound", "epsilon": 0.5, "n": 600, "d": 500, "seeds": 4200}
    spec |= {"s": {"start": 1, "stop": 500}, "metrics": ["noise_norm", "outcome"]}
    ds = sweep(tmp_path / "s", spec, sigma2=1, solvers=[{"name": "omp", "residual_norm": 1e9}])
    assert len(open_sweep(tmp_path / "s").chunks["seed"]) > 1
    raw = xr.open_zarr(tmp_path / "s").noise_norm.squeeze()
    np.testing.assert_array_equal(ds.noise_norm.squeeze(), raw[:4200])


def test_reading_imports_no_compiler(tmp_path):
    sweep(tmp_path / "s")
    script = "import sys; from sparsesweep.pipeline import open_sweep\n"
    script += "open_sweep(sys.argv[1]).compute(); print('numba' in sys.modules)"
    assert (
        subprocess.check_output([sys.executable, "-c", script, tmp_path / "s"]).strip() == b"False"
    )
