"""The default scheduler, where it adds child processes."""

import os
import subprocess
import sys
import threading
import time

import numpy as np
import psutil
import xarray as xr
from sweeps import SMALL

from sparsesweep.pipeline import open_sweep, read_failures, run
from sparsesweep.pipeline.model.status import Status

SPEC = SMALL | {"seeds": 6, "seeds_per_chunk": 1, "s": 3}


def after_a_child_joins(folder):
    """A solver's first step, which holds the driver's own thread until a child has had a trial."""
    driver, flag = os.getpid(), folder / "child"

    def wait():
        if os.getpid() != driver:
            flag.touch()
        deadline = time.monotonic() + 120
        while not flag.exists() and time.monotonic() < deadline:
            time.sleep(0.02)
        return os.getpid() != driver

    return wait


def seeded(A, y, s):
    np.random.seed(y.view(np.uint32))  # noqa: NPY002
    time.sleep(0.01)
    print("talkative")
    return np.random.randn(A.shape[1])  # noqa: NPY002


def test_a_plugin_with_global_state_gives_the_same_on_any_number_of_workers(tmp_path):
    wait, before = after_a_child_joins(tmp_path), psutil.Process().children()
    solver = {"label": "f", "call": lambda A, y, s: (wait(), seeded(A, y, s))[1]}
    two = run(SPEC | {"solvers": [solver]}, tmp_path / "two", workers=2, progress=False)
    assert (tmp_path / "child").exists()
    assert psutil.Process().children() == before
    one = run(SPEC | {"solvers": [solver]}, tmp_path / "one", workers=1, progress=False)
    xr.testing.assert_identical(one, two)


def test_a_chunk_that_kills_its_process_fails_and_the_rest_finish(tmp_path):
    wait, victim = after_a_child_joins(tmp_path), tmp_path / "victim"

    def crash(A, y, s):
        if wait():
            if not victim.exists():
                victim.write_bytes(y.tobytes())
            if victim.read_bytes() == y.tobytes():
                os._exit(9)
        return np.zeros(A.shape[1])

    status = run(SPEC | {"solvers": [crash]}, tmp_path / "s", workers=2, progress=False).status
    assert sorted(status.values.ravel()) == [Status.DONE] * 5 + [Status.FAILED]
    assert "KilledWorker" in read_failures(tmp_path / "s")[0].error


def test_a_plugin_that_cannot_be_sent_runs_on_one_core(tmp_path, capsys):
    lock = threading.Lock()

    def guarded(A, y, s):
        with lock:
            return np.zeros(A.shape[1])

    ds = run(SPEC | {"solvers": [guarded]}, tmp_path / "s", workers=2, progress=False)
    assert (ds.status == Status.DONE).all()
    assert "working on one core" in capsys.readouterr().err


def test_a_script_needs_no_main_guard(tmp_path):
    script = f"""
import os, time
from sparsesweep.pipeline import run
print("started")
driver = os.getpid()
def solve(A, y, s):
    if os.getpid() != driver:
        open("child", "w").close()
    while not os.path.exists("child"):
        time.sleep(0.02)
    return A[0]
run({SPEC} | {{"solvers": [solve]}}, "s", workers=2)
"""
    (tmp_path / "script.py").write_text(script)
    said = subprocess.check_output([sys.executable, "script.py"], cwd=tmp_path, timeout=120)
    assert said.split() == [b"started"]
    assert (open_sweep(tmp_path / "s").status == Status.DONE).all()
