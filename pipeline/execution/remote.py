"""dask.distributed. Each worker fetches the run once, and then takes blocks as tasks."""

import contextlib
import hashlib
import math
import os
import pickle
import socket
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any, Self

import distributed
from distributed import Client, Future, KilledWorker, Semaphore, get_worker
from distributed.utils import sync

from sparsesweep import common, pipeline, solvers
from sparsesweep.common.errors import InputError
from sparsesweep.pipeline.cluster.scaling import BACKLOG
from sparsesweep.pipeline.cluster.tls import isolate_errors
from sparsesweep.pipeline.execution.block import Block, Report
from sparsesweep.pipeline.execution.memory import local_memory, require_memory
from sparsesweep.pipeline.execution.worker import GRACE, Run, Worker
from sparsesweep.pipeline.io.messages import say
from sparsesweep.pipeline.problems.streams import draws_fingerprint

#: Dask grows an adaptive cluster only while each thread has over five seconds of tasks.
_BLOCKS_A_THREAD = 8
#: Blocks in a row, for each thread, that may be lost with their workers before the run gives up.
_LOSSES = 3 * _BLOCKS_A_THREAD
#: A nanny kills its worker near its memory limit, so a larger block runs in a child process.
_SHARE_OF_LIMIT = 0.6
_IDLE_SECONDS = 60.0


@cache
def code_fingerprint() -> str:
    """A hash of the code that results depend on."""
    digest = hashlib.sha256(draws_fingerprint().encode())
    for package in (common, solvers, pipeline):
        for source in sorted(Path(str(package.__file__)).parent.rglob("*.py")):
            digest.update(source.read_text(encoding="utf-8").encode())
    return digest.hexdigest()[:12]


class RemoteScheduler:
    def __init__(self, run: Run, client: Client) -> None:
        isolate_errors()  # the user may have made the client
        self._client, self._name, self._entry = client, f"sparsesweep-{uuid.uuid4().hex}", _entry()
        self._running: set[Future[Any]] = set()
        self._next_look, self._losses = 0.0, 0
        self._timed = self._isolating = False
        self.threads = 0
        client.set_metadata(self._name, pickle.dumps((code_fingerprint(), pickle.dumps(run))))
        client.subscribe_topic(self._name, lambda event: say(event[1]))

    @property
    def window(self) -> int:
        # Few blocks are cut until there are timings to size them by. With no worker yet, tasks in
        # waiting are what makes an adaptive cluster grow.
        return max(1, self.threads) * (_BLOCKS_A_THREAD if self._timed else 2)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if self._client.status == "running":
            # A paused worker would never answer.
            stopping = threading.Thread(target=self._stop_workers, daemon=True)
            stopping.start()
            stopping.join(GRACE + 1)
            with contextlib.suppress(OSError, CancelledError):
                self._client.cancel(list(self._running))
                self._client.unsubscribe_topic(self._name)
                self._client.set_metadata(self._name, None)
                self._client.set_metadata(BACKLOG, 0)
        if kind and issubclass(kind, CancelledError):
            raise ConnectionError("Dask's scheduler was lost, or it cancelled the run") from None

    def submit(self, block: Block) -> Future[Any]:
        # As bytes, since Dask would search a list of tuples for tasks, item by item.
        packed = pickle.dumps(replace(block, isolated=block.isolated or self._isolating))
        key = f"sparsesweep-{uuid.uuid4().hex}"
        self._running.add(future := self._client.submit(self._entry, self._name, packed, key=key))
        return future

    def report(self, future: Future[Any], block: Block) -> Report:
        self._running.remove(future)
        try:
            outcome = future.result(timeout=2)
        except TimeoutError:  # its worker is paused, or died with the report
            return Report(left=block.requests)
        except KilledWorker:
            # Built-in code may be to blame. In a child process, it will be known by its trial.
            self._isolating, self._losses = True, self._losses + 1
            if self._losses > _LOSSES * max(1, self.threads):
                raise ConnectionError("the workers keep dying; their logs may say why") from None
            return Report(left=block.requests)
        if not isinstance(outcome, Report):
            raise InputError(outcome) if isinstance(outcome, str) else outcome
        self._timed, self._losses = True, 0
        return outcome

    def tend(self, seconds_left: float) -> None:
        """Count the workers, and tell an adaptive cluster how much work is left."""
        if self._client.status != "running":
            raise CancelledError
        if time.monotonic() > self._next_look:
            self.threads = sum(self._client.nthreads().values())
            self._client.set_metadata(BACKLOG, seconds_left)
            self._next_look = time.monotonic() + 0.5

    def _stop_workers(self) -> None:
        """Have them store what they have finished, and end their child processes."""
        with contextlib.suppress(Exception):  # the fault that ended the run is the one to report
            self._client.run(self._entry, self._name, None, on_error="ignore")
            with self._client.as_current():
                distributed.wait(list(self._running) if self.threads else [], GRACE)


