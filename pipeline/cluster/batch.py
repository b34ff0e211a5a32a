"""A cluster of batch jobs, through dask-jobqueue."""

import asyncio
import contextlib
import functools
import os
import shlex
import shutil
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import dask.config
import dask_jobqueue
from distributed import Client, SpecCluster

from sparsesweep.common.errors import InputError
from sparsesweep.pipeline.cluster import options, tls
from sparsesweep.pipeline.cluster.jobs import BatchJob, HTCondorJob, LSFJob, OARJob
from sparsesweep.pipeline.cluster.profiles import Profile
from sparsesweep.pipeline.cluster.scaling import KEYS, Scaling, take_scaling
from sparsesweep.pipeline.cluster.slurm import SlurmJob, SlurmQueue
from sparsesweep.pipeline.cluster.supervisor import supervised
from sparsesweep.pipeline.io.paths import user_path

CLASSES = {
    name.removesuffix("Cluster").lower(): cls
    for name, cls in vars(dask_jobqueue).items()
    if name.endswith("Cluster")
}
_OF_CLUSTER = {"security", "shared_temp_directory", "silence_logs", "scheduler_options"}
_AT_ONCE = 8  # calls of the submit and cancel commands
#: dask-jobqueue reads each of these under an older name too, if the present one is empty.
_OLDER_NAMES = {
    "worker_extra_args": "extra",
    "job_script_prologue": "env_extra",
    "job_extra_directives": "job_extra",
}


def prepare(profile: Profile) -> Batch:
    cls = CLASSES[profile.kind]
    given = options.check_keys(profile.options, cls.job_cls, also=(*KEYS, *_OF_CLUSTER))
    section = f"jobqueue.{given.get('config_name') or cls.job_cls.config_name}"

    def setting(key: str) -> Any:  # from the profile, or else from Dask's configuration
        if (value := given.get(key)) is None:
            value = dask.config.get(f"{section}.{key}", None)
        return setting(_OLDER_NAMES[key]) if not value and key in _OLDER_NAMES else value

    for key in _OLDER_NAMES:
        form = dict if (profile.kind, key) == ("htcondor", "job_extra_directives") else list
        given[key] = setting(key) or form()
        if not isinstance(given[key], form):
            raise InputError(f"{key} must be {'a list' if form is list else '`key: value` pairs'}")
    given["scheduler_options"] = options.scheduler_options(setting("scheduler_options"))
    given["security"] = tls.read_security(given.get("security", True))
    given["worker_extra_args"] = [
        *("--no-dashboard", "--dashboard-address", options.LOOPBACK_PORT),
        *("--preload", options.PRELOAD, "--preload-nanny", options.PRELOAD),
        *given["worker_extra_args"],
    ]
    # One process to a core: a crash then costs one block, and plug-ins need not release the lock.
    given["processes"] = setting("processes") or setting("cores")
    shared = user_path(os.path.expandvars(setting("shared_temp_directory") or "~"))
    if not shared.is_dir():
        raise InputError(f"shared_temp_directory: there is no folder {shared}")
    logs = setting("log_directory") and user_path(setting("log_directory")).absolute()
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
        job_class, commands = self._job_class(), asyncio.Semaphore(_AT_ONCE)
        # Only its owner can enter this folder, which holds the run's keys.
        private = Path(tempfile.mkdtemp(prefix=".sparsesweep-", dir=self.shared))

        def launch(cluster: SpecCluster, _: int, name: str) -> BatchJob:
            return job_class(cluster, name, private, commands)

        try:
            with supervised(lambda: self._start(private), launch, self.scaling) as client:
                yield client
        finally:
            # Under another name, since jobs that are ending still leave their marks in it.
            with contextlib.suppress(OSError):
                shutil.rmtree(private.rename(f"{private}.old"), ignore_errors=True)

    def _job_class(self) -> Callable[..., BatchJob]:
        if self.kind == "slurm":
            return functools.partial(SlurmJob, queue=SlurmQueue())
        return {"lsf": LSFJob, "oar": OARJob, "htcondor": HTCondorJob}.get(self.kind, BatchJob)

    def _start(self, private: Path) -> SpecCluster:
        security = self.given["security"] and tls.with_key_files(self.given["security"], private)
        fixed = {"security": security, "log_directory": str(self.logs or private / "logs")}
        given = {"silence_logs": options.QUIET} | self.given | fixed
        cluster: SpecCluster = CLASSES[self.kind](**given)
        return cluster
