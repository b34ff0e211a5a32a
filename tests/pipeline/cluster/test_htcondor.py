"""Sweeps through a real HTCondor."""

import signal

import pytest
from faults.children import wait_until
from faults.services import SPARSESWEEP, python_as_here

pytestmark = pytest.mark.service


@pytest.fixture
def submit(bench, htcondor):
    def start(**directives):
        bench.write_profile(
            kind="htcondor",
            cores=1,
            memory="1GB",
            disk="10MB",
            python=python_as_here(),
            job_extra_directives=directives,
            scheduler_options={"host": "127.0.0.1"},
            shared_temp_directory=str(bench.folder),
        )
        return bench.start(htcondor.command(SPARSESWEEP, "run", bench.spec, "--cluster", "test"))

    yield start
    wait_until(lambda: not htcondor.jobs(), "the jobs to be released", every=0.5)


def test_directives_are_passed_on_and_a_job_removed_midway_is_replaced(
    bench, htcondor, submit, unbroken, assert_equals_local_run
):
    bench.order("hold", trial := unbroken.trials[10])
    driver = submit(**{"MY.Project": '"sparse recovery"'})
    driver.until(lambda: bench.callers(trial))
    (job,) = htcondor.jobs()
    assert htcondor("condor_q", job, "-autoformat", "Project") == "sparse recovery\n"
    htcondor("condor_rm", job)
    driver.until(lambda: len(bench.callers(trial)) > 1)
    bench.order("hold")
    assert f"job {job} has ended; starting another" in driver.ends_with(0)
    assert_equals_local_run()


def test_a_job_held_on_purpose_waits_and_is_replaced_if_removed(htcondor, submit):
    driver = submit(requirements="Cpus > 99")
    (job,) = wait_until(htcondor.jobs, every=0.5)
    htcondor("condor_hold", job)
    driver.until(lambda: f"job {job} waits in the queue: held" in driver.output)
    htcondor("condor_rm", job)
    wait_until(lambda: {*htcondor.jobs()} - {job}, "a replacement", every=0.5)
    driver.send(signal.SIGTERM)
    driver.ends_with(143)


@pytest.mark.parametrize(
    ("directives", "cause"),
    [
        ({"universe": "parallel-ish"}, "universe"),
        ({"Output": "/nowhere/out", "skip_filechecks": "true"}, "standard output"),
    ],
    ids=["refused", "held"],
)
def test_jobs_that_can_never_work_end_the_run(submit, directives, cause):
    last_line = submit(**directives).ends_with(2).splitlines()[-1]
    assert last_line.startswith("error: no worker could be started")
    assert cause in last_line
