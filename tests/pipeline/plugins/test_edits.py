"""Results from before and after an edit never mix, and a replay is the stored trial."""

import numpy as np
import pytest
import xarray as xr
from sweeps import SMALL, changed, compute, experiment, points
from sweeps import sweep as sweep_on

from sparsesweep.pipeline import open_sweep, read_failures, replay, summarize, verify
from sparsesweep.pipeline.execution.checks import disagreement, telling
from sparsesweep.pipeline.io.documents import parse_yaml
from sparsesweep.pipeline.model.status import Status
from sparsesweep.pipeline.model.trials import Request
from sparsesweep.pipeline.trial import run_trials
from sparsesweep.solvers import InputError, omp

SOURCE = """from pathlib import Path
import numpy as np
from config import STEPS

GAIN = 1.0

def solve(A, y, s):
    return GAIN * float(Path("gain.txt").read_text()) * (A.T @ y) / STEPS

def other(A, y, s):
    return np.zeros(A.shape[1])

def guess(A, y, s):
    return np.random.randn(A.shape[1])

def draw(rng, n, d):
    return GAIN * rng.random((n, d))

def signal(rng, d, s_star):
    return GAIN * rng.random(d)

def noise(rng, n):
    return GAIN * rng.random(n)

def size(trial):
    return GAIN * trial.estimate.sum()
"""
MINE = {"label": "mine", "call": "mine.py:solve"}


def sweep(store, spec=SMALL, **changes):
    return sweep_on(store, spec, workers=1, **changes)


@pytest.fixture
def edit(tmp_path, monkeypatch):
    def replace(name, old, new):
        (tmp_path / name).write_text((tmp_path / name).read_text().replace(old, new))

    (tmp_path / "mine.py").write_text(SOURCE)
    (tmp_path / "config.py").write_text("STEPS = 30")
    (tmp_path / "gain.txt").write_text("1")
    monkeypatch.chdir(tmp_path)
    return replace


@pytest.mark.parametrize("seeds", [6, 9])
@pytest.mark.parametrize("change", [("config.py", "30", "300"), ("gain.txt", "1", "1.0001")])
def test_an_edit_is_refused_and_never_blocks_another_solvers_replay(edit, change, seeds):
    spec = changed(SMALL, solvers=["omp", MINE, {"call": "mine.py:other"}], seeds=seeds)
    sweep("s", spec, seeds=6)
    edit(*change)
    with pytest.raises(InputError, match=r"'mine'.*--redo"):
        sweep("s", spec)
    with pytest.raises(InputError, match="mine"):
        replay("s", spec, seed=0, solver="mine")
    assert replay("s", spec, seed=0, solver="omp")["estimates"].any()
    if change[0] == "gain.txt":
        assert not replay("s", spec, seed=0, solver="other")["estimates"].any()


def test_an_edit_to_a_comment_or_to_another_solver_is_accepted(edit):
    spec = changed(SMALL, solvers=[MINE, {"call": "mine.py:other"}])
    sweep("s", spec)
    edit("mine.py", "np.zeros", "np.ones")
    edit("mine.py", "def solve(A, y, s):", 'def solve(A, y, s):  # fast\n    """Correlate."""')
    assert replay("s", spec, seed=0, solver="mine")["estimates"].any()
    xr.testing.assert_equal(*(sweep(store, solvers=[MINE], seeds=9) for store in ("s", "fresh")))


@pytest.mark.parametrize(
    "keys",
    [
        {"design": {"call": "mine.py:draw"}},
        {"signal": {"call": "mine.py:signal"}},
        {"noise": {"call": "mine.py:noise"}},
        {"metrics": [{"call": "mine.py:size"}]},
    ],
)
def test_every_role_is_guarded_alike(edit, keys):
    edit("mine.py", "GAIN = 1.0", 'GAIN = float(Path("gain.txt").read_text())')
    sweep("s", **keys)
    edit("gain.txt", "1", "2")
    with pytest.raises(InputError, match=r"was .* and is now"):
        sweep("s", **keys)
    edit("mine.py", "GAIN = float", "GAIN = 0.5 * float")
    with pytest.raises(InputError, match="has been edited"):
        sweep("s", **keys)


