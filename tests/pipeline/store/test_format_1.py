"""Stores that the release wrote open whole, replay, and extend."""

import contextlib
import itertools
import json
import shutil

import numpy as np
import pytest
import xarray as xr
from faults.bench import files
from faults.invented import killed_after, running, unpack_format_1

from sparsesweep.pipeline import (
    drop,
    open_sweep,
    read_failures,
    repair,
    replay,
    run,
    survey,
    verify,
)
from sparsesweep.pipeline.model.status import Status
from sparsesweep.pipeline.store.folder import Folder
from sparsesweep.solvers import InputError

NAMES = ["plain", "few_metrics", "failed", "plugin", "s_hat", "dantzig", "matrix"]


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    return unpack_format_1(tmp_path_factory.mktemp("released"))


@pytest.fixture
def copy(released, tmp_path, monkeypatch):
    """Gives a copy of a store, and its spec."""
    monkeypatch.chdir(released)

    def copied(name, to="copy"):
        spec = json.loads((released / f"{name}.yaml").read_text())
        return shutil.copytree(released / f"{name}.zarr", tmp_path / to), spec

    return copied


def assert_as_released(ds, released, name, but=()):
    with np.load(released / f"{name}.npz") as values:
        for key in values.keys() - {*but}:
            np.testing.assert_array_equal(ds[key].values, values[key], key)


def rerun(spec, store, **options):
    return run(spec, store, workers=1, progress=False, **options).compute()


def assert_close(ds, fresh):
    names = [name for name in ds.data_vars if name not in ("iterations", "outcome")]
    xr.testing.assert_allclose(ds[names], fresh[names], rtol=1e-9)


@pytest.mark.parametrize("name", NAMES)
def test_it_opens_whole_and_writes_nothing(released, monkeypatch, name):
    for method in ("_publish", "remove", "discard", "make_folders"):
        monkeypatch.delattr(Folder, method)  # to root, no disk is read-only
    ds = open_sweep(store := released / f"{name}.zarr").compute()
    assert_as_released(ds, released, name, but=["recovered"] * (name in ("failed", "plugin")))
    assert not verify(store)
    assert sum(c["done"] for c in survey(store).counts.values()) == (ds.status == 1).sum()


def test_a_plug_ins_recovery_is_missing_where_its_support_is_too_large(released):
    ds = open_sweep(released / "plugin.zarr").compute()
    known = ds.support_size <= ds.s
    assert known.sel(solver="omp").all()
    assert not known.sel(solver="wide", s=3).any()
    xr.testing.assert_equal(ds.top_positives, ds.true_positives.where(known))
    xr.testing.assert_equal(ds.recovered.notnull(), known, check_dim_order=False)


@pytest.mark.parametrize("name", ["plain", "few_metrics", "matrix"])
def test_its_finished_spec_changes_nothing_and_a_wider_one_equals_a_fresh_run(copy, tmp_path, name):
    store, spec = copy(name)
    before = files(store)
    rerun(spec, store)
    assert files(store) == before
    assert replay(store, n=12, seed=5, solver="omp") is not None
    spec |= {"seeds": 9, "n": [14, *spec["n"]]}
    assert_close(ds := rerun(spec, store), rerun(spec, tmp_path / "fresh"))
    assert ds.attrs["format_version"] == 2
    plain = xr.open_zarr(store).l2_error.sortby(["solver", "n"])
    np.testing.assert_array_equal(plain.squeeze(), ds.l2_error.squeeze())
    assert len(files(store)) < len(before) + 10
    assert not verify(store)


def test_failed_trials_keep_their_errors_and_are_retried(copy, tmp_path):
    store, spec = copy("failed")
    failed = (open_sweep(store).status == Status.FAILED).values.ravel()
    assert failed.sum() != (xr.open_zarr(store).status == Status.FAILED).sum()  # a later attempt
    (failure,) = read_failures(store)
    assert failure.seeds == np.flatnonzero(failed).tolist()
    assert "RuntimeError: too large" in failure.error
    assert (rerun(spec, store).status == Status.DONE).all()
    assert read_failures(store) == []


