"""Whatever stops a run, the next one computes only the rest, and ends with the same store."""

import json
import os
import resource
import signal

import psutil
import pytest
import xarray as xr
from faults.children import wait_until

from sparsesweep.pipeline import open_sweep, read_failures, run, survey, verify
from sparsesweep.pipeline.api import sweep
from sparsesweep.pipeline.execution.local import Resources
from sparsesweep.solvers import InputError


def held_at_seed_12(bench, unbroken):
    """A run that has stored its first 12 trials, and is in the middle of the rest."""
    run(bench.write_spec(seeds=12), bench.store, workers=1, progress=False)
    bench.write_spec()
    bench.order("hold", unbroken.trials[12])
    driver = bench.run("--workers", 1)
    driver.until(lambda: unbroken.trials[12] in bench.calls)
    return driver


def finish(bench):
    """Run again, and return how many trials were computed."""
    bench.order("hold")
    _, tally = sweep(bench.spec, bench.store, Resources(workers=1, progress=False))
    return tally.done + tally.failed


@pytest.mark.parametrize(
    ("number", "status"), [(signal.SIGKILL, -9), (signal.SIGTERM, 143), (signal.SIGINT, 130)]
)
def test_stopped_after_12_trials_of_20(bench, unbroken, number, status):
    driver = held_at_seed_12(bench, unbroken)
    driver.send(number)
    output = driver.ends_with(status)
    assert ("interrupted" in output) == (number != signal.SIGKILL)
    assert survey(bench.store).holders == []
    assert survey(bench.store).counts["scripted"]["done"] == 12
    assert finish(bench) == 8
    assert unbroken.matches(bench.store)


def test_a_signal_that_arrives_inside_a_finaliser_still_stops_the_run(bench):
    finaliser = "weakref.finalize(set(), signal.raise_signal, signal.SIGTERM)"
    bench.folder.joinpath("late.py").write_text(
        f"import signal, time, weakref\n{finaliser}\ndef solve(A, y, s): time.sleep(1)"
    )
    bench.write_spec(solvers=[{"label": "late", "call": "late.py:solve"}])
    assert "interrupted" in bench.run("--workers", 1).ends_with(143)


def test_a_disk_that_refuses_writes(bench, unbroken):
    driver = held_at_seed_12(bench, unbroken)
    # The driver's own log is past the limit too, so only its exit status is left.
    psutil.Process(driver.pid).rlimit(resource.RLIMIT_FSIZE, (10, 10))
    bench.order("hold")
    assert driver.wait() != 0
    assert not verify(bench.store).faults
    assert finish(bench) == 8
    assert unbroken.matches(bench.store)


def test_disk_needs_past_what_is_free_are_refused_up_front(bench):
    levels = {"n": 2000, "d": 2000, "s": {"start": 1, "stop": 2000}, "seeds_per_chunk": 1000}
    bench.write_spec(seeds=10**8, sigma2=list(range(50)), **levels)
    assert "of disk, but" in bench.run().ends_with(2)
    assert not bench.store.exists()


def test_status_and_queries_work_during_a_run(bench, unbroken):
    driver = held_at_seed_12(bench, unbroken)
    output = bench.command("status", bench.store).ends_with(0)
    assert "incomplete: 60.0% finished" in output
    assert f"process {driver.pid}" in output
    rows = json.loads(bench.command("status", bench.store, "--format", "json").ends_with(0))
    assert (rows[0]["done"], rows[0]["pending"]) == (12, 8)
    so_far = open_sweep(bench.store).l2_error.compute()
    xr.testing.assert_equal(so_far, unbroken.data.l2_error.where(so_far.seed < 12))
    bench.order("hold")
    assert "\x1b" not in driver.ends_with(0)
    assert "\ncomplete\n" in bench.command("status", bench.store).ends_with(0)


def test_a_second_driver_is_refused_even_while_the_first_is_paused(bench, unbroken):
    driver = held_at_seed_12(bench, unbroken)
    driver.send(signal.SIGSTOP)
    assert f"process {driver.pid}" in bench.run().ends_with(2)
    with pytest.raises(InputError, match=f"in use by another run: .* on {os.uname().nodename}"):
        run(bench.spec, bench.store)
    driver.send(signal.SIGCONT)
    bench.order("hold")
    driver.ends_with(0)
    assert unbroken.matches(bench.store)


def test_of_drivers_that_start_together_one_runs(bench, unbroken):
    bench.order("hold", unbroken.trials[0])
    drivers = [bench.run("--workers", 1) for _ in range(4)]
    wait_until(lambda: sum(driver.alive for driver in drivers) <= 1)
    bench.order("hold")
    assert sorted(driver.wait() for driver in drivers) == [0, 2, 2, 2]
    assert len({pid for trial in unbroken.trials for pid in bench.callers(trial)}) == 1
    assert unbroken.matches(bench.store)


def test_a_plug_in_that_raises_on_three_trials(bench, unbroken):
    bad = [unbroken.trials[seed] for seed in (2, 3, 7)]
    bench.order("raise", *bad)
    assert "3 trials failed" in bench.run("--workers", 1).ends_with(1)
    assert [failure.seeds for failure in read_failures(bench.store)] == [[2, 3, 7]]
    assert "seed=2,3,7: RuntimeError" in bench.command("status", bench.store).ends_with(0)
    errors = open_sweep(bench.store).l2_error.compute()
    xr.testing.assert_equal(errors, unbroken.data.l2_error.where(~errors.seed.isin([2, 3, 7])))
    assert not verify(bench.store)

    bench.order("raise", bad[1])
    assert finish(bench) == 3
    assert [failure.seeds for failure in read_failures(bench.store)] == [[3]]
    xr.testing.assert_equal(
        open_sweep(bench.store).l2_error, unbroken.data.l2_error.where(errors.seed != 3)
    )
    bench.order("raise")
    assert finish(bench) == 1
    assert unbroken.matches(bench.store)