def test_after_an_edit_and_a_new_label_the_stored_spec_still_runs(edit):
    first = sweep("s", solvers=["omp", MINE])
    edit("mine.py", "1.0", "2.0")
    sweep("s", solvers=["omp", MINE | {"label": "mine2"}])
    ds = open_sweep("s").compute()
    xr.testing.assert_equal(ds.sel(solver=["mine", "omp"]), first)
    assert (ds.l2_error.sel(solver="mine2") != ds.l2_error.sel(solver="mine")).all()
    again = sweep("again", parse_yaml(ds.attrs["spec"]))
    xr.testing.assert_equal(again, ds.sel(solver=["mine2", "omp"]))


def test_a_plugin_that_never_worked_is_mended_under_its_label(edit):
    edit("mine.py", "GAIN * float", "GAINS * float")
    assert (sweep("s", solvers=["omp", MINE]).status.sel(solver="mine") == Status.FAILED).all()
    edit("mine.py", "GAINS", "GAIN")
    xr.testing.assert_equal(*(sweep(store, solvers=["omp", MINE]) for store in ("s", "fresh")))
    assert not read_failures("s")
    assert not verify("s")


@pytest.mark.parametrize(
    "keys",
    [
        {"solvers": [MINE]},
        {"design": {"call": "mine.py:draw"}},
        {"design": "file", "matrix": "A.npy"},
    ],
)
def test_a_pin_that_no_longer_holds_is_refused_with_the_new_hash(edit, keys):
    np.save("A.npy", np.eye(30, 20))
    first = sweep("s", **keys)
    spec = parse_yaml(first.attrs["spec"])
    xr.testing.assert_equal(sweep("again", spec), first)
    np.save("A.npy", 2 * np.eye(30, 20))
    edit("mine.py", "1.0", "2.0")
    with pytest.raises(InputError, match=r"does not have the sha256 .* but [0-9a-f]{64};"):
        sweep("later", spec)


def test_a_solver_on_the_global_generator_replays(edit):
    spec = changed(SMALL, solvers=[{"call": "mine.py:guess"}])
    stored = sweep("s", spec).l2_error.sel(seed=4, s=3).item()
    found = replay("s", spec, seed=4, s=3)
    assert np.linalg.norm(found["estimates"] - found["x"]) == pytest.approx(stored)


def test_a_replay_that_would_differ_is_refused(edit):
    edit("mine.py", "np.random.randn", "np.random.default_rng().standard_normal")
    sweep("s", spec := changed(SMALL, solvers=[{"call": "mine.py:guess"}]))
    with pytest.raises(InputError, match="not repeatable"):
        replay("s", spec, seed=0)


def test_state_that_a_plugin_keeps_is_not_an_edit(tmp_path):
    calls = []

    def counting(A, y, s):
        calls.append(s)
        return np.zeros(A.shape[1])

    sweep(tmp_path / "s", solvers=[counting])
    assert (sweep(tmp_path / "s", solvers=[counting], seeds=12).status == Status.DONE).all()


def test_reading_a_store_never_runs_its_plugins(edit, tmp_path):
    sweep("s", solvers=["omp", MINE], metrics=["default", {"call": "mine.py:size"}])
    (tmp_path / "mine.py").write_text("open('ran', 'w').close()")
    assert open_sweep("s")["size"].sel(solver="mine").notnull().all()
    assert replay("s", seed=0)["solver"].tolist() == ["omp"]
    with pytest.raises(InputError, match="give the spec"):
        replay("s", seed=0, solver="mine")
    assert not (tmp_path / "ran").exists()


