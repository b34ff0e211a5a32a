"""Editing the spec and running again."""

import numpy as np
import pytest
import xarray as xr
from faults.bench import SCRIPTED, files
from faults.invented import SPEC, at_a_terminal, fill, finished, running
from sweeps import SMALL, changed, sweep

from sparsesweep import solvers
from sparsesweep.pipeline import drop, open_sweep, read_sources, run, survey, verify
from sparsesweep.pipeline.api import sweep as counted
from sparsesweep.pipeline.execution.local import Resources
from sparsesweep.pipeline.store.comparison import REVISIONS
from sparsesweep.solvers import InputError
from sparsesweep.solvers.api import Solver

BASE = changed(SMALL, sigma2=[0.1, 0.3], seeds=8, metrics=["s_hat", "l2_error"])
IHT = {"name": "iht", "label": "slow", "step": 0.01}


@pytest.mark.parametrize(
    ("edit", "new_trials"),
    [
        ({"seeds": 11}, 6),
        ({"seeds": 30, "n": [25, 30]}, 104),
        ({"sigma2": [0.2, 0.0, 0.1, 0.3]}, 16),
        ({"solvers": [IHT, "omp"]}, 16),
        ({"solvers": ["omp", {"name": "iht", "step": [0.01, 0.02]}], "s_star": [3, 40]}, 80),
        ({"metrics": ["s_hat", "l2_error", "train_loss"]}, 16),
    ],
    ids=["seeds", "a new layout", "sigma2", "solver", "options and an impossible point", "metric"],
)
def test_only_new_trials_are_computed_and_the_result_is_a_fresh_run(tmp_path, edit, new_trials):
    before = sweep(tmp_path / "grown", BASE)
    lazy = open_sweep(tmp_path / "grown")
    _, tally = counted(BASE | edit, tmp_path / "grown", Resources(workers=1, progress=False))
    assert tally.done + tally.skipped == new_trials
    xr.testing.assert_equal(lazy, before)
    fresh, grown = sweep(tmp_path / "fresh", BASE, **edit), open_sweep(tmp_path / "grown").compute()
    for ds in (fresh, grown):
        del ds.attrs["solver_history"]
    xr.testing.assert_identical(grown, fresh)
    plain = [xr.open_zarr(tmp_path / name) for name in ("grown", "fresh")]
    xr.testing.assert_equal(plain[0].reindex_like(plain[1]), plain[1])
    assert not verify(tmp_path / "grown")


@pytest.mark.parametrize(
    "edit",
    [
        {"solvers": ["OMP", IHT], "sigma2": [0.3, 0.1]},
        {"seeds": 3, "sigma2": [0.3]},
        {"metrics": ["s_hat"]},
    ],
    ids=["another order", "narrower", "fewer metrics"],
)
def test_nothing_is_recomputed_or_deleted(tmp_path, edit):
    whole = sweep(tmp_path, BASE, solvers=["omp", IHT])
    before = files(tmp_path)
    part = sweep(tmp_path, BASE, **edit)
    assert files(tmp_path) == before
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
        ({"solvers": [IHT | {"step": 0.02}]}, "'slow' had step = 0.01, not 0.02.*--redo slow"),
        ({"solvers": [{"name": "omp", "label": "slow"}]}, "'slow' was iht"),
        ({"design": "rademacher"}, "design is 'gaussian' there, not 'rademacher'"),
        ({"signal": "decaying"}, "signal is"),
        ({"sigma2": None, "snr": 3}, "parameters differ.*snr"),
        ({"fixed_matrix": True}, "fixed_matrix is False there, not True"),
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
    ds = run(spec | {"metrics": ["support_size"]}, tmp_path, workers=1, progress=False)
    assert (ds.support_size == 0).all()
    assert (xr.open_zarr(tmp_path).support_size == 0).all()
    assert survey(tmp_path).counts["zero"] == {"done": 16, "pending": 0, "skipped": 0, "failed": 0}


def test_a_spec_from_a_careless_editor_finds_its_store(bench):
    spec = bench.write_spec(solvers=["omp", SCRIPTED], sigma2=0.001)
    run(spec, bench.store, workers=1, progress=False)
    text = bench.spec.read_text().replace("0.001", "1e-3").replace("omp", "OMP")
    bench.spec.write_bytes(b"\xef\xbb\xbf" + text.replace(", ", ",\r\n").encode())
    assert "0 trials to compute, 40 already stored" in bench.run("--workers", 1).ends_with(0)


