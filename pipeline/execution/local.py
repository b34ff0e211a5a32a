"""Dask's local scheduler, on a pool of threads that hand the user's code to child processes."""

import pickle
import uuid
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Self

import dask.config
import dask.local
import dask.system
from dask.task_spec import Task

from sparsesweep.common.errors import InputError
from sparsesweep.pipeline.execution.block import Block, Report
from sparsesweep.pipeline.execution.memory import local_memory
from sparsesweep.pipeline.execution.worker import Run, Worker
from sparsesweep.pipeline.io.messages import say


def default_workers() -> int:
    """All the cores that this process may use, unless Dask's configuration says otherwise."""
    return 1 if _synchronous() else int(dask.config.get("num_workers", 0) or dask.system.CPU_COUNT)


def _synchronous() -> bool:
    return dask.config.get("scheduler", None) in ("sync", "synchronous", "single-threaded")


class LocalScheduler:
    def __init__(self, run: Run, workers: int | None) -> None:
        """Asking for one worker keeps everything in this process."""
        isolates = workers != 1 if workers else not _synchronous()
        if run.timeout and not isolates:
            raise InputError(
                "timeout needs a process that can be killed, but one worker keeps everything in "
                "this one; remove timeout, or --workers 1"
            )
        try:
            if isolates and run.experiment.plugins:
                pickle.dumps(run.experiment)
        except InputError as error:
            if run.timeout:
                raise InputError(f"timeout needs a process of its own, but {error}") from None
            say(f"working on one core, since {error}")
            isolates = False
        self.threads = (workers or default_workers()) if isolates else 1
        #: Blocks submitted at once: no thread waits while the driver is busy.
        self.window = 2 * self.threads
        self.worker = Worker(run, self.threads, local_memory().free, say, isolates=isolates)
        self._pool = ThreadPoolExecutor(self.threads, thread_name_prefix="sparsesweep")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def stop(self) -> None:
        self.worker.stop()
        self._pool.shutdown(cancel_futures=True)

    def call(self, function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        """Run one task. Each has a graph of its own, so that none waits for a slow one's round."""
        key = f"sparsesweep-{uuid.uuid4().hex}"
        return self._pool.submit(dask.local.get_sync, {key: Task(key, function, *arguments)}, key)

    def submit(self, block: Block) -> Future[Report]:
        return self.call(self.worker.compute, block)

    def report(self, future: Future[Report], _: Block) -> Report:
        return future.result()

    def tend(self, seconds_left: float) -> None:
        """The pool's size is fixed."""
