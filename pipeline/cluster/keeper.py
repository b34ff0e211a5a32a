"""Keeping a cluster at strength: start its jobs, replace those that end, and release them all.

Dask's own scaling does not notice a job that dies before its workers connect, nor replace a job of
several workers, and it sizes a cluster by the few tasks submitted, not by the work left.
"""

import asyncio
import contextlib
import itertools
import logging
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Literal, Protocol

import dask.config
from distributed import Client, SpecCluster
from distributed.utils import silence_logging_cmgr

from sparsesweep.common.errors import InputError
from sparsesweep.pipeline.cluster.scaling import BACKLOG, Scaling
from sparsesweep.pipeline.io.messages import say

TICK = 0.25
#: Seconds before a failed start is tried again. They double with each failure, up to `SILENCE`.
PAUSE = 0.5
#: Seconds that a running job may be without any worker.
SILENCE = 300.0
#: Seconds that a job must have been surplus before it is released.
SURPLUS = 10.0
#: Failed starts in a row that end the run: in a cluster that has never worked, and in one that has.
ATTEMPTS = (3, 8)
State = Literal["queued", "running", "ended"]


class Job(Protocol):
    """Workers that start and end together. They are called `name`, or `name`-0, `name`-1, ..."""

    name: str

    async def start(self) -> None: ...

    async def state(self) -> State:
        """This is asked only while the job has no workers. It raises if the job cannot start."""

    async def close(self) -> None: ...

    def log(self) -> str:
        """What the job has printed."""


@dataclass(eq=False)
class _Slot:
    """A place for one job after another."""

    task: "asyncio.Task[None] | None" = None
    job: Job | None = None
    failures: int = 0


class Keeper:
    def __init__(self, scheduler: Any, launch: Callable[[int, str], Job], scaling: Scaling) -> None:
        """`launch` makes a job from its slot's number and a name. This runs on Dask's loop."""
        self._scheduler, self._launch, self._scaling = scheduler, launch, scaling
        self._slots: dict[int, _Slot] = {}
        self._workers: dict[str, list[Any]] = {}  # by job
        self._names = (f"job{k}" for k in itertools.count())
        self._has_worked, self._last_fault = False, ""
        self._last_needed = time.monotonic()
        self._closing: set[asyncio.Future[None]] = set()

    async def keep(self) -> str:
        """Go on until cancelled. If no job can start, return the reason."""
        while True:
            self._workers = defaultdict(list)
            for worker in self._scheduler.workers.values():
                self._workers[str(worker.name).partition("-")[0]].append(worker)
            self._resize(self._scaling.jobs_for(self._work_left()))
            fewest = min((slot.failures for slot in self._slots.values()), default=0)
            if fewest >= ATTEMPTS[self._has_worked]:
                return f"no worker could be started: {self._last_fault}"
            await asyncio.sleep(TICK)

    async def release(self) -> None:
        tasks = [slot.task for slot in self._slots.values() if slot.task and slot.task.cancel()]
        await asyncio.gather(*tasks, return_exceptions=True)
        await asyncio.gather(*self._closing, return_exceptions=True)

    def _work_left(self) -> float:
        scheduler = self._scheduler
        waiting = len(scheduler.queued) + len(scheduler.unrunnable)
        return float(scheduler.task_metadata.get(BACKLOG, 0) + scheduler.total_occupancy + waiting)

    def _resize(self, wanted: int) -> None:
        unused = (k for k in itertools.count() if k not in self._slots)
        for number in itertools.islice(unused, max(0, wanted - len(self._slots))):
            self._slots[number] = slot = _Slot()
            slot.task = asyncio.create_task(self._tend(number, slot))
        if wanted >= len(self._slots):
            self._last_needed = time.monotonic()
        elif time.monotonic() - self._last_needed > SURPLUS:
            # Those still in the queue go first.
            by_size = sorted(self._slots.items(), key=lambda item: len(self._workers_of(item[1])))
            for number, slot in by_size:
                busy = any(worker.processing or worker.nbytes for worker in self._workers_of(slot))
                if slot.task and not busy and len(self._slots) > wanted:
                    slot.task.cancel()
                    del self._slots[number]

    def _workers_of(self, slot: _Slot) -> list[Any]:
        return self._workers.get(slot.job.name, []) if slot.job else []

    async def _tend(self, number: int, slot: _Slot) -> None:
        while True:
            try:
                await self._see_through(number, slot)
                say(f"{slot.job} has ended; starting another")
            except Exception as error:
                fault = " ".join(str(error).split()) or type(error).__name__
                if not slot.failures and (self._workers or not self._last_fault):
                    say(f"a job failed to start, and will be tried again: {fault}")
                self._last_fault = fault
                slot.failures += 1
                await asyncio.sleep(min(SILENCE, PAUSE * 2 ** min(slot.failures - 1, 20)))

    async def _see_through(self, number: int, slot: _Slot) -> None:
        """Run one job to its end. Raise if it never had a worker."""
        slot.job = job = self._launch(number, next(self._names))
        starting = asyncio.ensure_future(job.start())
        try:
            # An interrupt must not lose the id of a job that is being submitted.
            await asyncio.shield(starting)
            worked = await self._watch(slot, job)
        finally:
            self._closing.add(closing := asyncio.ensure_future(_close(job, starting)))
            closing.add_done_callback(self._closing.discard)
        if not worked:
            last = [line for line in job.log().splitlines() if line.strip()][-3:]
            raise InputError(f"{job} ended with no worker. {' | '.join(last) or 'It left no log'}")

    async def _watch(self, slot: _Slot, job: Job) -> bool:
        worked, last_sign = False, time.monotonic()
        while time.monotonic() - last_sign < SILENCE:
            await asyncio.sleep(TICK)
            if self._workers_of(slot):
                worked = self._has_worked = True
                slot.failures = 0
            elif (state := await job.state()) == "ended":
                break
            elif state == "running":
                continue
            last_sign = time.monotonic()
        return worked


