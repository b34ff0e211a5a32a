"""Sweeps over a real sshd."""

import os
import signal

import pytest
from faults.children import is_gone, wait_until
from faults.services import assert_only_tls_on_loopback, free_port, python_as_here

pytestmark = pytest.mark.service


def over_ssh(bench, login, **changes):
    profile = {"kind": "ssh", "hosts": ["127.0.0.1"], "connect_options": login}
    profile |= {"remote_python": python_as_here(), "worker_options": {"nthreads": 1}}
    bench.write_profile(**profile | changes)
    return bench.program("run", bench.spec, "--cluster", "test")


def test_a_host_whose_workers_are_killed_is_logged_in_to_again(
    bench, sshd, unbroken, assert_equals_local_run
):
    bench.order("hold", trial := unbroken.trials[10])
    driver = over_ssh(bench, sshd)
    driver.until(lambda: bench.callers(trial))
    nanny = (worker := bench.worker_of(trial)).parent()
    assert_only_tls_on_loopback([worker, nanny, *driver.family()], servers=3)
    assert "PRIVATE KEY" not in str([nanny.cmdline(), nanny.environ(), worker.environ()])
    os.kill(nanny.pid, signal.SIGKILL)
    driver.until(lambda: len(bench.callers(trial)) > 1)
    second = bench.worker_of(trial, 1)
    started = [worker, second, second.parent(), *second.children()]
    bench.order("hold")
    assert "the job on 127.0.0.1 has ended; starting another" in driver.ends_with(0)
    wait_until(lambda: all(map(is_gone, started)), "the workers to end")
    assert_equals_local_run()


def test_the_rest_go_on_without_a_host_that_is_down(bench, sshd, assert_equals_local_run):
    logins = [sshd | {"port": free_port()}, sshd]
    output = over_ssh(bench, logins, hosts=["127.0.0.1"] * 2).ends_with(0)
    assert "failed to start" in output
    assert_equals_local_run()


@pytest.mark.parametrize("fault", ["python", "login"])
def test_a_host_that_cannot_work_ends_the_run(bench, sshd, fault):
    if fault == "python":
        driver, cause = over_ssh(bench, sshd, remote_python="/nowhere/python"), "No such file"
    else:
        login = sshd | {"client_keys": None, "password": "hunter2"}
        driver, cause = over_ssh(bench, login), "Permission denied"
    assert cause in driver.ends_with(2).splitlines()[-1]
    assert "hunter2" not in driver.output
