"""One thread or one child process that computes, while another thread watches it.

A child keeps the user's code from ending the process that started it, and can be killed when a
call hangs. loky starts it without importing the user's script, so that needs no ``__main__`` guard.
"""

import concurrent.futures
import contextlib
import ctypes
import mmap
import multiprocessing
import os
import re
import signal
import struct
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from threadpoolctl import threadpool_limits

from sparsesweep.pipeline.cluster.preload import keep_freed_memory
from sparsesweep.pipeline.trial import Experiment

_LOOK_SECONDS = 0.05
_PR_SET_PDEATHSIG = 1  # from Linux's prctl.h
_CHILD_ENVIRONMENT = {
    **{f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL", "NUMBA")},
    "LOKY_MAX_MEMORY_LEAK_SIZE": "1e18",  # loky would take a kept matrix for a leak
    "PYTHONFAULTHANDLER": os.environ.get("PYTHONFAULTHANDLER", ""),  # no dump unless asked for
}


class Call(NamedTuple):
    """A piece of work, as `run_trials` announces it."""

    request: int
    seed: int
    role: str | None  #: of the user's code; None for built-in work


class CrashError(Exception):
    """A child process died, or was killed for taking too long, during `call`."""

    def __init__(self, message: str, call: Call | None = None, *, timed_out: bool = False) -> None:
        super().__init__(message)
        self.call, self.timed_out = call, timed_out


class Watch:
    """The `watch` of `run_trials`, over memory that another process may share."""

    _LAYOUT = struct.Struct("qqq16s")  # a count of the calls, and the `Call`
    SIZE = _LAYOUT.size + 1  # and last, the order to stop

    def __init__(self, memory: Any) -> None:
        self._memory, self._count = memory, 0

    def __call__(self, request: int, seed: int, role: str | None) -> bool:
        self._count += 1
        self._LAYOUT.pack_into(self._memory, 0, self._count, request, seed, (role or "").encode())
        return not self._memory[-1]

    def read(self) -> tuple[int, Call | None]:
        count, request, seed, role = self._LAYOUT.unpack_from(self._memory)
        return count, Call(request, seed, role.rstrip(b"\0").decode() or None) if count else None

    def clear(self) -> None:
        """Say that no trial is under way."""
        self._memory[:-1] = bytes(self._LAYOUT.size)

    def stop(self) -> None:
        self._memory[-1] = 1


#: What a runner does: a function of the experiment and the watch.
Work = Callable[[Experiment, Watch], Any]
#: Told, many times a second, the call under way and its age. It may raise.
Look = Callable[[Call | None, float], None]


class Runner:
    """Does one piece of work at a time on an experiment, in a child process if `isolated`."""

    def __init__(self, experiment: Experiment, *, isolated: bool) -> None:
        self.isolated, self._experiment = isolated, experiment
        self.watch = Watch(bytearray(Watch.SIZE))
        self._executor: Any = None

    def do(self, work: Work, look: Look) -> Any:
        """The result of `work`. After an exception, the runner is fit only to be closed."""
        if not self.isolated:
            self._executor = self._executor or concurrent.futures.ThreadPoolExecutor(1)
            return self._await(self._executor.submit(_do, work, self._experiment, self.watch), look)
        from loky import BrokenProcessPool

        try:
            if self._executor is None:
                self._start_child(look)
            return self._await(self._executor.submit(_do_in_child, work), look)
        except BrokenProcessPool as error:
            code = re.search(r"exit codes of the workers are \{(.+?)\}", str(error))
            call = self.watch.read()[1]
            during = f" in the {call.role}" if call and call.role else ""
            how = code[1] if code else " ".join(str(error).split())
            raise CrashError(f"Crash: the process died{during}, with {how}", call) from None

    def close(self) -> None:
        """Kill the child. A thread cannot be killed, so it ends at its next call."""
        self.watch.stop()
        if self._executor and self.isolated:
            self._executor.shutdown(kill_workers=True)
        elif self._executor:
            self._executor.shutdown(wait=False)

    def _await(self, future: Any, look: Look) -> Any:
        # The age is taken here, so a record read while half written is only a new call.
        seen, since = self.watch.read(), time.monotonic()
        while not concurrent.futures.wait([future], _LOOK_SECONDS).done:
            if (now := self.watch.read()) != seen:
                seen, since = now, time.monotonic()
            look(seen[1], time.monotonic() - since)
        return future.result()

    def _start_child(self, look: Look) -> None:
        from loky import ProcessPoolExecutor

        # A nanny marks its worker as a daemon, which may have no children. Ours end with it.
        multiprocessing.current_process().daemon = False
        with tempfile.NamedTemporaryFile(prefix="sparsesweep-", buffering=0) as file:
            file.write(bytes(Watch.SIZE))
            self.watch = Watch(mmap.mmap(file.fileno(), Watch.SIZE))
            self._executor = ProcessPoolExecutor(
                1,
                initializer=_set_up_child,
                initargs=(os.getpid(), file.name),
                env=_CHILD_ENVIRONMENT,
            )
            with _interrupts_blocked():
                future = self._executor.submit(_keep, self._experiment, self._experiment.matrix)
            self._await(future, look)


@contextlib.contextmanager
def _interrupts_blocked() -> Iterator[None]:
    """Ctrl-C is for the driver. A process inherits the signals that its starter blocks."""
    from multiprocessing import resource_tracker

    resource_tracker.ensure_running()  # starting it unblocks them
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


class _OneBlasThread:
    """Gives each runner one core, from when the first of them starts until the last has ended."""

    def __init__(self) -> None:
        self._lock, self._users = threading.Lock(), 0
        self._limits: list[threadpool_limits] = []
        self._modules = 0

    def __enter__(self) -> None:
        import scipy.linalg.cython_blas  # noqa: F401  (the BLAS that Numba's kernels call)

        with self._lock:
            # A limit reaches only the libraries that are loaded, and a plug-in may bring more.
            if not self._users or len(sys.modules) != self._modules:
                self._limits.append(threadpool_limits(1))
            self._users, self._modules = self._users + 1, len(sys.modules)

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            while self._limits and not self._users:
                self._limits.pop().restore_original_limits()


one_blas_thread = _OneBlasThread()


def _do(work: Work, experiment: Experiment, watch: Watch) -> Any:
    experiment.load()  # before BLAS is limited, and before any call is timed
    with one_blas_thread:
        result = work(experiment, watch)
    watch.clear()
    return result


# What follows runs in a child.
_child: dict[str, Any] = {}


def _set_up_child(parent: int, watch_file: str) -> None:
    _end_with(parent)
    keep_freed_memory()
    with open(watch_file, "r+b") as file:  # noqa: PTH123
        _child["watch"] = Watch(mmap.mmap(file.fileno(), Watch.SIZE))


def _end_with(parent: int) -> None:
    def wait() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    if sys.platform == "linux":  # this also ends a call that never lets another thread run
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    threading.Thread(target=wait, daemon=True).start()


def _keep(experiment: Experiment, matrix: Any) -> None:
    experiment.matrix = matrix
    _child["experiment"] = experiment


def _do_in_child(work: Work) -> Any:
    try:
        return _do(work, **_child)
    finally:
        sys.stdout.flush()  # the child will be killed, and what a plug-in printed must not be lost
