"""Worker processes on this machine."""

import contextlib
from dataclasses import dataclass
from typing import Any

from dask.system import CPU_COUNT
from distributed import Client, LocalCluster, Nanny, SpecCluster, Worker
from distributed.core import Status

from sparsesweep.common.errors import InputError
from sparsesweep.pipeline.cluster import options, tls
from sparsesweep.pipeline.cluster.profiles import Profile
from sparsesweep.pipeline.cluster.scaling import KEYS, Scaling, take_scaling
from sparsesweep.pipeline.cluster.supervisor import State, supervised


def prepare(profile: Profile) -> Processes:
    given = options.check_keys(profile.options, LocalCluster, Nanny, Worker, also=KEYS)
    threads = given.setdefault("threads_per_worker", 1)
    if not isinstance(threads, int) or threads < 1:
        raise InputError(f"threads_per_worker must be a count, not {threads!r}")
    if given.get("processes") is False:
        raise InputError("for threads in the driver's process, use `kind: threads`")
    scaling = take_scaling(given, 1, threads, default=max(1, CPU_COUNT // threads))
    scheduler = options.scheduler_options(
        {"dashboard_address": given.pop("dashboard_address", None)}
        | {"port": given.pop("scheduler_port", 0)}
        | given.pop("scheduler_kwargs", {})
    )
    given = options.worker_options(given)
    del given["dashboard"]
    return Processes(given | {"scheduler_kwargs": scheduler}, scaling)


@dataclass(frozen=True)
class Processes:
    given: dict[str, Any]
    scaling: Scaling

    def open(self) -> contextlib.AbstractContextManager[Client]:
        return supervised(self._start, _ProcessJob, self.scaling)

    def _start(self) -> SpecCluster:
        # TLS even here: without it, any user of a shared machine could run code as this one.
        security = tls.read_security(self.given.get("security", True))
        given = {"silence_logs": options.QUIET} | self.given
        return LocalCluster(**given | {"n_workers": 0, "security": security})


class _ProcessJob:
    """One worker. Its nanny restarts it if it dies."""

    def __init__(self, cluster: SpecCluster, _: int, name: str) -> None:
        given = cluster.new_spec["options"] | {"dashboard_address": options.LOOPBACK_PORT}
        self.name = name
        self._nanny = Nanny(cluster.scheduler_address, name=name, **given)

    def __str__(self) -> str:
        return "a worker process"

    async def start(self) -> None:
        try:
            await self._nanny
        except Exception as error:
            while error.__cause__ and isinstance(error.__cause__, Exception):
                error = error.__cause__
            raise InputError(f"{self} failed with {type(error).__name__}: {error}") from None

    async def state(self) -> State:
        return "ended" if self._nanny.status in (Status.closed, Status.failed) else "running"

    async def close(self) -> None:
        # A worker would wait for a block that is under way, which nobody wants any more.
        await self._nanny.close(timeout=1)

    async def log(self) -> str:
        return ""  # a worker prints to the driver's own terminal
