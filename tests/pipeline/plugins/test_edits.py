"""The user's own solver: how it is called, and when it counts as changed."""

import functools
import os
import subprocess
import sys

import numpy as np
import pytest
import xarray as xr
from ruamel.yaml import YAML
from sklearn.linear_model import Lasso, OrthogonalMatchingPursuit
from sweeps import SMALL, sweep

from sparsesweep.pipeline import open_sweep, read_failures, replay, verify
from sparsesweep.pipeline.model.status import Status
from sparsesweep.pipeline.plugins.loading import load_plugin
from sparsesweep.solvers import InputError, omp

SOURCE = """import numpy as np
import neighbour

GAIN = 1.0

def inner(A, y):
    return neighbour.scale(A.T @ y)

def solve(A, y, s):
    return GAIN * inner(A, y)

def other(A, y, s):
    return np.zeros(A.shape[1])
"""
NEIGHBOUR = "def scale(x):\n    return x / 30\n"
LOWER_BOUND = {"design": "lower_bound", "epsilon": 0.5}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    (tmp_path / "mine.py").write_text(SOURCE)
    (tmp_path / "neighbour.py").write_text(NEIGHBOUR)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def wrapped(A, y, s):
    norms = np.linalg.norm(A, axis=0)
    model = OrthogonalMatchingPursuit(n_nonzero_coefs=s, fit_intercept=False)
    return model.fit(A / norms, y).coef_ / norms


def vandal(A, y, s):
    A[:], y[:] = 0, 0
    return np.zeros(A.shape[1])


@pytest.mark.parametrize("design", [LOWER_BOUND, {}])
def test_a_plugin_sees_the_same_problem_and_cannot_alter_it(tmp_path, design):
    solvers = [{"label": "a", "call": vandal}, "omp", wrapped, lambda A, y, s: omp(A, y, s)]
    ds = sweep(tmp_path / "s", solvers=solvers, **design)
    alone = sweep(tmp_path / "alone", **design).sel(solver="omp", drop=True)
    xr.testing.assert_equal(ds.sel(solver="omp", drop=True), alone)
    xr.testing.assert_allclose(ds.sel(solver="<lambda>", drop=True), alone, rtol=1e-9)
    xr.testing.assert_allclose(
        ds.sel(solver="wrapped", drop=True).drop_vars("iterations"), alone.drop_vars("iterations")
    )


@pytest.mark.parametrize(
    ("result", "message"),
    [
        (np.zeros(19), "returned shape (19,), not (20,)"),
        (np.full(20, np.nan), "holds NaN"),
        (np.ones(20) * 1j, "is complex"),
        (None, "returned None"),
        ((np.zeros(20), [1]), "not an array of numbers"),
    ],
)
def test_a_bad_result_is_a_failed_trial(tmp_path, capsys, result, message):
    ds = sweep(tmp_path / "s", solvers=["omp", {"label": "bad", "call": lambda A, y, s: result}])
    assert (ds.status.sel(solver="bad") == Status.FAILED).all()
    assert (ds.status.sel(solver="omp") == Status.DONE).all()
    assert ds.recovered.sel(solver="bad").isnull().all()
    assert message in read_failures(tmp_path / "s")[0].error
    assert message in capsys.readouterr().err


def test_a_design_that_raises_fails_its_trials(tmp_path):
    def design(rng, n, d):
        A = rng.standard_normal((n, d))
        return A if A[0, 0] > 0 else A.T

    failed = sweep(tmp_path / "s", design=design, seeds=20).status == Status.FAILED
    assert 0 < failed.sum() < 20
    (failure,) = read_failures(tmp_path / "s")
    assert failure.seeds == np.flatnonzero(failed).tolist()
    assert "not (n, d) = (30, 20)" in failure.error


