"""Editing the spec and running again."""

import itertools
import shutil

import numpy as np
import pytest
import xarray as xr
from faults.bench import SCRIPTED, files
from sweeps import SMALL, changed, sweep

from sparsesweep.pipeline import open_sweep, run, survey, verify
from sparsesweep.pipeline.store.folder import Folder
from sparsesweep.solvers import InputError

BASE = changed(SMALL, sigma2=[0.1, 0.3], seeds=8, seeds_per_chunk=4, metrics=["s_hat", "l2_error"])
IHT = {"name": "iht", "label": "slow", "step": 0.01}


def stamps(store):
    """For each chunk of results, what tells whether it has been written again."""
    chunks = (file for name in ("status", "l2_error") for file in (store / name).glob("c.*"))
    return {file: (file.stat().st_ino, file.stat().st_mtime_ns) for file in chunks}


@pytest.mark.parametrize(
    ("edit", "new_cells"),
    [
        ({"seeds": 11}, 2),
        ({"n": [25, 30]}, 4),
        ({"sigma2": [0.2, 0.0, 0.1, 0.3]}, 4),
        ({"solvers": [IHT, "omp"]}, 4),
        ({"solvers": ["omp", {"name": "iht", "step": [0.01, 0.02]}], "s_star": [3, 40]}, 20),
    ],
    ids=["seeds", "n", "sigma2", "solver", "options and an impossible point"],
)
def test_only_new_chunks_are_computed_and_the_result_is_a_fresh_run(tmp_path, edit, new_cells):
    sweep(tmp_path / "grown", BASE)
    before = stamps(tmp_path / "grown")
    sweep(tmp_path / "grown", BASE, **edit)
    after = stamps(tmp_path / "grown")
    assert before.items() <= after.items()
    assert sum(file.parent.name == "status" for file in after.keys() - before) == new_cells
    fresh = sweep(tmp_path / "fresh", BASE, **edit)
    xr.testing.assert_identical(open_sweep(tmp_path / "grown").compute(), fresh)
    plain = [xr.open_zarr(tmp_path / name) for name in ("grown", "fresh")]
    xr.testing.assert_equal(plain[0].reindex_like(plain[1]), plain[1])
    assert not verify(tmp_path / "grown")


def test_a_thousand_seeds_raised_to_eleven_hundred(tmp_path):
    spec = changed(BASE, seeds=1000, sigma2=0.1, seeds_per_chunk=None)
    sweep(tmp_path / "grown", spec)
    before = stamps(tmp_path / "grown")
    grown = sweep(tmp_path / "grown", spec, seeds=1100)
    assert before.items() < stamps(tmp_path / "grown").items()
    xr.testing.assert_identical(grown, sweep(tmp_path / "fresh", spec, seeds=1100))


@pytest.mark.parametrize(
    "edit",
    [{"solvers": [IHT, "OMP"], "sigma2": [0.3, 0.1]}, {"seeds": 3, "sigma2": [0.3]}],
    ids=["another order", "narrower"],
)
def test_nothing_is_recomputed_or_deleted(tmp_path, edit):
    whole = sweep(tmp_path, BASE, solvers=["omp", IHT])
    before = files(tmp_path), stamps(tmp_path)
    part = sweep(tmp_path, BASE, **edit)
    assert (files(tmp_path), stamps(tmp_path)) == before
    xr.testing.assert_equal(part, whole.sel(solver=part.solver, sigma2=part.sigma2, seed=part.seed))


def test_two_specs_in_one_store_leave_the_corner_between_them_unasked(tmp_path):
    sweep(tmp_path, BASE)
    sweep(tmp_path, BASE, solvers=[IHT], sigma2=[0.5])
    assert [sum(counts.values()) for counts in survey(tmp_path).counts.values()] == [16, 8]
    assert open_sweep(tmp_path).l2_error.sel(solver="omp", sigma2=0.5).isnull().all()
    assert not verify(tmp_path)


