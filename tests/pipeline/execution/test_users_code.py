"""Plug-ins that crash, hang or crawl, with default settings and real processes."""

import os
import shlex
import signal
import subprocess
import sys
import textwrap
import threading
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from faults.bench import SCRIPTED
from faults.children import impatient_run, is_gone, wait_until
from sweeps import SMALL

from sparsesweep.common.errors import InputError
from sparsesweep.pipeline import open_sweep, read_failures, run
from sparsesweep.pipeline.model.status import Status

SPEC = SMALL | {"s": 3}
#: The slow import must not count towards `timeout`. The hang never lets another thread run.
UNRULY = """
import ctypes, itertools, pathlib, sys, time, zlib
time.sleep(1.2 * pathlib.Path(__file__).with_name("faults").exists())

def solve(A, y, s):
    key, here = zlib.crc32(y.tobytes()), pathlib.Path(__file__).parent
    with (here / "calls").open("a") as log:
        print(f"{key}:0", file=log)
    if (here / "faults").exists():
        crash, hang, leave = map(int, (here / "faults").read_text().split())
        if key == crash:
            ctypes.string_at(0)
        if key == hang:
            sum(itertools.repeat(0))
        if key == leave:
            sys.exit(3)
    return A.T @ y / len(y)
"""


def test_a_crash_a_hang_and_an_exit_each_cost_one_named_trial(bench):
    (bench.folder / "mine.py").write_text(UNRULY)
    given = {"solvers": ["omp", {"label": "mine", "call": "mine.py:solve"}], "seeds": 300}
    whole = run(bench.write_spec(**given), bench.folder / "whole", workers=1, progress=False)
    keys = bench.calls[-300:]
    bench.order("faults", keys[7], keys[150], keys[299])
    bench.write_spec(**given, timeout=1)
    said = bench.run().ends_with(1)
    errors = {failure.seeds[0]: failure.error for failure in read_failures(bench.store)}
    assert errors.keys() == {7, 150, 299}
    assert "Crash: the process died in the solver, with SIGSEGV" in errors[7]
    assert "Timeout: the solver did not return within 1 s" in errors[150]
    found = open_sweep(bench.store).l2_error
    failed = (found.solver == "mine") & found.seed.isin(list(errors))
    xr.testing.assert_equal(found, whole.l2_error.where(~failed))

    (bench.folder / "faults").unlink()
    lines = said.splitlines()
    command = shlex.split(lines[1 + lines.index(f"failed: mine seed=7: {errors[7]}")])
    assert command[:2] == ["sparsesweep", "replay"]
    bench.command(*command[1:]).ends_with(0)
    assert bench.calls[-1] == keys[7]


def test_ctrl_c_keeps_finished_calls_and_fast_solvers_do_not_wait(bench):
    bench.write_spec(solvers=[SCRIPTED, "omp"], seeds=400)
    bench.order("sleep", 0.1)
    driver = bench.run("--workers", 2)
    driver.until(lambda: len({bench.callers(trial)[-1] for trial in bench.calls[20:]}) == 2)
    family = driver.family()
    os.killpg(driver.pid, signal.SIGINT)  # as a terminal does
    assert "interrupted" in driver.ends_with(130)
    wait_until(lambda: all(map(is_gone, family)))
    assert "Warning" not in driver.output
    done = (open_sweep(bench.store).status == Status.DONE).sum("seed")
    assert done.sel(solver="omp") == 400
    assert done.sel(solver="scripted") >= len(set(bench.calls)) - 2


def test_a_hang_is_named_and_does_not_outlive_a_killed_driver(bench, unbroken):
    bench.order("hold", unbroken.trials[6])
    driver = bench.fork(impatient_run, bench.spec, bench.store)
    driver.until(lambda: "--where seed=6" in driver.output)
    assert "slow: scripted seed=6: one call of the solver has taken" in driver.output
    family = driver.family()
    assert bench.callers(unbroken.trials[6])[0] in [process.pid for process in family[1:]]
    driver.send(signal.SIGKILL)
    wait_until(lambda: all(map(is_gone, family)))


def test_a_script_needs_no_guard_and_its_plug_ins_run_as_they_would_in_it(tmp_path):
    """NumPy comes through PYTHONPATH, and the plug-in's file sets a library's state."""
    (tmp_path / "modules").mkdir()
    for found in Path(np.__file__).parent.parent.glob("numpy*"):
        (tmp_path / "modules" / found.name).symlink_to(found)
    plugin = """
        import os
        import numpy as np
        np.set_printoptions(precision=3)

        def solve(A, y, s):
            assert np.get_printoptions()["precision"] == 3 and "modules" in np.__file__
            print("pid", os.getpid())
            return np.random.randn(A.shape[1])
    """
    script = f"""
        import os
        from sparsesweep.pipeline import run
        print("driver", os.getpid(), flush=True)
        solvers = [{{"call": "mine.py:solve"}}, {{"label": "f", "call": lambda A, y, s: A[0]}}]
        spec = {SPEC} | {{"solvers": solvers}}
        two = run(spec, "two", workers=2)
        print("alone")
        assert (two.status == 1).all() and two.equals(run(spec, "one", workers=1))
        run(spec, "two", workers=1)
    """
    (tmp_path / "mine.py").write_text(textwrap.dedent(plugin))
    (tmp_path / "script.py").write_text(textwrap.dedent(script))
    env = os.environ | {"PYTHONPATH": str(tmp_path / "modules")}
    said = subprocess.check_output([sys.executable, "script.py"], cwd=tmp_path, env=env, text=True)
    (first, *apart), alone = (part.strip().splitlines() for part in said.split("alone"))
    assert said.count("driver") == 1
    assert len(apart) >= 6
    assert set(alone) == {first.replace("driver", "pid")}
    assert not set(alone) & set(apart)


def test_a_function_that_relies_on_its_script_stays_in_it(tmp_path, capsys):
    solver = {"label": "f", "call": lambda A, y, s: A[0] / np.get_printoptions()["precision"]}
    with np.printoptions(precision=3):
        two = run(SPEC | {"solvers": [solver]}, tmp_path / "two", workers=2, progress=False)
        one = run(SPEC | {"solvers": [solver]}, tmp_path / "one", workers=1, progress=False)
    assert "gives other results in a new process" in capsys.readouterr().err
    xr.testing.assert_equal(one, two)


def test_one_worker_refuses_a_timeout(tmp_path):
    spec = SPEC | {"solvers": [{"label": "f", "call": lambda A, y, s: A[0]}], "timeout": 5}
    with pytest.raises(InputError, match="timeout needs a process that can be killed"):
        run(spec, tmp_path / "s", workers=1)


def test_a_plug_in_that_cannot_be_sent_runs_on_one_core(tmp_path, capsys):
    lock = threading.Lock()

    def guarded(A, y, s):
        with lock:
            return np.zeros(A.shape[1])

    ds = run(SPEC | {"solvers": [guarded]}, tmp_path / "s", workers=2, progress=False)
    assert (ds.status == Status.DONE).all()
    assert "working on one core" in capsys.readouterr().err
