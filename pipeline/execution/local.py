"""Dask's local scheduler, on a pool of threads that hand the user's code to child processes."""

import pickle
import uuid
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager
from dataclasses import dataclass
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


@dataclass(frozen=True)
class Resources:
    """What to compute on."""

    #: Gives a Client. It is entered only if there is work to do. None is for this machine.
    connect: Callable[[], AbstractContextManager[Any]] | None = None
    workers: int | None = None  #: on this machine; by default, one for each core
    progress: bool = True

    def __post_init__(self) -> None:
        if self.workers is not None and self.workers < 1:
            raise InputError(f"workers must be at least 1, not {self.workers}")


class LocalScheduler:
    def __init__(self, run: Run, resources: Resources) -> None:
        """Asking for one worker keeps everything in this process."""
        self._has_cluster, workers = bool(resources.connect), resources.workers
        self.threads = workers or default_workers()
        self.worker = Worker(run, self.threads, local_memory().free, say)
        self._pool = ThreadPoolExecutor(self.threads, thread_name_prefix="sparsesweep")
        if not self._has_cluster and (workers == 1 if workers else _synchronous()):
            self.keep_in_process("one worker was asked for", asked=True)
        elif run.experiment.plugins:
            try:
                pickle.dumps(run.experiment)
            except InputError as error:
                self.keep_in_process(str(error))

    @property
    def window(self) -> int:
        """No thread should wait while the driver is busy."""
        return 2 * self.threads if self.threads > 1 or self.worker.isolates else 1

    def keep_in_process(self, reason: str, *, asked: bool = False) -> None:
        """Start no child from now on, unless the run cannot do without."""
        if self._has_cluster:
            raise InputError(reason)
        if self.worker.run.timeout:
            raise InputError(f"timeout needs a process that can be killed, but {reason}")
        if not asked:
            say(f"working on one core, since {reason}")
        self.threads, self.worker.isolates = 1, False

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
