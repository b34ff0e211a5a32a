"""The supervisor's decisions, with a scheduler and jobs that only pretend."""

import asyncio
import subprocess
import sys
from types import SimpleNamespace

import pytest

from sparsesweep.pipeline.cluster import supervisor
from sparsesweep.pipeline.cluster.scaling import BACKLOG, Scaling


class Pretence:
    """A scheduler and a batch system. A job in slot k gets a worker unless k is `broken`."""

    queued = unrunnable = ()
    total_occupancy = 0

    def __init__(self, broken=(), log="why"):
        self.workers, self.task_metadata, self.jobs, self.broken = {}, {}, set(), broken
        self.submitted, self.log = 0, log

    def launch(self, number, name):
        async def start():
            await asyncio.sleep(0.005)
            self.jobs.add(name)
            self.submitted += 1
            if number not in self.broken:
                self.workers[name] = SimpleNamespace(name=f"{name}-0", processing=[], nbytes=0)

        async def state():
            return "running"

        async def close():
            self.jobs.remove(name)
            self.workers.pop(name, None)

        async def log():
            return self.log

        return SimpleNamespace(name=name, start=start, state=state, close=close, log=log)


@pytest.fixture(autouse=True)
def _hurried(monkeypatch):
    seconds = {"TICK": 0.001, "IDLE_TIMEOUT": 0.01, "WORKER_TIMEOUT": 0.2, "BACKOFF": 0.001}
    for name, value in seconds.items():
        monkeypatch.setattr(supervisor, name, value)


def play(system, scaling, script):
    async def until(condition):
        while not condition():
            await asyncio.sleep(0.001)

    async def main():
        supervised = supervisor.Supervisor(system, system.launch, scaling)
        running = asyncio.create_task(supervised.run())
        await asyncio.wait_for(script(until, running), 60)
        running.cancel()
        await supervised.release()

    asyncio.run(main())
    assert system.jobs == set()


def test_it_grows_with_the_work_and_releases_only_idle_jobs():
    async def script(until, _):
        system.task_metadata[BACKLOG] = 1e6
        await until(lambda: len(system.workers) == 5)
        system.workers["job0"].processing = ["a block"]
        system.task_metadata[BACKLOG] = 0
        await until(lambda: len(system.jobs) == 1)
        assert system.jobs == {"job0"}

    play(system := Pretence(), Scaling(0, 5, 10), script)
    assert system.submitted == 5


def test_one_bad_host_does_not_end_the_run(capsys):
    async def script(until, running):
        await until(lambda: system.submitted > 4)
        assert not running.done()
        assert system.workers.keys() == {"job1"}

    play(system := Pretence(broken=[0]), Scaling(2, 2), script)
    assert capsys.readouterr().err.count("failed to start") == 1


def test_jobs_that_run_but_never_connect_end_the_run():
    async def script(_, running):
        assert (await running).endswith("ended with no worker. why")

    play(Pretence(broken=[0, 1]), Scaling(2, 2), script)


def test_the_root_of_a_chain_of_tracebacks_is_shown():
    script = """
try:
    try:
        raise ValueError("certificate is not yet valid")
    except ValueError as error:
        raise OSError from error
except OSError:
    raise RuntimeError("Nanny failed to start.")
"""
    crash = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    log = f"12:00 - distributed.nanny - INFO - Start\n{crash.stderr}"

    async def story(_, running):
        shown = "ValueError: certificate is not yet valid | OSError | RuntimeError: Nanny failed"
        assert (await running).endswith(f"no worker. {shown} to start.")

    play(Pretence(broken=[0], log=log), Scaling(1, 1), story)


def test_a_job_that_is_being_submitted_is_released_too():
    async def script(*_):
        for _ in range(5):
            await asyncio.sleep(0)

    play(system := Pretence(), Scaling(3, 3), script)
    assert system.submitted == 3
