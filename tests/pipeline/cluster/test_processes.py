"""Local worker processes, started by the installed program."""

import os
import signal

from faults.children import is_gone, wait_until
from faults.services import assert_only_tls_on_loopback


def test_a_worker_is_killed_then_ctrl_c_and_the_sweep_goes_on(
    bench, unbroken, assert_equals_local_run
):
    bench.write_profile(kind="processes", n_workers=1)
    bench.order("hold", trial := unbroken.trials[12])
    driver = bench.program("run", bench.spec, "--cluster", "test")
    driver.until(lambda: bench.callers(trial))
    assert_only_tls_on_loopback(driver.family(), servers=3)  # scheduler, nanny and worker
    os.kill(bench.callers(trial)[0], signal.SIGKILL)
    driver.until(lambda: len(bench.callers(trial)) == 2)
    family = driver.family()
    os.killpg(driver.pid, signal.SIGINT)  # as a terminal does
    assert "interrupted" in driver.ends_with(130)
    wait_until(lambda: all(map(is_gone, family)), "the workers to end")
    bench.order("hold")
    bench.run().ends_with(0)
    assert_equals_local_run()


def test_an_adaptive_worker_never_pauses_nor_outlives_a_killed_driver(bench, unbroken):
    # Dask would pause this worker for ever, as it is always past the threshold.
    bench.env["DASK_DISTRIBUTED__WORKER__MEMORY__PAUSE"] = "0.0001"
    bench.write_profile(kind="processes", adapt={"maximum": 1})
    bench.order("hold", trial := unbroken.trials[10])
    driver = bench.program("run", bench.spec, "--cluster", "test")
    driver.until(lambda: bench.callers(trial))
    started = [worker := bench.worker_of(trial), *worker.children()]
    driver.send(signal.SIGKILL)
    assert wait_until(lambda: all(map(is_gone, started)), "the worker and its child to end")


def test_workers_that_cannot_start_end_the_run(bench):
    bench.write_profile(kind="processes", n_workers=1, preload="no_such_module")
    output = bench.program("run", bench.spec, "--cluster", "test").ends_with(2)
    assert "error: no worker could be started" in output
    assert "no_such_module" in output
