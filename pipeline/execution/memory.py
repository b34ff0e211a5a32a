"""How much memory there is, and how much a problem needs."""

import contextlib
import os
import resource
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import psutil

from sparsesweep.common.errors import InputError
from sparsesweep.pipeline.io.messages import size_text
from sparsesweep.pipeline.model.parameters import Point
from sparsesweep.pipeline.trial import Experiment

_CGROUPS, _OWN_CGROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
#: Copies of its matrix that a trial may hold at once: with built-in code, and with the user's.
_COPIES = {False: 3, True: 4}


class Memory(NamedTuple):
    """Bytes that this process and its children may use."""

    most: int  #: if nothing else were running
    free: int  #: now


def local_memory() -> Memory:
    """The tightest of the machine's, the container's, the batch job's and the process's limits."""
    machine, own = psutil.virtual_memory(), psutil.Process().memory_info()
    limits = [Memory(machine.total, machine.available)]
    limits += [Memory(most, most - own.rss) for most in (*_cgroup_limits(), *_job_limits())]
    for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA):
        if (most := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
            limits.append(Memory(most, most - own.vms))
    return Memory(*map(min, zip(*limits, strict=True)))


def _cgroup_limits() -> Iterator[int]:
    """Those of this process's control group, and of every group above it."""
    for line in _OWN_CGROUPS.read_text().splitlines() if _OWN_CGROUPS.exists() else ():
        _, controllers, path = line.split(":", 2)
        if controllers in ("", "memory"):  # versions 2 and 1
            name = "memory.limit_in_bytes" if controllers else "memory.max"
            for group in (inner := Path(path.lstrip("/")), *inner.parents):
                with contextlib.suppress(OSError, ValueError):  # hidden, or "max"
                    yield int((_CGROUPS / controllers / group / name).read_text())


def _job_limits() -> Iterator[int]:
    """SLURM may enforce its limit by polling, with no control group."""
    with contextlib.suppress(ValueError):
        node, cpu, cpus = (
            int(os.environ.get(f"SLURM_{name}", 0))
            for name in ("MEM_PER_NODE", "MEM_PER_CPU", "CPUS_ON_NODE")
        )
        if megabytes := node or cpu * cpus:
            yield megabytes << 20


def bytes_needed(experiment: Experiment, point: Point, *, users_code: bool) -> int:
    """The most that one trial is expected to hold."""
    return 8 * experiment.matrix_entries(point) * _COPIES[users_code]


def require_memory(experiment: Experiment, point: Point, most: int, where: str) -> None:
    """Refuse a problem whose matrix alone is too large."""
    if (needed := 8 * experiment.matrix_entries(point)) > most:
        n, d, _ = experiment.sizes(point)
        raise InputError(
            f"n = {n:,} and d = {d:,} need at least {size_text(needed)} of memory, "
            f"but {where} allows {size_text(most)}"
        )
