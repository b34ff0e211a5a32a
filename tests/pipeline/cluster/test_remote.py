"""Sweeps on a running scheduler, whose workers are processes that die, pause and differ."""

import signal
import textwrap

import numpy as np
import psutil
import pytest
import xarray as xr
from distributed import Client
from faults.children import is_gone, wait_until
from faults.services import free_port
from sweeps import PAPER, SMALL, changed

from sparsesweep.pipeline import open_sweep, read_failures, run


def start_workers(bench, cluster, count):
    workers = [bench.worker(cluster) for _ in range(count)]
    wait_until(lambda: len(cluster.scheduler.workers) >= count)
    return workers


def run_on(bench, cluster):
    return bench.run("--cluster", cluster.scheduler_address)


@pytest.mark.parametrize("design", ["lower_bound", "gaussian", "file"])
def test_one_thread_two_threads_and_a_cluster_give_the_same_values(bench, cluster, design):
    np.save(matrix := bench.folder / "A.npy", np.random.default_rng(0).standard_normal((30, 20)))
    own = {
        "lower_bound": PAPER | {"epsilon": [0.5, 0.9], "s": [5, 10, 20]},
        "gaussian": {},
        "file": {"design": "file", "matrix": str(matrix), "n": None, "d": None},
    }
    spec = changed(SMALL, sigma2=[0, 0.5], seeds=30, seeds_per_chunk=8, **own[design])
    start_workers(bench, cluster, 2)
    with Client(cluster, set_as_default=False) as client:
        for name, where in enumerate([{"workers": 1}, {"workers": 2}, {"client": client}]):
            run(spec, bench.folder / f"store{name}", progress=False, **where)
        assert client.status == "running"
    for name in ("store1", "store2"):
        xr.testing.assert_equal(
            open_sweep(bench.folder / name), open_sweep(bench.folder / "store0")
        )


def test_a_killed_worker_costs_nothing(bench, cluster, unbroken):
    start_workers(bench, cluster, 2)
    bench.order("hold", trial := unbroken.trials[6])
    driver = run_on(bench, cluster)
    driver.until(lambda: bench.callers(trial))
    child = psutil.Process(bench.callers(trial)[0])
    child.parent().kill()
    wait_until(lambda: is_gone(child))
    bench.order("hold")
    driver.ends_with(0)
    assert unbroken.matches(bench.store)


def test_the_workers_of_a_killed_driver_do_no_harm_to_the_next(bench, cluster, unbroken):
    (old,) = start_workers(bench, cluster, 1)
    bench.order("hold", trial := unbroken.trials[6])
    driver = run_on(bench, cluster)
    driver.until(lambda: bench.callers(trial))
    paused = old.family()
    for process in paused:
        process.suspend()
    driver.kill()
    bench.order("hold")
    bench.run("--workers", 1).ends_with(0)
    bench.order("raise", *unbroken.trials)  # the old worker now fails what the next run finished
    for process in paused:
        process.resume()
    with Client(cluster, set_as_default=False) as client:
        client.submit(int).result()  # its one thread is free again
    assert unbroken.matches(bench.store)


def test_a_crash_and_a_hang_cost_their_trials_and_no_worker(bench, cluster, unbroken):
    (worker,) = start_workers(bench, cluster, 1)
    bench.write_spec(timeout=1)
    bench.order("crash", unbroken.trials[5])
    bench.order("hold", unbroken.trials[11])
    said = run_on(bench, cluster).ends_with(1)
    assert "seed=5: Crash" in said
    assert "seed=11: Timeout" in said
    assert worker.alive
    assert sorted(failure.seeds for failure in read_failures(bench.store)) == [[5], [11]]
    errors = open_sweep(bench.store).l2_error
    xr.testing.assert_equal(errors, unbroken.data.l2_error.where(~errors.seed.isin([5, 11])))
    wait_until(lambda: not any(map(psutil.pid_exists, bench.callers(unbroken.trials[-1]))))


def test_ctrl_c_keeps_the_calls_that_workers_have_finished(bench, cluster):
    start_workers(bench, cluster, 1)
    bench.write_spec(seeds=400)
    bench.order("sleep", 0.05)
    driver = run_on(bench, cluster)
    driver.until(lambda: len(set(bench.calls)) > 12)
    driver.send(signal.SIGINT)
    driver.ends_with(130)
    assert len(set(bench.calls)) - 1 <= bench.trials_done < 400


