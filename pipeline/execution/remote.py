"""Running a plan on dask.distributed, through a bounded window of tasks."""

import contextlib
import pickle
import queue
import socket
import time
import uuid
from collections import Counter, deque
from collections.abc import Callable
from concurrent.futures import CancelledError
from functools import lru_cache
from typing import Any, NamedTuple

from distributed import Client, Future, KilledWorker, get_worker
from distributed.utils import sync
from threadpoolctl import threadpool_limits

from sparsesweep.common.errors import InputError
from sparsesweep.pipeline.cluster.scaling import BACKLOG
from sparsesweep.pipeline.execution.block import (
    Block,
    Report,
    record_death,
    run_block,
)
from sparsesweep.pipeline.execution.job import Job, pack_job, unpack_job
from sparsesweep.pipeline.execution.plan import Plan
from sparsesweep.pipeline.execution.progress import Progress
from sparsesweep.pipeline.io.messages import say
from sparsesweep.pipeline.store.manifest import Cell

#: Dask grows an adaptive cluster only while each thread has over five seconds of tasks.
_BLOCKS_A_THREAD = 8
#: A chunk has failed once it has killed this many workers that had nothing else to do.
_STRIKES = 2


@lru_cache(2)
def _fetch(run: str) -> Job:
    """The job, on a worker, which gets it once. Workers that join late pass the same checks."""
    worker = get_worker()
    return unpack_job(sync(worker.loop, worker.scheduler.get_metadata, keys=[run]))


def work(run: str, block: bytes) -> Report | Exception:
    try:
        return run_block(_fetch(run), pickle.loads(block))
    except (InputError, OSError) as error:  # Dask would log a traceback for each
        return error


def _entry() -> Callable[[str, bytes], Report | Exception | str]:
    # A closure travels by value. So the scheduler needs no sparsesweep, and a worker can say that
    # it has none.
    def sparsesweep(run: str, block: bytes) -> Any:
        try:
            from sparsesweep.pipeline.execution.remote import work
        except ImportError as error:
            return f"the worker on {socket.gethostname()} cannot import sparsesweep: {error}"
        return work(run, block)

    return sparsesweep


def run_remotely(job: Job, plan: Plan, progress: Progress, client: Client) -> None:
    run = f"sparsesweep-{uuid.uuid4().hex}"
    client.set_metadata(run, pack_job(job))
    window = _Window(job, plan, progress, client, run)
    try:
        # This undoes the limit that workers set, should they be threads of this process.
        with threadpool_limits(None):
            window.run()
    except CancelledError:
        raise ConnectionError("Dask's scheduler was lost, or it cancelled the run") from None
    finally:
        if client.status == "running":
            with contextlib.suppress(OSError):
                client.cancel(list(window.running))
                client.set_metadata(run, None)
                client.set_metadata(BACKLOG, 0)


class _Sent(NamedTuple):
    block: Block  #: empty for a check of the worker
    worker: str | None  #: the only one that may run it
    suspect: bool


class _Window:
    """Keeps every worker's threads fed, and finds the chunks that kill workers."""

    def __init__(self, job: Job, plan: Plan, progress: Progress, client: Client, run: str) -> None:
        self.job, self.plan, self.progress = job, plan, progress
        self.client, self._run = client, run
        self.running: dict[Future[Any], _Sent] = {}
        self._ended: queue.SimpleQueue[Future[Any]] = queue.SimpleQueue()
        self._entry = _entry()
        self._workers: dict[str, int] = {}  # their threads, by address
        self._suspects: deque[Block] = deque()
        self._strikes: Counter[Cell] = Counter()
        self._next_look = 0.0
        self._cells_timed, self._seconds = 0, 0.0

    def run(self) -> None:
        self._look()
        for worker in self._workers:
            self._submit([], worker)
        while self.running:
            self._wait()
        while self._fill():
            self._wait()

    def _wait(self) -> None:
        with contextlib.suppress(queue.Empty):
            if (future := self._ended.get(timeout=0.5)) in self.running:
                self._collect(future)
        if time.monotonic() > self._next_look:
            self._look()

    def _look(self) -> None:
        """Count the workers, and tell an adaptive cluster how much work is left."""
        if self.client.status != "running":
            raise CancelledError
        self.job.carry_on()
        self._workers = self.client.nthreads()
        self.progress.workers = sum(self._workers.values())
        for future, sent in list(self.running.items()):
            if sent.worker and sent.worker not in self._workers:
                self.client.cancel([future])
                self._blame(self.running.pop(future))
        each = self._seconds / self._cells_timed if self._cells_timed else self._first_estimate()
        self.client.set_metadata(BACKLOG, each * self.plan.cells_left)
        self._next_look = time.monotonic() + 0.5

    def _first_estimate(self) -> float:
        estimates = [task.estimate for sent in self.running.values() for task in sent.block]
        return sum(estimates) / max(1, len(estimates))

    def _fill(self) -> bool:
        """Submit what can be. Return whether any work is left."""
        # With no worker yet, tasks in waiting are what makes an adaptive cluster grow.
        threads = max(1, self.progress.workers)
        # Few blocks are cut until there are timings to size them by.
        room = threads * (_BLOCKS_A_THREAD if self._cells_timed else 2)
        while len(self.running) < room and (block := self.plan.take(threads)):
            self._submit(block)
        # Dask blames every task on a worker that dies. Alone there, only the guilty one is blamed.
        if self._suspects and all(sent.worker for sent in self.running.values()):
            idle: set[Any] = self._workers.keys() - {sent.worker for sent in self.running.values()}
            for worker in idle if idle or self.running else [None]:
                if self._suspects:
                    self._submit(self._suspects.popleft(), worker, suspect=True)
        return bool(self.running)

    def _submit(self, block: Block, worker: str | None = None, *, suspect: bool = False) -> None:
        # As bytes, since Dask would search a list of tuples for tasks, item by item.
        key = f"sparsesweep-{uuid.uuid4().hex}"
        future = self.client.submit(
            self._entry, self._run, pickle.dumps(block), key=key, workers=worker
        )
        self.running[future] = _Sent(block, worker, suspect)
        future.add_done_callback(self._ended.put)

    def _collect(self, future: Future[Any]) -> None:
        try:
            outcome = future.result(timeout=2)
        except TimeoutError:  # its worker is paused, or died with the report
            future.add_done_callback(self._ended.put)
            return
        except KilledWorker:
            self._blame(self.running.pop(future))
            return
        if not isinstance(outcome, Report):
            raise InputError(outcome) if isinstance(outcome, str) else outcome
        if block := self.running.pop(future).block:
            self.plan.learn(block, outcome)
            self.progress.add(outcome)
            self._cells_timed += len(block)
            self._seconds += sum(outcome.seconds.values())

    def _blame(self, sent: _Sent) -> None:
        if sent.worker:
            self._workers.pop(sent.worker, None)
        if not sent.block:
            return
        task = sent.block[0]
        if not sent.suspect:
            where = self.plan.manifest.describe(task.cell)
            say(f"workers keep dying on the block from {where}; it will be tried alone at the end")
            self._suspects.extend([task] for task in sent.block)
            return
        self._strikes[task.cell] += 1
        if self._strikes[task.cell] < _STRIKES:
            self._suspects.append(sent.block)
            return
        self.progress.add(record_death(self.job, task))