def test_a_list_sweeps_an_option(tmp_path):
    def constant(A, y, s, value):
        return np.full(A.shape[1], value)

    ds = sweep(tmp_path / "s", solvers=[{"call": constant, "value": [0, 9]}, "omp"], signal="flat")
    np.testing.assert_array_equal(ds.value, [0, 9, np.nan])
    np.testing.assert_array_equal(ds.linf_error.max(["seed", "s"])[:2], [1, 9])
    np.testing.assert_array_equal(xr.open_zarr(tmp_path / "s").coords["value"], ds.value)


@pytest.mark.parametrize("call", ["mine.py:solve", "mine:solve"])
@pytest.mark.parametrize(
    ("file", "old", "new", "counts"),
    [
        ("mine.py", "GAIN = 1.0", "GAIN = 2.0", True),
        ("mine.py", "A.T @ y", "A.T @ -y", True),
        ("neighbour.py", "30", "300", True),
        ("mine.py", "np.zeros", "np.ones", False),
        ("mine.py", "def other", "def more():\n    pass\n\ndef other", False),
    ],
)
def test_only_edits_that_reach_the_function_change_its_hash(folder, call, file, old, new, counts):
    before = load_plugin(call, folder).sha256
    (folder / file).write_text((folder / file).read_text().replace(old, new))
    assert (load_plugin(call, folder).sha256 != before) == counts


def test_an_edited_plugin_needs_a_new_label_and_then_only_it_is_computed(folder):
    first = sweep("s", solvers=["omp", {"label": "mine", "call": "mine.py:solve"}])
    stamps = {file: file.stat().st_mtime_ns for file in (folder / "s/l2_error").glob("c*")}
    (folder / "mine.py").write_text(SOURCE.replace("1.0", "2.0"))
    with pytest.raises(InputError, match=r"'mine' has been edited.*new label"):
        sweep("s", solvers=["omp", {"label": "mine", "call": "mine.py:solve"}])
    sweep("s", solvers=["omp", {"label": "mine2", "call": "mine.py:solve"}])
    assert stamps == {file: file.stat().st_mtime_ns for file in stamps}
    ds = open_sweep("s").compute()
    xr.testing.assert_equal(ds.sel(solver=["mine", "omp"]), first)
    assert (ds.l2_error.sel(solver="mine2") != ds.l2_error.sel(solver="mine")).all()


def test_a_plugin_that_never_worked_is_mended_under_its_label(folder):
    solvers = ["omp", {"label": "mine", "call": "mine.py:solve"}]
    (folder / "mine.py").write_text(SOURCE.replace("GAIN *", "GAINS *"))
    assert (sweep("s", solvers=solvers).status.sel(solver="mine") == Status.FAILED).all()
    (folder / "mine.py").write_text(SOURCE)
    xr.testing.assert_identical(sweep("s", solvers=solvers), sweep("fresh", solvers=solvers))
    assert not read_failures("s")
    assert not verify("s")


def test_chunks_that_the_former_code_left_without_a_status_are_not_kept(folder):
    solvers = [{"label": "mine", "call": "mine.py:solve"}]
    sweep("s", solvers=solvers)
    for file in (folder / "s/status").glob("c.*"):
        file.unlink()
    (folder / "mine.py").write_text(SOURCE.replace("GAIN *", "2 / int(y[0] > 0) *"))
    ds = sweep("s", solvers=solvers)
    assert {*ds.status.values.ravel()} == {Status.DONE, Status.FAILED}
    xr.testing.assert_identical(ds, sweep("fresh", solvers=solvers))
    raw = [xr.open_zarr(store).l2_error for store in ("s", "fresh")]
    xr.testing.assert_equal(*raw)


@pytest.mark.parametrize(
    "keys",
    [
        {"solvers": [{"call": "mine.py:solve"}]},
        {"design": {"call": "mine.py:draw"}},
        {"design": "file", "matrix": "A.npy"},
    ],
)
def test_the_stored_spec_reruns_only_what_was_run(folder, keys):
    def save(gain):
        draw = "def draw(rng, n, d):\n    return GAIN * rng.random((n, d))\n"
        (folder / "mine.py").write_text(SOURCE.replace("1.0", str(gain)) + draw)
        np.save("A.npy", gain * np.eye(30, 20))

    save(1)
    first = sweep("s", **keys)
    spec = YAML(typ="safe").load(first.attrs["spec"])
    xr.testing.assert_identical(sweep("again", spec), first)
    save(2)
    with pytest.raises(InputError, match="does not have the sha256"):
        sweep("later", spec)


