"""Sweeps through a real SLURM."""

import signal

import pytest
from faults.children import wait_until
from faults.services import assert_only_tls_on_loopback

pytestmark = pytest.mark.service


@pytest.fixture
def submit(bench, slurm):
    def start(**changes):
        (shared := bench.folder / "shared").mkdir()
        profile = {"kind": "slurm", "cores": 1, "memory": "1GB", "walltime": "00:10:00"}
        profile |= {
            "scheduler_options": {"host": "127.0.0.1"},
            "shared_temp_directory": str(shared),
        }
        bench.write_profile(**profile | changes)
        bench.env |= slurm.env
        return bench.program("run", bench.spec, "--cluster", "test")

    yield start
    assert slurm.jobs() == []
    assert list((bench.folder / "shared").iterdir()) == []


def test_a_job_cancelled_midway_is_replaced(
    bench, slurm, submit, unbroken, assert_equals_local_run
):
    bench.order("hold", trial := unbroken.trials[10])
    driver = submit(cores=2, scale={"jobs": 1})
    driver.until(lambda: bench.callers(trial))
    assert_only_tls_on_loopback([bench.worker_of(trial), *driver.family()], servers=2)
    (job,) = slurm.jobs()
    slurm("scancel", job)
    driver.until(lambda: len(bench.callers(trial)) > 1)
    bench.order("hold")
    assert f"job {job} has ended; starting another" in driver.ends_with(0)
    assert_equals_local_run()


def test_a_job_for_two_queues_waits_for_a_busy_node_whatever_the_environment_filters(
    bench, slurm, submit, assert_equals_local_run
):
    bench.env |= {"SQUEUE_PARTITION": "none", "SQUEUE_STATES": "FAILED", "SQUEUE_NAMES": "none"}
    bench.env |= {"LOGNAME": "daemon"}
    # One fills the node. Behind the other, a job shows the reason from its last queue, `short`.
    sleeper = "sbatch", "--parsable", "-c4", "--output=/dev/null", "--wrap=sleep 600"
    others = slurm(*sleeper) + slurm(*sleeper)
    driver = submit(queue="debug,short")
    driver.until(lambda: "PartitionTimeLimit" in driver.output)
    (job,) = {*slurm.jobs()} - {*others}
    slurm("scancel", *others)
    output = driver.ends_with(0)
    assert f"job {job} waits in the queue: PartitionTimeLimit" in output
    assert "failed to start" not in output
    assert_equals_local_run()


def test_an_adaptive_cluster_grows_and_an_interrupt_releases_it(bench, slurm, submit):
    bench.env |= {"SCANCEL_PARTITION": "none", "SCANCEL_STATE": "SUSPENDED"}
    adapt = {"maximum_jobs": 3, "target_duration": "1ms"}
    driver = submit(adapt=adapt, job_extra_directives=["--hold"])
    wait_until(lambda: len(slurm.jobs()) == 3, every=0.2)
    slurm("scancel", waiting := slurm.jobs()[0])
    wait_until(lambda: len({*slurm.jobs()} - {waiting}) == 3, "a replacement", every=0.2)
    driver.send(signal.SIGTERM)
    driver.ends_with(143)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"queue": "nosuch"}, "invalid partition"),
        ({"walltime": "09:00:00"}, "PartitionTimeLimit"),
        ({"python": "/nowhere/python"}, "/nowhere/python: No such file"),
        ({"job_script_prologue": ["touch sparsesweep.py"]}, "No module named 'sparsesweep"),
    ],
    ids=["queue", "time", "python", "sparsesweep"],
)
def test_jobs_that_can_never_work_end_the_run(submit, changes, cause):
    last_line = submit(**changes).ends_with(2).splitlines()[-1]
    assert last_line.startswith("error: no worker could be started")
    assert cause in last_line