@pytest.mark.parametrize(
    ("edit", "named"),
    [
        ({"root_seed": 1}, "root_seed is 0 there, not 1"),
        ({"s": [2, 3]}, r"s \(the levels\) is \[2, 3, 6\] there, not \[2, 3\]"),
        ({"solvers": [IHT | {"step": 0.02}]}, "'slow' had step = 0.01, not 0.02"),
        ({"solvers": [{"name": "omp", "label": "slow"}]}, "'slow' was iht"),
        ({"design": "rademacher"}, "design is 'gaussian' there, not 'rademacher'"),
        ({"signal": "decaying"}, "signal is"),
        ({"metrics": ["s_hat"]}, "metrics differ.*l2_error"),
        ({"sigma2": None, "snr": 3}, "parameters differ.*snr"),
        ({"seeds_per_chunk": 2}, "seeds_per_chunk is 4"),
    ],
)
def test_a_change_that_would_mix_results_is_refused(tmp_path, edit, named):
    sweep(tmp_path, BASE, solvers=[IHT])
    before = files(tmp_path)
    with pytest.raises(InputError, match=named):
        sweep(tmp_path, changed(BASE, solvers=[IHT]), **edit)
    assert files(tmp_path) == before


@pytest.mark.parametrize("content", ["notes.txt", "zarr.json", "status/c.0", "."])
def test_a_folder_that_holds_something_else_is_refused(tmp_path, content):
    file = tmp_path / "store" / content
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text('{"attributes": {}}')
    before = sorted(tmp_path.rglob("*")), files(tmp_path)
    with pytest.raises(InputError, match=r"something else|not a sparsesweep store"):
        sweep(tmp_path / "store")
    assert (sorted(tmp_path.rglob("*")), files(tmp_path)) == before


def test_a_chunk_of_zeros_is_done(tmp_path):
    spec = changed(BASE, solvers=[{"label": "zero", "call": lambda A, y, s: np.zeros(20)}])
    assert (sweep(tmp_path, spec, metrics=["support_size"]).support_size == 0).all()
    assert (xr.open_zarr(tmp_path).support_size == 0).all()
    assert survey(tmp_path).counts["zero"] == {"done": 16, "pending": 0, "skipped": 0, "failed": 0}


def test_a_spec_from_a_careless_editor_finds_its_store(bench):
    run(bench.write_spec(solvers=["omp", SCRIPTED], sigma2=0.001), bench.store, progress=False)
    text = bench.spec.read_text().replace("0.001", "1e-3").replace("omp", "OMP")
    bench.spec.write_bytes(b"\xef\xbb\xbf" + text.replace(", ", ",\r\n").encode())
    assert "0 trials to compute, 40 already stored" in bench.run().ends_with(0)


class Cut(BaseException):
    pass


@pytest.mark.parametrize("then", ["the same", "the old", "another"])
def test_an_extension_cut_short_between_writes(tmp_path, monkeypatch, then):
    """Writes are atomic, so a kill leaves what some number of them left."""
    base = changed(BASE, seeds=4, sigma2=[0.1], metrics=["s_hat"])
    wider = changed(base, sigma2=[0.1, 0.2], seeds=5)
    last = {"the same": wider, "the old": base, "another": changed(base, sigma2=[0.1, 0.7])}[then]
    old, fresh = sweep(tmp_path / "base", base), sweep(tmp_path / "fresh", last)
    write, store = Folder.write, tmp_path / "store"
    for writes in itertools.count(1 + 2 * ["the same", "the old", "another"].index(then), 6):
        shutil.rmtree(store, ignore_errors=True)
        shutil.copytree(tmp_path / "base", store)
        count = itertools.count()

        def cut_short(*arguments, count=count, writes=writes, **options):
            if next(count) >= writes:
                raise Cut
            write(*arguments, **options)

        with monkeypatch.context() as patch:
            patch.setattr(Folder, "write", cut_short)
            try:
                run(wider, store, workers=1, progress=False)
                break
            except Cut:
                pass
        kept = xr.open_zarr(store).s_hat.sel(sigma2=0.1, seed=old.seed.values)
        np.testing.assert_array_equal(kept.squeeze(), old.s_hat.squeeze())
        xr.testing.assert_identical(sweep(store, last), fresh)
        assert not verify(store).faults
    assert writes > 20


def test_an_option_that_comes_to_be_swept_has_each_value_once(tmp_path):
    sweep(tmp_path, solvers=[{"name": "iht", "step": 0.1}])
    sweep(tmp_path, solvers=[{"name": "iht", "step": [0.1, 0.2]}])
    steps = open_sweep(tmp_path).step.to_series().dropna()
    assert steps.to_dict() == {"iht(step=0.1)": 0.1, "iht(step=0.2)": 0.2}