def test_a_callable_is_hashed_with_all_that_it_reaches(tmp_path):
    def cell(text):  # as a notebook defines it, with no file behind it
        namespace = {"__name__": "__main__"}
        exec(text, namespace)
        return namespace["f"]

    text = "import numpy as np\nP = {'a': 1}\nclass K:\n def g(self): return 2\n"
    text += "W = np.ones(3)\ndef f(A, y, s, k=4): return P['a'] * K().g() * W * np.sin(5)"
    edits = ["'a': 1", "return 2", "ones(3", "k=4", "sin(5"]
    functions = [cell(text), *(cell(text.replace(e, e + "0")) for e in edits)]
    functions += [functools.partial(wrapped, s=k) for k in (1, 2)]
    functions += [(lambda m: lambda A, y, s: m.fit(A, y).coef_)(Lasso(a)) for a in (1, 2)]
    hashes = [load_plugin(function, tmp_path).sha256 for function in functions]
    assert len(set(hashes)) == len(functions)
    assert load_plugin(cell("\n\n" + text), tmp_path).sha256 == hashes[0]


def test_a_callables_hash_is_the_same_in_every_process(tmp_path):
    script = """
import logging, threading, numba, sklearn.linear_model as lm
from sparsesweep.pipeline.plugins.loading import load_plugin
LOCK, MODEL, LOG = threading.Lock(), lm.Lasso(), logging.getLogger()
@numba.njit
def fast(x): return x
def f(A, y, s): return LOCK, MODEL, LOG, fast, s in {"a", "b", "c"}
print(load_plugin(f, ".").sha256)
"""
    command = [sys.executable, "-c", script]
    hashes = [
        subprocess.check_output(command, env=os.environ | {"PYTHONHASHSEED": k}) for k in "12"
    ]
    assert hashes[0] == hashes[1]


def test_state_that_a_plugin_keeps_is_not_an_edit(tmp_path):
    calls = []

    def counting(A, y, s):
        calls.append(s)
        return np.zeros(A.shape[1])

    sweep(tmp_path / "s", solvers=[counting])
    sweep(tmp_path / "s", solvers=[counting], seeds=12)
    assert len(calls) == 12 * len(SMALL["s"])


def test_reading_a_store_never_runs_its_plugins(folder):
    spec = SMALL | {"solvers": ["omp", {"call": "mine.py:solve"}]}
    sweep("s", spec)
    found = replay("s", spec, seed=0, solver="solve", s=2)
    np.testing.assert_allclose(found["estimates"], found["A"].T @ found["y"] / 30)
    (folder / "mine.py").write_text("open('ran', 'w').close()")
    assert open_sweep("s").l2_error.notnull().all()
    assert replay("s", seed=0)["solver"].tolist() == ["omp"]
    with pytest.raises(InputError, match="give the spec"):
        replay("s", seed=0, solver="solve")
    assert not (folder / "ran").exists()


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"call": "mine.py"}, "file.py:function"),
        ({"call": "absent.py:f"}, "there is no file"),
        ({"call": "absent:f"}, "No module named 'absent'"),
        ({"call": "mine.py:absent"}, "has no function 'absent'"),
        ({"call": "mine.py:solve", "alpha": 1}, "unexpected keyword argument 'alpha'"),
        ({"call": "broken.py:f"}, r"ZeroDivisionError.*broken.py, line 1"),
    ],
)
def test_a_bad_call_is_refused_before_any_work(folder, entry, message):
    (folder / "broken.py").write_text("1 / 0")
    with pytest.raises(InputError, match=message):
        sweep("s", solvers=[entry])
    assert not (folder / "s").exists()
