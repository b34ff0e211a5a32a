"""What `open_sweep` and plain xarray show of a store."""

import json
import pickle
import subprocess
import sys

import numpy as np
import pytest
import xarray as xr
from faults.invented import fill, finished, value
from sweeps import sweep

from sparsesweep.pipeline import open_sweep
from sparsesweep.pipeline.metrics.table import METRICS
from sparsesweep.pipeline.model.status import Status
from sparsesweep.pipeline.store import dataset, manifest
from sparsesweep.solvers import InputError
from sparsesweep.solvers.results import Outcome


def test_plain_xarray_reads_the_same_values(tmp_path):
    ds = sweep(tmp_path / "s", sigma2=[0, 9], solvers=["omp", "iht"], seeds_per_chunk=4)
    raw = xr.open_zarr(tmp_path / "s")
    assert raw.sizes["seed"] == ds.sizes["seed"] == 6
    assert {*raw.data_vars, "success", "recovered"} <= {*ds.data_vars}
    assert ds.s_hat.isnull().any()
    for name in raw.data_vars:
        np.testing.assert_array_equal(raw[name].squeeze(), ds[name])
        assert ds[name].attrs == METRICS[name].attributes()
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
    np.testing.assert_array_equal(
        ds.status.min(["solver", "seed"]), [[1, Status.UNASKED], [Status.UNASKED, 1]]
    )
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
    fill(tmp_path, n=[20, 30], seeds=2000, d=1000, s={"start": 1, "stop": 1000})
    (chunk := max(tmp_path.glob("support_size/c.*"))).write_bytes(b"")
    ds = open_sweep(tmp_path)
    cell = ds.support_size.sel(n=20, s=7).squeeze()
    np.testing.assert_array_equal(cell, value("support_size", "omp", 20, 0.1, np.arange(2000)))
    with pytest.raises(InputError, match=rf"support_size/{chunk.name} is trunc.*verify --repair"):
        ds.support_size.mean().compute()


def test_dask_chunks_that_cut_across_unsorted_tiles(tmp_path, monkeypatch):
    monkeypatch.setattr(manifest, "_MOST_TRIALS", 12)
    monkeypatch.setattr(dataset, "_VALUES_A_TASK", 50)
    for sizes in ([30, 50, 70, 90], [20, 40, 60], [25]):
        fill(tmp_path, n=sizes, sigma2=[0.3, 0.1] + [0.2] * (len(sizes) < 4), seeds=3)
    assert len(open_sweep(tmp_path).chunks["n"]) > 1
    assert len(finished(tmp_path)) == 2 * 3 * (4 * 2 + 4 * 3)
    assert finished(tmp_path) == finished(tmp_path, plain=True)
    assert pickle.loads(pickle.dumps(open_sweep(tmp_path))).equals(open_sweep(tmp_path))


def test_the_attributes_that_plots_and_reports_read(tmp_path):
    fill(tmp_path / "a", solvers=["omp"])
    fill(tmp_path / "a", solvers=["ols", {"name": "iht", "step": [0.1]}, "omp"])
    attrs = open_sweep(tmp_path / "a").attrs
    assert json.loads(attrs["solver_order"]) == ["ols", "iht(step=0.1)", "omp"]
    assert json.loads(attrs["solver_history"]) == ["omp", "ols", "iht(step=0.1)"]
    assert json.loads(attrs["solver_entries"])["iht(step=0.1)"] == "iht"
    assert (attrs["fixed_matrix"], attrs["notes"]) == (0, "[]")
    given = {"design": "file", "matrix": np.eye(20, 10)}
    cases = [({"fixed_matrix": True}, 1), (given | {"n": [10]}, 0), (given | {"n": [10, 20]}, 1)]
    for k, (changes, fixed) in enumerate(cases):
        fill(tmp_path / str(k), **changes)
        assert open_sweep(tmp_path / str(k)).attrs["fixed_matrix"] == fixed


def test_reading_imports_no_compiler(tmp_path):
    sweep(tmp_path / "s")
    script = "import sys; from sparsesweep.pipeline import open_sweep\n"
    script += "open_sweep(sys.argv[1]).compute(); print('numba' in sys.modules)"
    assert (
        subprocess.check_output([sys.executable, "-c", script, tmp_path / "s"]).strip() == b"False"
    )
