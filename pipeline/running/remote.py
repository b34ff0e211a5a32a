"""Running a plan on dask.distributed, through a bounded window of tasks."""

import contextlib
import pickle
import queue
import socket
import time
import uuid
from collections import deque
from functools import lru_cache
from typing import Any

from distributed import Client, Future, KilledWorker

from sparsesweep.pipeline.messages import say
from sparsesweep.pipeline.plugins.loading import pack
from sparsesweep.pipeline.running.block import (
    Block,
    Report,
    fail_unfinished,
    resume,
    run_block,
    store,
)
from sparsesweep.pipeline.running.job import Job, check_worker, code_fingerprint
from sparsesweep.pipeline.running.local import one_blas_thread
from sparsesweep.pipeline.running.plan import Plan
from sparsesweep.pipeline.running.progress import Progress
from sparsesweep.solvers.errors import InputError


@lru_cache(2)
def _unpack(packed: bytes) -> Job:
    """The job, on a worker. Workers that join late pass the same checks as the first."""
    checks, job = pickle.loads(packed)
    check_worker(*checks)
    one_blas_thread()
    try:
        unpacked: Job = pickle.loads(job)
    except Exception as error:
        raise InputError(f"a plug-in cannot be loaded on {socket.gethostname()}: {error}") from None
    return unpacked


def _work(packed: bytes, block: bytes) -> Report:
    return run_block(_unpack(packed), pickle.loads(block))


def _check_workers(client: Client, packed: bytes) -> None:
    # A closure travels by value, so it can report even that sparsesweep is missing.
    def check(packed: bytes) -> str | None:
        try:
            from sparsesweep.pipeline.running.remote import _unpack

            _unpack(packed)
        except ImportError as error:
            return f"the worker on {socket.gethostname()} cannot import sparsesweep: {error}"
        except Exception as error:
            return str(error)
        return None

    # A worker that dies meanwhile is left out; the scheduler replaces it.
    for fault in client.run(check, packed, on_error="ignore").values():
        if fault:
            raise InputError(fault)


def run_remotely(job: Job, plan: Plan, progress: Progress, client: Client) -> None:
    checks = job.folder, job.claim, code_fingerprint()
    packed = pickle.dumps((checks, pack(job, job.plugins.values())))
    _check_workers(client, packed)
    window = _Window(job, plan, progress, client, packed)
    try:
        window.run()
    finally:
        with contextlib.suppress(Exception):
            client.cancel(list(window.running))


class _Window:
    """Keeps every worker's thread fed, with one block in hand."""

    def __init__(
        self, job: Job, plan: Plan, progress: Progress, client: Client, packed: bytes
    ) -> None:
        self.job, self.plan, self.progress = job, plan, progress
        self.client, self.packed = client, packed
        self.running: dict[Future[Any], Block] = {}
        self._ended: queue.SimpleQueue[Future[Any]] = queue.SimpleQueue()
        self._suspects: deque[Block] = deque()
        self._alone = False
        self._next_count = 0.0

    def run(self) -> None:
        while self._fill():
            with contextlib.suppress(queue.Empty):
                self._collect(self._ended.get(timeout=1))

    def _fill(self) -> bool:
        if time.monotonic() > self._next_count:
            if self.client.status not in ("running", "connecting"):
                raise ConnectionError("the connection to Dask's scheduler was lost")
            self.job.carry_on()
            self.progress.workers = sum(self.client.nthreads().values())
            self._next_count = time.monotonic() + 1
        # With no worker yet, tasks in waiting are what makes an adaptive cluster grow.
        workers = max(1, self.progress.workers)
        while len(self.running) < 2 * workers + 1 and (block := self.plan.take(workers)):
            self._submit(block)
        if not self.running and self._suspects:
            # Dask blames every task on a worker that dies. Alone, only the guilty one is blamed.
            self._alone = True
            self._submit(self._suspects.popleft())
        return bool(self.running)

    def _submit(self, block: Block) -> None:
        # As bytes, since Dask would search a list of tuples for tasks, item by item.
        key = f"sparsesweep-{uuid.uuid4().hex}"
        future = self.client.submit(_work, self.packed, pickle.dumps(block), key=key)
        self.running[future] = block
        future.add_done_callback(self._ended.put)

    def _collect(self, future: Future[Any]) -> None:
        block = self.running.pop(future)
        try:
            report = future.result()
        except KilledWorker:
            report = self._blame(block)
        else:
            self.plan.learn(block, report)
        self.progress.add(report)

    def _blame(self, block: Block) -> Report:
        report = Report()
        if not self._alone:
            where = self.plan.manifest.describe(block[0].cell)
            say(f"workers keep dying on the block from {where}; it will be tried alone at the end")
            self._suspects.extend([task] for task in block)
            return report
        results = resume(self.job, block[0])
        error = "KilledWorker: this chunk kept killing its worker (a crash, or too little memory)"
        fail_unfinished(results, range(self.job.form.seeds), error)
        store(self.job, block[0], results, report)
        return report