def _entry() -> Callable[[str, bytes | None], Any]:
    # A closure travels by value. So the scheduler needs no sparsesweep, and a worker can say that
    # it has none.
    def sparsesweep(run: str, block: bytes | None) -> Any:
        try:
            from sparsesweep.pipeline.execution import remote
        except ImportError as error:
            return f"the worker on {socket.gethostname()} cannot import sparsesweep: {error}"
        return remote.work(run, block) if block else remote.stop(run)

    return sparsesweep


# What follows runs on a worker.
_lock = threading.Lock()
_workers: dict[tuple[str, str], Worker] = {}  # by run and address
_last_used: dict[tuple[str, str], float] = {}
_stopped: set[str] = set()


def work(run: str, packed: bytes) -> Report | Exception:
    try:
        worker, block = _join(run), pickle.loads(packed)
        if worker is None:
            return Report(left=block.requests)
        if block.memory <= worker.memory:
            return worker.compute(block)
        with _room_on_host(worker, block):
            return worker.compute(replace(block, isolated=True))
    except (InputError, OSError) as error:  # Dask would log a traceback for each
        return error


def stop(run: str) -> None:
    """This runs on the worker's event loop, which `_join` needs, so it takes no lock."""
    _stopped.add(run)
    for key in [key for key in list(_workers) if key[0] == run]:
        _forget(key)


def _forget(key: tuple[str, str]) -> None:
    _last_used.pop(key, None)
    if worker := _workers.pop(key, None):
        worker.stop()


def _join(name: str) -> Worker | None:
    """This process's part in a run, unless that is over. One that joins late is checked alike."""
    dask_worker = get_worker()
    with _lock:
        if name in _stopped:
            return None
        if (key := (name, dask_worker.address)) not in _workers:
            for old, since in list(_last_used.items()):  # their drivers were killed
                if time.monotonic() > since + _IDLE_SECONDS and not _workers[old].busy:
                    _forget(old)
            packed = sync(dask_worker.loop, dask_worker.scheduler.get_metadata, keys=[name])
            if packed is None:
                return None
            limit = _SHARE_OF_LIMIT * (dask_worker.memory_manager.memory_limit or math.inf)
            _workers[key] = Worker(
                _unpack(packed),
                dask_worker.state.nthreads,
                min(limit, local_memory().free),
                partial(dask_worker.log_event, name),
            )
        _last_used[key] = time.monotonic()
        return _workers.get(key)


def _unpack(packed: bytes) -> Run:
    """The run, unless this worker has other code than the driver or sees another store."""
    code, pickled = pickle.loads(packed)
    if code != code_fingerprint():
        raise InputError(
            f"the worker on {socket.gethostname()} runs another sparsesweep or NumPy than the "
            f"driver (source hash {code_fingerprint()}, not {code}); install the same on both"
        )
    run: Run = pickle.loads(pickled)
    assert run.writer
    run.writer.check()
    run.experiment.matrix = run.writer.matrix()
    return run


@contextlib.contextmanager
def _room_on_host(worker: Worker, block: Block) -> Iterator[None]:
    """Take turns with the workers that share this host's memory, or this batch job's."""
    most, host = local_memory().most, socket.gethostname()
    for request in block.requests:
        if not worker.run.experiment.why_skipped(request.point):
            require_memory(worker.run.experiment, request.point, most, f"the worker on {host}")
    turns = max(1, int(0.9 * most / block.memory))
    with Semaphore(turns, f"sparsesweep-{host}-{os.environ.get('SLURM_JOB_ID')}-{turns}"):
        yield