def test_an_option_that_comes_to_be_swept_has_each_value_once(tmp_path):
    sweep(tmp_path, solvers=[{"name": "iht", "step": 0.1}])
    sweep(tmp_path, solvers=[{"name": "iht", "step": [0.1, 0.2]}])
    steps = open_sweep(tmp_path).step.to_series().dropna()
    assert steps.to_dict() == {"iht(step=0.1)": 0.1, "iht(step=0.2)": 0.2}


def test_a_list_of_designs_gains_one(tmp_path):
    sweep(tmp_path / "grown", BASE, design=["rademacher"])
    grown = sweep(tmp_path / "grown", BASE, design=["gaussian", "rademacher"])
    xr.testing.assert_equal(
        grown, sweep(tmp_path / "fresh", BASE, design=["rademacher", "gaussian"])
    )
    assert xr.open_zarr(tmp_path / "grown").design.values.tolist() == ["rademacher", "gaussian"]


def test_a_metric_added_to_part_of_a_store_is_said_to_be_lacking_in_the_rest(tmp_path, capsys):
    more = [*SPEC["metrics"], "train_loss"]
    fill(tmp_path, n=[20, 30])
    with running(tmp_path, metrics=more) as (_, missing):
        assert [request.variables for request in missing] == [("response_power", "train_loss")]
    assert fill(tmp_path, metrics=more) == 6
    assert survey(tmp_path).lacking == {"response_power": 6, "train_loss": 6}
    assert "may lack response_power, train_loss" in open_sweep(tmp_path).attrs["notes"]
    assert "may lack response_power, train_loss" in capsys.readouterr().err
    assert fill(tmp_path, n=[20, 30]) == 0
    assert fill(tmp_path, n=[20, 30], metrics=more) == 6
    assert open_sweep(tmp_path).attrs["notes"] == "[]"


def test_a_solver_that_is_not_repeatable_takes_a_new_metric_only_if_redone(tmp_path):
    with running(tmp_path) as (held, missing):
        held.mark_unrepeatable("omp")
        held.commit(missing)
    fill(tmp_path)
    assert "omp is not repeatable" in open_sweep(tmp_path).attrs["notes"]
    before = files(tmp_path)
    with pytest.raises(InputError, match=r"not repeatable, so train_loss cannot .* --redo omp"):
        fill(tmp_path, metrics=["train_loss"], era=1)
    assert files(tmp_path) == before
    assert fill(tmp_path, metrics=["train_loss"], redo=["omp"], era=1) == 6


def test_a_redo_leaves_the_others_alone_and_ends_older_datasets(tmp_path):
    fill(tmp_path, solvers=["omp", IHT])
    ds, others = open_sweep(tmp_path), {k: v for k, v in files(tmp_path).items() if "/c.0.0" in k}
    assert fill(tmp_path, solvers=[IHT | {"step": 0.02}], seeds=4, redo=["slow"], era=1) == 4
    assert others.items() <= files(tmp_path).items()
    assert len(finished(tmp_path, {"slow": 1}, plain=True)) == 2 * (6 + 4)
    assert not verify(tmp_path)
    with pytest.raises(InputError, match=r"'slow' .* redone .* open it again"):
        ds.compute()
    with pytest.raises(InputError, match="unknown solver 'opm'; did you mean 'omp'"):
        fill(tmp_path, redo=["opm"])


def test_drop_takes_labels_or_entries_and_asks_only_at_a_terminal(bench):
    fill(bench.store, solvers=[{"name": "iht", "step": [0.1, 0.2]}, "omp", "ols", "htp"])
    kept = {trial for trial in finished(bench.store) if trial[1] == "omp"}
    assert drop(bench.store, "iht") == ["iht(step=0.1)", "iht(step=0.2)"]
    assert not (bench.store / "step").exists()
    assert "dropped htp" in bench.command("drop", bench.store, "--solver", "htp").ends_with(0)
    for answer, status in [("n", 1), ("y", 0)]:
        asked = bench.fork(at_a_terminal, ["drop", str(bench.store), "--solver", "ols"], answer)
        assert "Delete every trial of ols" in asked.ends_with(status)
    assert finished(bench.store, plain=True) == kept
    assert not verify(bench.store)
    with pytest.raises(InputError, match="no solver"):
        drop(bench.store, "omp")


def test_the_table_of_revisions_is_the_solvers_own():
    found = (getattr(solvers, name) for name in solvers.__all__)
    revised = {s.name: s.revision for s in found if isinstance(s, Solver) and s.revision > 1}
    assert revised == REVISIONS


def test_a_plug_ins_source_is_kept_as_text(bench):
    run(bench.spec, bench.store, workers=1, progress=False)
    text = (bench.folder / "scripted.py").read_text()
    (bench.folder / "scripted.py").unlink()
    assert read_sources(bench.store) == {"solver scripted": {"scripted.py": text}}
