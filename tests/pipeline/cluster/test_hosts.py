"""A sweep over separate hosts: network namespaces, joined by veth pairs, with no route outside."""

import subprocess
import sys
import time
from pathlib import Path

import pytest
from faults.services import SPARSESWEEP, program, python_as_here

pytestmark = pytest.mark.service

#: A client that would trust any scheduler, and has no certificate of its own. Dask speaks first.
KEYLESS = """
import socket, ssl, sys
context = ssl.create_default_context()
context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
with context.wrap_socket(socket.create_connection((sys.argv[1], sys.argv[2]), 60)) as tls:
    print("secured with", tls.version())
    try:
        print("received", tls.recv(100))
    except (ssl.SSLError, ConnectionError):
        print("received", b"")
"""


@pytest.fixture
def slow_clock(tmp_path):
    """The start of a command whose clock is two minutes behind."""
    source, library = Path(__file__).with_name("slow_clock.c"), tmp_path / "slow_clock.so"
    subprocess.run([program("gcc"), "-shared", "-fPIC", "-o", library, source], check=True)
    prefix = f"env LD_PRELOAD={library}"
    shown = subprocess.check_output([*prefix.split(), "date", "+%s"])
    assert time.time() - int(shown) >= 120
    return prefix


def test_a_slow_clock_a_cut_link_and_a_client_without_keys(
    bench, network, slow_clock, assert_equals_local_run
):
    def callers_on(host):
        return {pid for trial in {*bench.calls} for pid in bench.callers(trial)} & host.pids()

    def until(condition):
        driver.until(lambda: time.sleep(0.3) or condition())

    hub, (steady, flaky) = network.hub, network.hosts
    bench.write_spec(seeds=600)
    bench.order("sleep", 1)  # so that work is left until the end of the story
    # Dask would take 30 s to give up on a silent connection. It allows no less than this.
    impatient = {"DASK_DISTRIBUTED__COMM__TIMEOUTS__TCP": "11s"}
    bench.env |= impatient
    bench.write_profile(
        kind="ssh",
        hosts=[steady.address, flaky.address],
        connect_options=network.logins,
        remote_python=[f"{slow_clock} {python_as_here()}", python_as_here(**impatient)],
        worker_options={"nthreads": 1},
        scheduler_options={"host": hub.address},
    )
    driver = bench.start(hub.command(SPARSESWEEP, "run", bench.spec, "--cluster", "test"))
    until(lambda: callers_on(steady) and callers_on(flaky))

    ((address, port),) = hub.listening()
    assert address == hub.address
    keyless = bench.start(steady.command(sys.executable, "-c", KEYLESS, address, port))
    assert keyless.ends_with(0).splitlines() == ["secured with TLSv1.3", "received b''"]
    elsewhere = "--store", "other.zarr", "--cluster", f"tcp://{address}:{port}"
    plain = bench.start(steady.command(SPARSESWEEP, "run", bench.spec, *elsewhere))

    flaky.set_link("down")
    until(lambda: not callers_on(flaky))  # its worker has lost the scheduler, and ended
    flaky.set_link("up")
    until(lambda: callers_on(flaky))
    assert "cannot connect to the scheduler" in plain.ends_with(2)
    bench.order("sleep")
    output = driver.ends_with(0)
    assert f"the job on {flaky.address} has ended; starting another" in output
    assert steady.address not in output
    assert_equals_local_run()
