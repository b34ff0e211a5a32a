"""Runs on each worker and nanny that sparsesweep starts. One that cannot import it stops."""

import ctypes
import platform
import signal
from typing import Any

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from glibc's malloc.h


def keep_freed_memory() -> None:
    """Have glibc reuse freed arrays, not hand them back to the system and fault them in again."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_TRIM_THRESHOLD, 128 << 20)
        mallopt(_M_MMAP_THRESHOLD, 32 << 20)


def dask_setup(server: Any) -> None:
    from distributed import Worker

    from sparsesweep.pipeline.cluster.tls import isolate_errors

    isolate_errors()
    if isinstance(server, Worker):
        _set_up_worker(server)


def _set_up_worker(worker: Any) -> None:
    worker.http_server.stop()  # it has no authentication
    if worker.nanny:  # Ctrl-C is for the driver, which then has the nanny end this process.
        signal.signal(signal.SIGINT, signal.SIG_IGN)
    # Blocks leave nothing that could be spilled, so a worker that paused would never go on.
    worker.memory_manager.memory_pause_fraction = False
    # Dask's profiler takes the interpreter's lock from a block 100 times a second.
    if profiler := worker.periodic_callbacks.pop("profile", None):
        profiler.stop()
    # The nanny asks glibc to hand back every array at once, which slows a sweep by half.
    keep_freed_memory()