def stored_by(solver, **keys):
    found = experiment(solvers=[{"label": "mine", "call": solver}], seeds=40, **keys)
    request = Request(points(found)[0], range(40), "mine")
    return telling(found.grid, [(request, run_trials(found, [request])[0])], 8)


def verdict(solver, samples, **keys):
    found = experiment(solvers=[{"label": "mine", "call": solver}], **keys)
    return disagreement(found, samples, seconds=60)


def test_what_another_processor_might_change_is_passed_over():
    def chaotic(A, y, s, shift=0.0):
        return np.random.default_rng((y * (1 + shift)).view(np.uint64)).random(A.shape[1])

    assert not verdict(lambda A, y, s: chaotic(A, y, s, 4e-16), stored_by(chaotic))
    exact = stored_by(lambda A, y, s: omp(A, y, s), sigma2=0)
    assert not verdict(lambda A, y, s: omp(A, y, s).coef * (1 + 1e-8), exact, sigma2=0)
    assert "is now" in verdict(lambda A, y, s: omp(A, y, s).coef * (1 + 1e-4), exact, sigma2=0)


def test_the_trials_chosen_show_an_edit_that_changes_only_the_hard_ones():
    def patient(A, y, s):
        fit = omp(A, y, s)
        return fit if np.allclose(A @ fit.coef, y) else omp(A, y, 2 * s)

    keys = {"n": 22, "d": 30, "s_star": 5, "sigma2": 0, "s": "s_star"}
    hard = compute(seeds=40, **keys)["omp"].arrays["l2_error"] > 1e-6
    assert 0 < hard.mean() < 0.5
    assert verdict(patient, stored_by(lambda A, y, s: omp(A, y, s), **keys)[:1], **keys)


def test_a_slow_plugin_is_called_once():
    calls = []

    def counting(A, y, s):
        calls.append(s)
        return A.T @ y

    samples = stored_by(counting)
    calls.clear()
    assert not disagreement(
        experiment(solvers=[{"label": "mine", "call": counting}]), samples, None, 0
    )
    assert len(calls) == 1


def test_a_solver_that_has_become_random_is_not_taken_for_rounding():
    def noisy(A, y, s):
        return A.T @ y + np.random.default_rng().random(A.shape[1])

    assert verdict(noisy, stored_by(lambda A, y, s: A.T @ y))


def test_a_problems_options_may_have_the_usual_names(tmp_path):
    def problem(rng, n, s_star, noise, snr_db):
        A, x = rng.standard_normal((n, 12)), 1.0 * (np.arange(12) < min(s_star, 3))
        return A, A @ x + noise * rng.standard_normal(n), x

    keys = dict.fromkeys(["design", "n", "d", "s_star", "sigma2"]) | {"s": "s_star"}
    options = {"call": problem, "n": [30, 40], "s_star": [1, 2], "noise": 0.01, "snr_db": [1, 2]}
    ds = sweep(tmp_path / "s", problem=options, **keys)
    assert {*ds.recovered.dims} == {"solver", "n", "s_star", "snr_db", "seed"}
    assert (ds.recovered == 1).all()
    assert np.isfinite(ds.bic).all()
    found = replay(
        tmp_path / "s", changed(SMALL, problem=options, **keys), n=40, s_star=2, snr_db=1, seed=0
    )
    assert (found["A"].shape, found["s"]) == ((40, 12), 2)
    with pytest.raises(InputError, match="option s_star is 4, but its s_star is 3"):
        sweep(tmp_path / "t", problem=options | {"s_star": 4}, **keys)


def test_a_metric_that_is_true_or_false_gets_the_interval_of_a_probability(tmp_path):
    def hit(trial):
        return {*trial.true_support} <= {*trial.support}

    ds = sweep(tmp_path / "s", metrics=["recovered", hit], n=[10, 60], seeds=16)
    columns = ["mean", "ci_low", "ci_high"]
    xr.testing.assert_allclose(summarize(ds, "hit")[columns], summarize(ds, "recovered")[columns])