async def _close(job: Job, starting: "asyncio.Future[None]") -> None:
    await asyncio.gather(starting, return_exceptions=True)
    try:
        await job.close()
    except Exception as error:
        say(f"{job} could not be released: {error}")


@contextlib.contextmanager
def _started(start: Callable[[], SpecCluster]) -> Iterator[Any]:
    # A cluster's own silence ends before its connections do, and one that closes logs a traceback.
    with silence_logging_cmgr(logging.WARNING):
        try:
            # The scheduler would keep sampling its own stack, for a dashboard that is not there.
            with dask.config.set({"distributed.worker.profile.enabled": False}):
                cluster = start()
        except (OSError, RuntimeError, TypeError, ValueError) as error:
            raise InputError(f"the scheduler could not start: {error}") from None
        with cluster:
            yield cluster


@contextlib.contextmanager
def kept(
    start: Callable[[], SpecCluster],
    launch: Callable[[SpecCluster, int, str], Job],
    scaling: Scaling,
) -> Iterator[Client]:
    """A client of a cluster whose jobs a `Keeper` looks after. `start` gives one with no jobs."""
    faults: list[Exception] = []

    async def keep() -> None:
        if not cluster.scheduler_spec["options"]["dashboard"]:
            cluster.scheduler.http_server.stop()
        try:
            faults.append(InputError(await keeper.keep()))
        except Exception as error:
            faults.append(error)
        # This ends whatever the driver is waiting for.
        await asyncio.to_thread(client.close)

    with _started(start) as cluster, Client(cluster, set_as_default=False) as client:
        keeper = Keeper(cluster.scheduler, lambda k, name: launch(cluster, k, name), scaling)
        keeping = asyncio.run_coroutine_threadsafe(keep(), cluster.loop.asyncio_loop)
        try:
            yield client
        except Exception:
            if faults:
                raise faults[0] from None
            raise
        finally:
            keeping.cancel()
            cluster.sync(keeper.release)
