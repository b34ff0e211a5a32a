"""The keeper's decisions, with a scheduler and jobs that only pretend."""

import asyncio
from types import SimpleNamespace

import pytest

from sparsesweep.pipeline.cluster import keeper
from sparsesweep.pipeline.cluster.scaling import BACKLOG, Scaling


class Pretence:
    """A scheduler and a batch system. A job in slot k gets a worker unless k is `broken`."""

    queued = unrunnable = ()
    total_occupancy = 0

    def __init__(self, broken=()):
        self.workers, self.task_metadata, self.jobs, self.broken = {}, {}, set(), broken
        self.submitted = 0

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

        return SimpleNamespace(name=name, start=start, state=state, close=close, log=lambda: "why")


@pytest.fixture(autouse=True)
def _hurried(monkeypatch):
    for name, value in {"TICK": 0.001, "SURPLUS": 0.01, "SILENCE": 0.2, "PAUSE": 0.001}.items():
        monkeypatch.setattr(keeper, name, value)


def play(system, scaling, script):
    async def until(condition):
        while not condition():
            await asyncio.sleep(0.001)

    async def main():
        kept = keeper.Keeper(system, system.launch, scaling)
        keeping = asyncio.create_task(kept.keep())
        await asyncio.wait_for(script(until, keeping), 60)
        keeping.cancel()
        await kept.release()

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
    async def script(until, keeping):
        await until(lambda: system.submitted > 4)
        assert not keeping.done()
        assert system.workers.keys() == {"job1"}

    play(system := Pretence(broken=[0]), Scaling(2, 2), script)
    assert capsys.readouterr().err.count("failed to start") == 1


def test_jobs_that_run_but_never_connect_end_the_run():
    async def script(_, keeping):
        assert (await keeping).endswith("ended with no worker. why")

    play(Pretence(broken=[0, 1]), Scaling(2, 2), script)


def test_a_job_that_is_being_submitted_is_released_too():
    async def script(*_):
        for _ in range(5):
            await asyncio.sleep(0)

    play(system := Pretence(), Scaling(3, 3), script)
    assert system.submitted == 3