@pytest.mark.parametrize("name", ["plugin", "s_hat"])
def test_a_plug_in_is_adopted_and_judged_anew_only_when_it_is_added_to(
    copy, released, tmp_path, name
):
    store, spec = copy(name)
    assert_as_released(rerun(spec, store), released, name, but=["recovered"])
    assert "solver wide" in open_sweep(store).attrs["hashes"]
    rerun(spec | {"n": [14]}, store)  # the trials at the other n are judged again too
    spec["solvers"][-1] |= {"normalize": False}
    fresh = rerun(spec | {"n": [12, 14, 16]}, tmp_path / "fresh")
    assert_close(ds := open_sweep(store).compute(), fresh)
    assert ds.attrs["notes"] == "[]"
    if name == "s_hat":
        with np.load(released / "s_hat.npz") as old:
            assert not np.array_equal(ds.s_hat.sel(n=[12, 16]), old["s_hat"], equal_nan=True)


def test_a_plug_in_that_now_gives_other_results_is_not_adopted(copy, released, tmp_path):
    store, spec = copy("plugin")
    source = (released / "mine.py").read_text()
    (tmp_path / "mine.py").write_text(source.replace("y / len(y)", "y / len(y) / 2"))
    (tmp_path / "spec.yaml").write_text(json.dumps(spec))
    before = files(store)
    with pytest.raises(InputError, match="--redo wide"):
        rerun(tmp_path / "spec.yaml", store)
    assert files(store) == before


def test_its_dantzig_is_outdated_until_it_is_redone(copy, tmp_path, capsys):
    store, spec = copy("dantzig")
    assert "dantzig are outdated" in open_sweep(store).attrs["notes"]
    assert "dantzig are outdated" in capsys.readouterr().err
    with pytest.raises(InputError, match=r"revision 1.*--redo dantzig"):
        rerun(spec | {"seeds": 7}, store)
    rerun(spec | {"seeds": 7, "solvers": ["omp"]}, store)
    min(store.glob("status/c.0.*")).unlink()
    with pytest.raises(InputError, match=r"--redo dantzig"):
        repair(store)
    assert_close(rerun(spec, store, redo="dantzig"), rerun(spec, tmp_path / "fresh"))
    assert open_sweep(store).attrs["notes"] == "[]"


def test_a_solver_is_dropped_from_it(copy):
    store, _ = copy("dantzig")
    ds = open_sweep(store)
    before = ds.sel(solver=["omp"]).compute()
    drop(store, "dantzig")
    xr.testing.assert_equal(open_sweep(store), before)
    xr.testing.assert_equal(ds.sel(solver=["omp"]), before)
    assert not verify(store)


def test_an_empty_chunk_and_a_stray_one_are_not_carried_over(copy, tmp_path):
    store, spec = copy("few_metrics")
    min(store.glob("l2_error/c.*")).write_bytes(b"")
    for chunk in store.glob("*/c.0.1.*"):  # as from a larger store, copied over
        shutil.copy(chunk, chunk.with_name(chunk.name.replace("c.0.1.", "c.0.2.")))
    assert survey(store).counts["omp"]["pending"] == 4
    spec["n"].append(30)
    assert_close(rerun(spec, store), rerun(spec, tmp_path / "fresh"))


def test_a_migration_that_is_killed_loses_nothing(copy):
    expected = open_sweep(copy("failed")[0])[["status", "l2_error"]].compute()
    for steps in itertools.count(0, 15):
        store, spec = copy("failed", str(steps))
        with killed_after(steps) as killed, running(store, spec):
            pass
        for _ in range(2):
            xr.testing.assert_equal(open_sweep(store)[["status", "l2_error"]], expected)
            assert "too large" in read_failures(store)[0].error
            with running(store, spec) if steps % 2 else contextlib.nullcontext():
                pass
        assert steps % 2 == 0 or not verify(store).faults
        if not killed:
            break
    assert steps > 60
