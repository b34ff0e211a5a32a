"""Jobs on a batch system, through dask-jobqueue."""

import asyncio
import contextlib
import copy
import os
import re
import shlex
import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import dask.config
import dask_jobqueue
from distributed import Client, Security, SpecCluster

from sparsesweep.common.errors import InputError
from sparsesweep.pipeline.cluster import options
from sparsesweep.pipeline.cluster.keeper import State, kept
from sparsesweep.pipeline.cluster.profiles import Profile
from sparsesweep.pipeline.cluster.scaling import KEYS, Scaling, take_scaling
from sparsesweep.pipeline.cluster.squeue import SlurmQueue

CLASSES = {
    name.removesuffix("Cluster").lower(): cls
    for name, cls in vars(dask_jobqueue).items()
    if name.endswith("Cluster")
}
_OF_CLUSTER = {"security", "shared_temp_directory", "silence_logs", "scheduler_options"}
_AT_ONCE = 8  # calls of the submit and cancel commands


def prepare(profile: Profile) -> "Batch":
    cls = CLASSES[profile.kind]
    given = options.check_keys(profile.options, cls.job_cls, also=(*KEYS, *_OF_CLUSTER))
    section = f"jobqueue.{given.get('config_name', cls.job_cls.config_name)}"

    def setting(key: str) -> Any:  # from the profile, or else from Dask's configuration
        return given.get(key, dask.config.get(f"{section}.{key}", None))

    for key in ("worker_extra_args", "job_script_prologue", "job_extra_directives"):
        if not isinstance(setting(key) or [], list):
            raise InputError(f"{key} must be a list")
    given["scheduler_options"] = options.scheduler_options(setting("scheduler_options"))
    given["security"] = options.read_security(given.get("security", True))
    given["job_script_prologue"] = setting("job_script_prologue") or []
    given["worker_extra_args"] = [
        *("--no-dashboard", "--dashboard-address", options.LOOPBACK_PORT),
        *("--preload", options.PRELOAD),
        *(setting("worker_extra_args") or []),
    ]
    # One process to a core: a crash then costs one block, and plug-ins need not release the lock.
    given["processes"] = setting("processes") or setting("cores")
    shared = Path(os.path.expandvars(setting("shared_temp_directory") or "~")).expanduser()
    if not shared.is_dir():
        raise InputError(f"shared_temp_directory: there is no folder {shared}")
    logs = setting("log_directory") and Path(setting("log_directory")).expanduser().absolute()
    job = _sample_job(cls, given)
    scaling = take_scaling(given, job.worker_processes, job.worker_cores)
    if not shutil.which(command := shlex.split(job.submit_command)[0]):
        raise InputError(f"{command} is not on the PATH; run this where jobs can be submitted")
    return Batch(profile.kind, given, scaling, shared.absolute(), logs)


def _sample_job(cls: Any, given: dict[str, Any]) -> Any:
    own = {key: value for key, value in given.items() if key not in {*KEYS, *_OF_CLUSTER}}
    # A job makes its log folder, so this one is given a folder that exists.
    job = cls.job_cls("tls://scheduler", name="job", **own | {"log_directory": "."})
    if job.worker_process_threads < 1:
        raise InputError("processes must not exceed cores")
    return job


@dataclass(frozen=True)
class Batch:
    kind: str
    given: dict[str, Any]
    scaling: Scaling
    shared: Path  #: a folder that the nodes see
    logs: Path | None

    @contextlib.contextmanager
    def open(self) -> Iterator[Client]:
        queue, gate = SlurmQueue() if self.kind == "slurm" else None, asyncio.Semaphore(_AT_ONCE)
        # Only its owner can enter this folder, which holds the run's keys.
        private = Path(tempfile.mkdtemp(prefix=".sparsesweep-", dir=self.shared))

        def launch(cluster: SpecCluster, _: int, name: str) -> _BatchJob:
            return _BatchJob(cluster, name, private, queue, gate)

        try:
            with kept(lambda: self._start(private), launch, self.scaling) as client:
                yield client
        finally:
            # Under another name, since jobs that are ending still leave their marks in it.
            with contextlib.suppress(OSError):
                shutil.rmtree(private.rename(f"{private}.old"), ignore_errors=True)

    def _start(self, private: Path) -> SpecCluster:
        security = self.given["security"] and _as_files(self.given["security"], private)
        fixed = {"security": security, "log_directory": str(self.logs or private / "logs")}
        given = {"silence_logs": options.QUIET} | self.given | fixed
        cluster: SpecCluster = CLASSES[self.kind](**given)
        return cluster


def _as_files(security: Security, folder: Path) -> Security:
    """`security`, with the workers' keys in files, since a job's command line names them."""
    security = copy.copy(security)
    for name in ("tls_ca_file", "tls_worker_cert", "tls_worker_key"):
        if "\n" in (text := getattr(security, name) or ""):
            (folder / name).write_text(text)
            setattr(security, name, str(folder / name))
    return security


class _BatchJob:
    """A job that marks its start and its end with files, which works on any batch system."""

    def __init__(
        self,
        cluster: Any,
        name: str,
        folder: Path,
        queue: SlurmQueue | None,
        gate: asyncio.Semaphore,
    ) -> None:
        self.name, self._queue, self._gate = name, queue, gate
        self._started, self._ended = folder / f"{name}.started", folder / f"{name}.ended"
        given = cluster.new_spec["options"]
        prologue = [
            f"touch {shlex.quote(str(self._started))}",
            f"trap {shlex.quote(f'touch {shlex.quote(str(self._ended))}')} EXIT",
            *given["job_script_prologue"],
        ]
        given = given | {"job_script_prologue": prologue}
        if not given["interface"] and (host := options.loopback_host(cluster.scheduler)):
            given["worker_extra_args"] = ["--host", host, *given["worker_extra_args"]]
        address = cluster.scheduler.contact_address or cluster.scheduler.address
        self._job = cluster.job_cls(address, name=name, **given)

    def __str__(self) -> str:
        return f"job {self._job.job_id}"

    async def start(self) -> None:
        async with self._gate:
            try:
                await self._job.start()
            except RuntimeError as error:  # it ends with what the command printed
                raise InputError(str(error).rpartition("stderr:")[2]) from None
        if self._queue:
            self._queue.expect(self._job.job_id)

    async def state(self) -> State:
        if self._ended.exists() or (self._queue and not await self._queue.holds(self._job.job_id)):
            return "ended"
        return "running" if self._started.exists() else "queued"

    async def close(self) -> None:
        async with self._gate:
            await self._job.close()

    def log(self) -> str:
        own = re.compile(rf"(?<!\d){re.escape(self._job.job_id)}(?!\d)")
        logs = [file for file in Path(self._job.log_directory).iterdir() if own.search(file.name)]
        # Standard error goes last.
        logs.sort(key=lambda file: file.suffix.lower().startswith(".e"))
        return "\n".join(file.read_text(errors="replace") for file in logs)
