"""Supervising a cluster: start its jobs, replace those that end, and release them all.

Dask's own scaling does not notice a job that dies before its workers connect, nor replace a job of
several workers, and it sizes a cluster by the few tasks submitted, not by the work left.
"""

import asyncio
import contextlib
import functools
import itertools
import logging
import re
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Protocol

import dask.config
from distributed import Client, SpecCluster
from distributed.utils import silence_logging_cmgr

from sparsesweep.common.errors import InputError
from sparsesweep.pipeline.cluster.scaling import BACKLOG, Scaling
from sparsesweep.pipeline.io.messages import say

TICK = 0.25
#: Seconds before a failed start is tried again. They double each time, up to `WORKER_TIMEOUT`.
BACKOFF = 0.5
#: Seconds that a running job may be without any worker.
WORKER_TIMEOUT = 300.0
#: Seconds that a job must have been surplus before it is released.
IDLE_TIMEOUT = 10.0
#: Failed starts in a row that end the run: in a cluster that has never worked, and in one that has.
ATTEMPTS = (3, 8)
_COMPLAINT = re.compile(r"error|exception|not found|no such|denied|TERM_", re.IGNORECASE)
# A traceback's frames and the sentences that join them, and Dask's account of its progress.
_CHATTER = re.compile(r"\s|$|Traceback |During handling |The above exception |.* - INFO - ")


class Queued(NamedTuple):
    reason: str = ""  #: why the job waits, if the batch system has said


State = Queued | Literal["running", "ended"]


class Job(Protocol):
    """Workers that start and end together. They are called `name`, or `name`-0, `name`-1, ..."""

    name: str

    async def start(self) -> None: ...

    async def state(self) -> State:
        """This is asked only while the job has no workers. It raises if the job cannot start."""

    async def close(self) -> None: ...

    async def log(self) -> str:
        """What the job has printed."""


@dataclass(eq=False)
class _Slot:
    """A place for one job after another."""

    task: asyncio.Task[None] | None = None
    job: Job | None = None
    failures: int = 0


class Supervisor:
    def __init__(self, scheduler: Any, launch: Callable[[int, str], Job], scaling: Scaling) -> None:
        """`launch` makes a job from its slot's number and a name. This runs on Dask's loop."""
        self._scheduler, self._launch, self._scaling = scheduler, launch, scaling
        self._slots: dict[int, _Slot] = {}
        self._workers: dict[str, list[Any]] = {}  # by job
        self._names = (f"job{k}" for k in itertools.count())
        self._has_worked, self._last_fault = False, ""
        self._last_needed = time.monotonic()
        self._reasons_shown = {""}
        self._closing: set[asyncio.Future[None]] = set()

    async def run(self) -> str:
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
            slot.task = asyncio.create_task(self._keep_filled(number, slot))
        if wanted >= len(self._slots):
            self._last_needed = time.monotonic()
        elif time.monotonic() - self._last_needed > IDLE_TIMEOUT:
            # Those still in the queue go first.
            by_size = sorted(self._slots.items(), key=lambda item: len(self._workers_of(item[1])))
            for number, slot in by_size:
                busy = any(worker.processing or worker.nbytes for worker in self._workers_of(slot))
                if slot.task and not busy and len(self._slots) > wanted:
                    slot.task.cancel()
                    del self._slots[number]

    def _workers_of(self, slot: _Slot) -> list[Any]:
        return self._workers.get(slot.job.name, []) if slot.job else []

    async def _keep_filled(self, number: int, slot: _Slot) -> None:
        while True:
            try:
                await self._run_job(number, slot)
                say(f"{slot.job} has ended; starting another")
            except Exception as error:
                fault = " ".join(str(error).split()) or type(error).__name__
                if not slot.failures and (self._workers or not self._last_fault):
                    say(f"a job failed to start, and will be tried again: {fault}")
                self._last_fault = fault
                slot.failures += 1
                await asyncio.sleep(min(WORKER_TIMEOUT, BACKOFF * 2 ** min(slot.failures - 1, 20)))

    async def _run_job(self, number: int, slot: _Slot) -> None:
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
            raise InputError(f"{job} ended with no worker. {_cause(await job.log())}")

    async def _watch(self, slot: _Slot, job: Job) -> bool:
        worked, last_sign = False, time.monotonic()
        while True:
            await asyncio.sleep(TICK)
            if self._workers_of(slot):
                worked = self._has_worked = True
                slot.failures = 0
            elif isinstance(state := await job.state(), Queued):
                if state.reason not in self._reasons_shown:
                    self._reasons_shown.add(state.reason)
                    say(f"{job} waits in the queue: {state.reason}")
            elif state == "ended" or time.monotonic() - last_sign > WORKER_TIMEOUT:
                return worked
            else:
                continue
            last_sign = time.monotonic()


def _cause(log: str) -> str:
    """A log's first complaints and its last lines. The end alone says only that Dask gave up."""
    lines = [line for line in log.splitlines() if not _CHATTER.match(line)]
    complaints = [line for line in dict.fromkeys(lines) if _COMPLAINT.search(line)]
    shown = dict.fromkeys(complaints[:4] + lines[-2:]) or log.splitlines()[-2:]
    return " | ".join(line[:300] for line in shown) or "It left no log"


async def _close(job: Job, starting: asyncio.Future[None]) -> None:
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
def supervised(
    start: Callable[[], SpecCluster],
    launch: Callable[[SpecCluster, int, str], Job],
    scaling: Scaling,
) -> Iterator[Client]:
    """A client of a cluster whose jobs a `Supervisor` looks after. `start` gives one with none."""
    faults: list[Exception] = []

    async def supervise() -> None:
        if not cluster.scheduler_spec["options"]["dashboard"]:
            cluster.scheduler.http_server.stop()
        try:
            faults.append(InputError(await supervisor.run()))
        except Exception as error:
            faults.append(error)
        # This ends whatever the driver is waiting for.
        await asyncio.to_thread(client.close)

    with _started(start) as cluster, Client(cluster, set_as_default=False) as client:
        supervisor = Supervisor(cluster.scheduler, functools.partial(launch, cluster), scaling)
        supervising = asyncio.run_coroutine_threadsafe(supervise(), cluster.loop.asyncio_loop)
        try:
            yield client
        except Exception:
            if faults:
                raise faults[0] from None
            raise
        finally:
            supervising.cancel()
            cluster.sync(supervisor.release)
