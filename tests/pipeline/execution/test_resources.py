"""Memory, BLAS's threads, and the display in a notebook."""

import io
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from faults.children import limited_run, wait_until
from sweeps import SMALL
from threadpoolctl import threadpool_info, threadpool_limits

from sparsesweep.common.errors import InputError
from sparsesweep.pipeline import forecast, open_sweep, run
from sparsesweep.pipeline.execution import memory
from sparsesweep.pipeline.model.status import Status


def test_large_problems_take_turns_under_a_real_limit(bench):
    """Four matrices of 200 MB, drawn at once, would pass the limit."""
    spec = bench.write_spec(n=2500, d=10_000, seeds=4, solvers=["omp"])
    bench.fork(limited_run, spec, bench.store, 800_000_000).ends_with(0)
    assert (open_sweep(bench.store).status == Status.DONE).all()


@pytest.mark.parametrize("command", [run, forecast])
def test_a_problem_that_cannot_fit_is_refused_first(tmp_path, monkeypatch, command):
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "1000")
    with pytest.raises(InputError, match=r"n = 8,000 and d = 30,000 need .* allows 1\.0 GB"):
        command(SMALL | {"n": [10, 8000], "d": 30_000}, tmp_path / "s")
    assert not (tmp_path / "s").exists()


@pytest.mark.parametrize(
    ("line", "name"),
    [("0::/job/step", "{}/memory.max"), ("4:memory:/job/step", "memory/{}/memory.limit_in_bytes")],
)
def test_a_limit_on_an_outer_control_group_counts(tmp_path, monkeypatch, line, name):
    for group, limit in {"job/step": "max", "job": "123456\n"}.items():
        (file := tmp_path / name.format(group)).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(limit)
    (tmp_path / "own").write_text(f"3:cpu:/other\n{line}\n")
    monkeypatch.setattr(memory, "_CGROUPS", tmp_path)
    monkeypatch.setattr(memory, "_OWN_CGROUPS", tmp_path / "own")
    assert memory.local_memory().most == 123456


def test_overlapping_sweeps_give_blas_its_threads_back(tmp_path):
    """The first starts before the second, and ends while the second is at work."""

    def threads():
        return {library["num_threads"] for library in threadpool_info()}

    def second_sweep():
        wait_until(began.is_set)
        run(SMALL | {"n": 200, "d": 400, "seeds": 500}, tmp_path / "second", progress=False)

    def first(A, y, s):
        began.set()
        wait_until((tmp_path / "second/zarr.json").exists)
        seen.update(threads())
        return A[0]

    began, seen = threading.Event(), set()
    run(SMALL, tmp_path / "warm", progress=False)
    with threadpool_limits(2), ThreadPoolExecutor(1) as pool:
        before, second = threads(), pool.submit(second_sweep)
        run(SMALL | {"solvers": [first]}, tmp_path / "first", workers=1, progress=False)
        second.result()
        assert (seen, threads()) == ({1}, before)
        assert 2 in before


def test_a_notebook_gets_one_line_that_is_redrawn(tmp_path, monkeypatch):
    stream = type("OutStream", (io.StringIO,), {"__module__": "ipykernel.iostream"})()
    monkeypatch.setattr(sys, "stderr", stream)
    solver = {"label": "f", "call": lambda A, y, s: time.sleep(0.02) or A[0]}
    run(SMALL | {"solvers": [solver], "seeds": 30, "s": 3}, tmp_path / "s", workers=1)
    _, shown, _ = stream.getvalue().split("\n")
    assert any("━" in line and "/30 trials" in line for line in shown.split("\r"))
    assert shown.split("\r")[-1].startswith("30 trials done")
