"""One thread or one child process that computes, while another thread watches it.

A child keeps the user's code from ending the process that started it, and can be killed when a
call hangs. loky starts it without importing the user's script, so that needs no ``__main__`` guard.
"""

import concurrent.futures
import contextlib
import ctypes
import gc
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
from contextvars import Context
from pathlib import Path
from typing import Any, NamedTuple

from threadpoolctl import ThreadpoolController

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

    @classmethod
    def over(cls, file: Path) -> Watch:
        with file.open("r+b") as opened:
            return cls(mmap.mmap(opened.fileno(), cls.SIZE))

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

    def __init__(self, experiment: Experiment, context: Context, *, isolated: bool) -> None:
        """A thread works in `context`, where NumPy keeps settings that the user may have made."""
        self.isolated, self._experiment, self._context = isolated, experiment, context.copy()
        self.watch = Watch(bytearray(Watch.SIZE))
        self._executor: Any = None

    def do(self, work: Work, look: Look) -> Any:
        """The result of `work`. After an exception, the runner is fit only to be closed."""
        if not self.isolated:
            self._executor = self._executor or concurrent.futures.ThreadPoolExecutor(1)
            task = _do, work, self._experiment, self.watch
            return self._await(self._executor.submit(self._context.run, *task), look)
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
        seen, age, clock = self.watch.read(), 0.0, time.monotonic()
        while not concurrent.futures.wait([future], _LOOK_SECONDS).done:
            before, seen, then, clock = seen, self.watch.read(), clock, time.monotonic()
            # A long gap means that the whole run was paused, as by Ctrl-Z.
            age = age + min(clock - then, 10 * _LOOK_SECONDS) if seen == before else 0.0
            look(seen[1], age)
        return future.result()

    def _start_child(self, look: Look) -> None:
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            (file := Path(folder, "watch")).write_bytes(bytes(Watch.SIZE))
            self.watch, self._executor = Watch.over(file), child_processes(1)
            given = self._experiment, self._experiment.matrix, file
            self._await(self._executor.submit(_keep, *given), look)


def child_processes(count: int) -> Any:
    """A loky pool whose processes use a core each, leave Ctrl-C to this one, and end with it."""
    from loky import ProcessPoolExecutor

    # A nanny marks its worker as a daemon, which may have no children. Ours end with it.
    multiprocessing.current_process().daemon = False
    # Trackers start here too. They remove the locks that a kill leaves, and need not warn of it.
    sys.warnoptions.append("ignore:resource_tracker")
    try:
        pool = ProcessPoolExecutor(
            count, initializer=_set_up_child, initargs=(os.getpid(),), env=_CHILD_ENVIRONMENT
        )
        with _interrupts_blocked():
            pool.submit(int)  # the first task starts them all
    finally:
        sys.warnoptions.pop()
    return pool


@contextlib.contextmanager
def _interrupts_blocked() -> Iterator[None]:
    """Ctrl-C is for the driver. A process inherits the signals that its starter blocks."""
    from multiprocessing import resource_tracker

    if sys.platform == "win32":
        yield
        return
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
        self._before: dict[str, tuple[Any, int]] = {}  # each library and its threads, by file

    def __enter__(self) -> None:
        import scipy.linalg.cython_blas  # noqa: F401  (the BLAS that Numba's kernels call)

        # Some libraries have a limit for each thread, and a plug-in may load more of them.
        with self._lock:
            for library in ThreadpoolController().lib_controllers:
                self._before.setdefault(library.filepath, (library, library.num_threads))
                self._set(library, 1)
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            while self._before and not self._users:
                self._set(*self._before.popitem()[1])

    @staticmethod
    def _set(library: Any, threads: int) -> None:
        # threadpoolctl silently ignores all threads but the first that set OpenBLAS's limit.
        release = getattr(library, "clear_controlling_thread", lambda force: None)
        release(force=True)
        library.set_num_threads(threads)
        release(force=True)


one_blas_thread = _OneBlasThread()


def _do(work: Work, experiment: Experiment, watch: Watch) -> Any:
    experiment.load()  # before BLAS is limited, and before any call is timed
    with one_blas_thread:
        result = work(experiment, watch)
    watch.clear()
    return result


# What follows runs in a child.
_child: dict[str, Any] = {}


def _set_up_child(parent: int) -> None:
    _end_with(parent)
    keep_freed_memory()
    gc.set_threshold(*gc.get_threshold()[:2], 100)  # full collections slow imports and compiling


def _end_with(parent: int) -> None:
    def wait() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    if sys.platform == "linux":  # this also ends a call that never lets another thread run
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    threading.Thread(target=wait, daemon=True).start()


def _keep(experiment: Experiment, matrix: Any, watch_file: Path) -> None:
    experiment.matrix = matrix
    _child.update(experiment=experiment, watch=Watch.over(watch_file))


def _do_in_child(work: Work) -> Any:
    try:
        return _do(work, **_child)
    finally:
        sys.stdout.flush()  # the child will be killed, and what a plug-in printed must not be lost
