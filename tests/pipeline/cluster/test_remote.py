"""Sweeps on a running scheduler, whose workers are processes that die, pause and differ."""

import os
import signal
import textwrap

import numpy as np
import pytest
import xarray as xr
from distributed import Client
from faults.bench import files
from faults.children import wait_until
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
def test_one_thread_two_threads_and_a_cluster_write_the_same_bytes(bench, cluster, design):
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
    first, *others = (files(bench.folder / f"store{name}") for name in range(3))
    assert others == [first, first]


def test_a_killed_worker_costs_nothing(bench, cluster, unbroken):
    start_workers(bench, cluster, 2)
    bench.order("hold", trial := unbroken.trials[6])
    driver = run_on(bench, cluster)
    driver.until(lambda: bench.callers(trial))
    os.kill(bench.callers(trial)[0], signal.SIGKILL)
    bench.order("hold")
    driver.ends_with(0)
    assert files(bench.store) == unbroken.files


def test_the_workers_of_a_killed_driver_do_no_harm_to_the_next(bench, cluster, unbroken):
    (old,) = start_workers(bench, cluster, 1)
    bench.order("hold", trial := unbroken.trials[6])
    driver = run_on(bench, cluster)
    driver.until(lambda: bench.callers(trial))
    old.send(signal.SIGSTOP)
    driver.kill()
    bench.order("hold")
    bench.run().ends_with(0)
    bench.order("raise", *unbroken.trials)  # the old worker now fails what the next run finished
    old.send(signal.SIGCONT)
    with Client(cluster, set_as_default=False) as client:
        client.submit(int).result()  # its one thread is free again
    assert files(bench.store) == unbroken.files


def test_a_chunk_that_kills_its_workers_fails_alone_and_is_retried(bench, cluster, unbroken):
    def replace_workers():
        workers.extend(bench.worker(cluster) for _ in range(2 - sum(w.alive for w in workers)))
        return not driver.alive

    bench.order("crash", unbroken.trials[5])
    workers, driver = [], run_on(bench, cluster)
    wait_until(replace_workers)
    assert "seed=4 and 1 more: KilledWorker" in driver.ends_with(1)
    assert [failure.seeds for failure in read_failures(bench.store)] == [[4, 5]]
    errors = open_sweep(bench.store).l2_error
    xr.testing.assert_equal(errors, unbroken.data.l2_error.where(~errors.seed.isin([4, 5])))
    bench.order("crash")
    bench.forget_calls()
    bench.run().ends_with(0)
    assert bench.calls == unbroken.trials[4:6]
    assert files(bench.store) == unbroken.files


@pytest.mark.parametrize("joins", ["before", "late"])
@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("other version", "runs another sparsesweep"),
        ("no sparsesweep", "cannot import sparsesweep"),
        ("own disk", "not shared with that host"),
    ],
)
def test_an_unfit_worker_stops_the_run_before_it_writes(bench, cluster, fault, message, joins):
    if joins == "before":
        start_workers(bench, cluster, 1)
        bench.worker(cluster, fault)
        wait_until(lambda: len(cluster.scheduler.workers) == 2)
    # This path leads each process into its own current folder, as /tmp does on a cluster.
    store = "/proc/self/cwd/sweep.zarr"
    driver = bench.run("--cluster", cluster.scheduler_address, "--store", store)
    if joins == "late":
        driver.until(lambda: cluster.scheduler.tasks)
        bench.worker(cluster, fault)
    assert message in driver.ends_with(2)
    assert bench.calls == []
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
    bench.run("--store", "local.zarr").ends_with(0)
    driver = run_on(bench, cluster)
    driver.until(lambda: cluster.scheduler.tasks)
    code.rename(bench.folder / "gone")
    start_workers(bench, cluster, 1)
    driver.ends_with(0)
    assert files(bench.store) == files(bench.folder / "local.zarr")


def test_a_lost_scheduler_ends_the_run(bench, cluster):
    driver = run_on(bench, cluster)
    driver.until(lambda: cluster.scheduler.tasks)
    cluster.close()
    assert "scheduler was lost" in driver.ends_with(2)


def test_an_address_where_nothing_listens(bench):
    bench.write_profile(kind="scheduler", address=f"127.0.0.1:{free_port()}", timeout=0.2)
    assert "cannot connect to the scheduler" in bench.run("--cluster", "test").ends_with(2)


def test_a_query_and_a_repair_use_the_cluster(bench, cluster, unbroken):
    bench.run().ends_with(0)
    here = bench.command("query", bench.store, "l2_error").ends_with(0)
    min(bench.store.glob("l2_error/c.*")).unlink()
    there, (worker,) = ("--cluster", cluster.scheduler_address), start_workers(bench, cluster, 1)
    assert "is missing" in bench.command("query", bench.store, "l2_error", *there).ends_with(2)
    bench.command("verify", bench.store, "--repair", "--spec", bench.spec, *there).ends_with(0)
    assert bench.callers(unbroken.trials[0])[-1] == worker.pid
    assert bench.command("query", bench.store, "l2_error", *there).ends_with(0) == here