def test_a_problem_too_large_for_one_worker_runs_beside_it(bench, cluster):
    bench.write_spec(solvers=["omp"], n=400, d=400, seeds=2)
    worker, driver = bench.worker(cluster, "small share"), run_on(bench, cluster)
    driver.until(lambda: len(worker.family()) > 1)
    driver.ends_with(0)
    assert bench.trials_done == 2


@pytest.mark.parametrize(
    ("fault", "joins", "message"),
    [
        ("other version", "before", "runs another sparsesweep"),
        ("other version", "late", "runs another sparsesweep"),
        ("no sparsesweep", "late", "cannot import sparsesweep"),
        ("own disk", "late", "not shared with that host"),
        ("other results", "late", "omp gives other results in a process on"),
        ("little memory", "late", "of memory, but the worker on"),
    ],
)
def test_an_unfit_worker_stops_the_run_before_it_writes(bench, cluster, fault, message, joins):
    bench.write_spec(solvers=["omp"], n=400, d=400)
    if joins == "before":
        bench.worker(cluster, fault)
        wait_until(lambda: cluster.scheduler.workers)
    # This path leads each process into its own current folder, as /tmp does on a cluster.
    store = "/proc/self/cwd/sweep.zarr"
    driver = bench.run("--cluster", cluster.scheduler_address, "--store", store)
    if joins == "late":
        driver.until(lambda: cluster.scheduler.tasks)
        bench.worker(cluster, fault)
    assert message in driver.ends_with(2)
    assert bench.trials_done == 0
    assert list(bench.folder.glob("node/sweep.zarr")) == []


PLUG_IN = """
    import numba
    import numpy as np
    from neighbour import SCALE, correlate

    @numba.njit
    def keep_largest(scores, s):
        return scores * (np.abs(scores) >= np.sort(np.abs(scores))[-s])

    def solve(A, y, s):
        return SCALE * keep_largest(correlate(A, y), s)
"""


def test_a_plug_in_reaches_workers_that_cannot_see_its_files(bench, cluster):
    (code := bench.folder / "code").mkdir()
    (code / "mine.py").write_text(textwrap.dedent(PLUG_IN))
    (code / "neighbour.py").write_text("SCALE = 0.1\ndef correlate(A, y): return A.T @ y")
    bench.write_spec(solvers=[{"label": "mine", "call": "code/mine.py:solve"}])
    bench.run("--store", "local.zarr", "--workers", 1).ends_with(0)
    driver = run_on(bench, cluster)
    driver.until(lambda: cluster.scheduler.tasks)
    code.rename(bench.folder / "gone")
    start_workers(bench, cluster, 1)
    driver.ends_with(0)
    xr.testing.assert_equal(open_sweep(bench.store), open_sweep(bench.folder / "local.zarr"))


def test_a_lost_scheduler_ends_the_run(bench, cluster):
    bench.write_spec(solvers=["omp"])
    driver = run_on(bench, cluster)
    driver.until(lambda: cluster.scheduler.tasks)
    cluster.close()
    assert "scheduler was lost" in driver.ends_with(2)


def test_an_address_where_nothing_listens(bench):
    bench.write_profile(kind="scheduler", address=f"127.0.0.1:{free_port()}", timeout=0.2)
    assert "cannot connect to the scheduler" in bench.run("--cluster", "test").ends_with(2)


def test_a_query_and_a_repair_use_the_cluster(bench, cluster, unbroken):
    bench.run("--workers", 1).ends_with(0)
    here = bench.command("query", bench.store, "l2_error").ends_with(0)
    min(bench.store.glob("l2_error/c.*")).unlink()
    there, (worker,) = ("--cluster", cluster.scheduler_address), start_workers(bench, cluster, 1)
    assert "is missing" in bench.command("query", bench.store, "l2_error", *there).ends_with(2)
    bench.order("hold", unbroken.trials[1])
    bench.forget_calls()
    repair = bench.command("verify", bench.store, "--repair", "--spec", bench.spec, *there)
    repair.until(lambda: bench.callers(unbroken.trials[1]))
    assert psutil.Process(bench.callers(unbroken.trials[1])[0]).ppid() == worker.pid
    bench.order("hold")
    repair.ends_with(0)
    assert bench.command("query", bench.store, "l2_error", *there).ends_with(0) == here
