"""Workers on hosts reached by SSH.

distributed.SSHCluster could pass TLS keys only on a command line, where other users would see
them. Here they go through the connection, to the same entry point of Dask's.
"""

import asyncio
import contextlib
import json
import shlex
import sys
from collections import deque
from dataclasses import dataclass, field
from typing import Any

import asyncssh
from distributed import Client, Nanny, Scheduler, SpecCluster, Worker
from pydantic import BaseModel, Field

from sparsesweep.common.errors import InputError
from sparsesweep.pipeline.cluster import options, tls
from sparsesweep.pipeline.cluster.profiles import Profile
from sparsesweep.pipeline.cluster.scaling import Scaling
from sparsesweep.pipeline.cluster.supervisor import State, supervised
from sparsesweep.pipeline.io.documents import validate

_LOOPBACK = {"localhost", "127.0.0.1", "::1"}


class _Keys(BaseModel):
    hosts: list[str] = Field(min_length=1)
    connect_options: Any = {}
    remote_python: str | list[str] = sys.executable
    worker_options: Any = {}
    scheduler_options: Any = {}
    security: Any = True


def prepare(profile: Profile) -> Hosts:
    keys = validate(_Keys, profile.options)
    for name in ("connect_options", "remote_python"):
        value = getattr(keys, name)
        if isinstance(value, list) and len(value) != len(keys.hosts):
            raise InputError(f"{name}, as a list, needs one entry for each of the hosts")
        setattr(keys, name, value if isinstance(value, list) else [value] * len(keys.hosts))
    if not all(isinstance(each, dict) for each in keys.connect_options):
        raise InputError("connect_options must hold `key: value` options for asyncssh.connect")
    workers = options.check_keys(keys.worker_options, Nanny, Worker, also=("n_workers",))
    keys.worker_options = options.worker_options(workers)
    keys.scheduler_options = options.scheduler_options(keys.scheduler_options)
    if _LOOPBACK.issuperset(keys.hosts) and "interface" not in keys.scheduler_options:
        keys.scheduler_options.setdefault("host", "127.0.0.1")
    return Hosts(keys)


@dataclass(frozen=True)
class Hosts:
    keys: _Keys = field(repr=False)

    def open(self) -> contextlib.AbstractContextManager[Client]:
        count = len(self.keys.hosts)
        return supervised(self._start, self._launch, Scaling(count, count))

    def _start(self) -> SpecCluster:
        security = tls.read_security(self.keys.security)
        given = {"security": security, "protocol": "tls" if security else "tcp"}
        scheduler = {"cls": Scheduler, "options": given | self.keys.scheduler_options}
        return SpecCluster(scheduler=scheduler, security=security, silence_logs=options.QUIET)

    def _launch(self, cluster: Any, number: int, name: str) -> _SSHJob:
        keys, security = self.keys, cluster.security
        given = {"death_timeout": 60} | keys.worker_options
        if "interface" not in given:
            given.setdefault("host", options.loopback_host(cluster.scheduler))
        count = given.pop("n_workers", 1)
        if count > 1:
            given.setdefault("nthreads", 1)
        if keys.security is not False:
            fields = (*tls.WORKER_FIELDS, "require_encryption")
            given["security"] = {field: getattr(security, field) for field in fields}
        spec = {
            k: {"cls": "distributed.Nanny", "opts": given | {"name": f"{name}-{k}"}}
            for k in range(count)
        }
        address = cluster.scheduler.contact_address or cluster.scheduler.address
        # remote_python is a piece of shell, as it is for Dask: it may start with ~ or `env`.
        command = (
            f"exec {keys.remote_python[number]} -m distributed.cli.dask_spec "
            f"{shlex.quote(address)} --spec-file /dev/stdin"
        )
        return _SSHJob(name, keys.hosts[number], keys.connect_options[number], command, spec)


class _SSHJob:
    """The workers of one host, for as long as one connection lasts."""

    def __init__(
        self, name: str, host: str, login: dict[str, Any], command: str, spec: Any
    ) -> None:
        self.name, self._host, self._command, self._spec = name, host, command, spec
        self._login: dict[str, Any] = {"connect_timeout": 30, "keepalive_interval": 30} | login
        # Enough to reach back through a chain of tracebacks to its cause.
        self._lines: deque[str] = deque(maxlen=500)

    def __str__(self) -> str:
        return f"the job on {self._host}"

    async def start(self) -> None:
        self._task = asyncio.create_task(self._run())

    async def _run(self) -> None:
        async with asyncssh.connect(self._host, **self._login) as connection:
            process = await connection.create_process(
                self._command,
                input=json.dumps(self._spec),
                stderr=asyncssh.STDOUT,
                errors="replace",
            )
            try:
                async for line in process.stdout:
                    self._lines.append(line)
            finally:
                with contextlib.suppress(OSError):
                    process.kill()

    async def state(self) -> State:
        return "ended" if self._task.done() else "running"

    async def close(self) -> None:
        self._task.cancel()
        await asyncio.gather(self._task, return_exceptions=True)

    async def log(self) -> str:
        error = self._task.done() and not self._task.cancelled() and self._task.exception()
        return f"{type(error).__name__}: {error}" if error else "".join(self._lines)
