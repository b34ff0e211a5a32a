"""A run recomputes stored trials, so that changes which no source shows are refused too."""

import numpy as np
import pytest
import xarray as xr
from sweeps import SMALL

from sparsesweep.common.errors import InputError
from sparsesweep.pipeline import open_sweep, run
from sparsesweep.pipeline.model.status import Status
from sparsesweep.solvers.api import Solver

CODE = """
import pathlib, time
import numpy as np
HERE = pathlib.Path(__file__).parent
ON_IMPORT = np.random.default_rng()
PRIVATE = ON_IMPORT.random()

def number(name):
    return float((HERE / name).read_text())

def solve(A, y, s, power=1):
    with (HERE / "calls").open("a") as log:
        log.write(".")
    return number("step") ** power * A.T @ y / len(y)

def design(rng, n, d):
    return number("scale") * rng.standard_normal((n, d))

def score(trial):
    return number("scale")

def lucky(A, y, s):
    return np.random.default_rng().standard_normal(A.shape[1])

def private(A, y, s):
    time.sleep(0.1)
    return PRIVATE * A[0]

def stateful(rng, n, d):
    return ON_IMPORT.standard_normal((n, d))

def misshapen(rng, n, d):
    return np.ones((d, n))
"""


@pytest.fixture
def go(tmp_path):
    """Run a sweep with the plug-ins above, in this process."""
    (tmp_path / "mine.py").write_text(CODE)
    for name in ("step", "scale"):
        (tmp_path / name).write_text("1")

    def go(store="s", redo=(), keep=(), workers=1, **changes):
        spec = SMALL | {"solvers": ["omp", go.call("solve", label="mine")]} | changes
        options = {"workers": workers, "progress": False, "redo": redo, "keep": keep}
        return run(spec, tmp_path / store, **options).compute()

    go.call = lambda name, **more: {"call": f"{tmp_path}/mine.py:{name}"} | more
    return go


@pytest.mark.parametrize("seeds", [6, 12])
def test_a_changed_data_file_is_refused_until_the_solver_is_redone(go, tmp_path, seeds):
    before = go()
    (tmp_path / "step").write_text("0.5")
    for options in ({}, {"keep": "mine"}):
        with pytest.raises(InputError, match="--redo mine"):
            go(seeds=seeds, **options)
    xr.testing.assert_equal(open_sweep(tmp_path / "s"), before)
    xr.testing.assert_equal(go(seeds=seeds, redo="mine"), go("fresh", seeds=seeds))


def test_an_entry_stands_for_its_swept_labels(go, tmp_path):
    solvers = [go.call("solve", label="mine", power=[0, 1])]  # only the second label will change
    go(solvers=solvers)
    (tmp_path / "step").write_text("0.5")
    with pytest.raises(InputError, match="--redo mine"):
        go(solvers=solvers)
    xr.testing.assert_equal(go(solvers=solvers, redo=["mine"]), go("fresh", solvers=solvers))


def test_a_harmless_edit_is_kept_and_a_harmful_one_is_not(go, tmp_path):
    before = go()
    (tmp_path / "mine.py").write_text(CODE.replace("A.T @ y /", "(y @ A) /"))
    with pytest.raises(InputError, match="--keep mine"):
        go()
    xr.testing.assert_equal(go(keep="mine"), before)
    xr.testing.assert_equal(go(), before)
    for harm in ("0.9", "np.random.default_rng().random()"):
        (tmp_path / "mine.py").write_text(CODE.replace("A.T @ y /", f"{harm} * A.T @ y /"))
        with pytest.raises(InputError, match="--redo mine"):
            go(keep="mine")


@pytest.mark.parametrize("later", [{"solvers": ["omp"]}, {"solvers": ["ols"]}, {"redo": "omp"}])
def test_a_changed_design_is_refused_whichever_solver_would_meet_it(go, tmp_path, later):
    given = {"design": go.call("design"), "solvers": ["omp", "iht"]}
    go(**given)
    (tmp_path / "scale").write_text("2")
    with pytest.raises(InputError, match="is now"):
        go(**given | later)


@pytest.mark.parametrize("later", ["omp", "ols"])
def test_a_changed_metric_is_named_whichever_solver_would_meet_it(go, tmp_path, later):
    go(solvers=["omp"], metrics=[go.call("score")])
    (tmp_path / "scale").write_text("2")
    with pytest.raises(InputError, match=r"score was 1 and is now 2 .* the metric a new label"):
        go(solvers=[later], metrics=[go.call("score")])


def test_a_changed_built_in_solver_is_refused(go, monkeypatch):
    go(solvers=["iht"])
    solve = Solver.solve
    monkeypatch.setattr(Solver, "solve", lambda *a, **k: solve(*a, **k | {"max_iter": 1}))
    with pytest.raises(InputError, match="--redo iht"):
        go(solvers=["iht"])


def test_a_solver_that_is_not_repeatable_is_recorded_and_goes_on(go, capsys):
    first = go(solvers=[go.call("lucky")])
    assert "different answers to one problem" in capsys.readouterr().err
    more = go(solvers=[go.call("lucky")], seeds=9)
    assert (more.status == Status.DONE).all()
    xr.testing.assert_equal(more.isel(seed=slice(6)), first)
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize(
    ("name", "cause"), [("stateful", "not repeatable"), ("misshapen", "shape")]
)
def test_a_faulty_design_is_named_before_anything_is_stored(go, tmp_path, name, cause):
    with pytest.raises(InputError, match=cause):
        go(design=go.call(name), solvers=["omp"])
    assert not (tmp_path / "s").exists()


def test_a_process_that_gives_other_results_stops_the_run(go):
    with pytest.raises(InputError, match="private gives other results in a process on"):
        go(solvers=[go.call("private")], workers=2, seeds=1000)


def test_a_new_metric_solves_only_what_it_needs(go, tmp_path):
    def calls(metrics):
        (tmp_path / "calls").write_text("")
        found = go(seeds=100, s=3, metrics=metrics)
        return found, len((tmp_path / "calls").read_text())

    calls(["l2_error"])
    assert calls(["l2_error", "noise_norm"])[1] <= 10  # the check
    added, count = calls(metrics := ["l2_error", "noise_norm", "train_loss"])
    assert 100 <= count <= 110
    xr.testing.assert_equal(added, go("fresh", seeds=100, s=3, metrics=metrics))
    assert np.isfinite(added.train_loss).all()
