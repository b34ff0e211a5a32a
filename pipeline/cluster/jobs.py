"""One job on a batch system: submitting it, seeing how far it is, and reading its log."""

import asyncio
import contextlib
import re
import shlex
from pathlib import Path
from typing import Any

from sparsesweep.common.errors import InputError
from sparsesweep.pipeline.cluster import options
from sparsesweep.pipeline.cluster.supervisor import Queued, State

#: Seconds to wait for a log. PBS and LSF copy it from the node only once the job has ended.
LOG_DELAY = 15


class BatchJob:
    """A job that marks its start and its end with files, which works on any batch system."""

    def __init__(self, cluster: Any, name: str, folder: Path, commands: asyncio.Semaphore) -> None:
        """`folder` takes the marks. `commands` limits the batch commands that run at once."""
        self.name, self._commands = name, commands
        self._started, self._ended = folder / f"{name}.started", folder / f"{name}.ended"
        given = cluster.new_spec["options"]
        prologue = [
            f"touch {shlex.quote(str(self._started))}",
            f"trap {shlex.quote(f'touch {shlex.quote(str(self._ended))}')} EXIT",
            *given["job_script_prologue"],
        ]
        given = self._adjusted(given | {"job_script_prologue": prologue})
        if not given["interface"] and (host := options.loopback_host(cluster.scheduler)):
            given["worker_extra_args"] = ["--host", host, *given["worker_extra_args"]]
        address = cluster.scheduler.contact_address or cluster.scheduler.address
        self._job = cluster.job_cls(address, name=name, **given)

    def __str__(self) -> str:
        return f"job {self._job.job_id}"

    def _adjusted(self, given: dict[str, Any]) -> dict[str, Any]:
        return given

    async def start(self) -> None:
        async with self._commands:
            with self._job.job_file() as script:
                try:
                    reply = await self._submit(script)
                except RuntimeError as error:  # it ends with what the command printed
                    printed = str(error).partition("\nstdout:\n")[2].replace("\nstderr:\n", "\n")
                    command = self._job.submit_command.strip()
                    raise InputError(f"{command} failed: {printed.strip() or error}") from None
            self._accept(reply)

    async def _submit(self, script: str) -> str:
        return str(await self._job._submit_job(script))

    def _accept(self, reply: str) -> None:
        self._job.job_id = self._job._job_id_from_submit_output(reply)

    async def state(self) -> State:
        if self._ended.exists():
            return "ended"
        return "running" if self._started.exists() else Queued()

    async def close(self) -> None:
        if self._job.job_id:
            async with self._commands:
                await self._cancel()

    async def _cancel(self) -> None:
        await self._job.close()

    async def log(self) -> str:
        folder = Path(self._job.log_directory)
        own = re.compile(rf"(?<!\d){re.escape(self._job.job_id)}(?!\d)")
        for _ in range(LOG_DELAY):
            logs = [file for file in folder.iterdir() if own.search(file.name)]
            # Standard error goes last.
            logs.sort(key=lambda file: file.suffix.lower().startswith(".e"))
            if text := "\n".join(file.read_text(errors="replace") for file in logs).strip():
                return text
            if not self._started.exists():
                shared = self._started.parent.parent
                return f"It was cancelled before it started, or its node cannot write in {shared}"
            await asyncio.sleep(1)
        return f"It left no log in {folder}"


class LSFJob(BatchJob):
    async def _submit(self, script: str) -> str:
        if not self._job.use_stdin:
            return await super()._submit(script)
        # dask-jobqueue would discard standard error, where bsub says why it refuses.
        with Path(script).open() as file:
            return str(await self._job._call(shlex.split(self._job.submit_command), stdin=file))


class OARJob(BatchJob):
    def _adjusted(self, given: dict[str, Any]) -> dict[str, Any]:
        # dask-jobqueue does not tell OAR of log_directory.
        stem = shlex.quote(f"{given['log_directory']}/{self.name}-%jobid%")
        directives = [f"-O {stem}.out", f"-E {stem}.err", *given["job_extra_directives"]]
        return given | {"job_extra_directives": directives}


class HTCondorJob(BatchJob):
    """HTCondor's event log tells of the ends that leave no mark: a removal, a kill or a hold."""

    _EVENT = re.compile(r"^(\d{3}) \(.*?^\.\.\.$", re.MULTILINE | re.DOTALL)
    _TERMINATED, _ABORTED, _HELD, _RELEASED = "005", "009", "012", "013"
    _HELD_ON_PURPOSE = re.compile(r"Code (1|15|16) ")  # by the user, or while its files are spooled

    async def state(self) -> State:
        events = {}
        file = Path(self._job.log_directory, f"worker-{self._job.job_id.partition('.')[0]}.log")
        with contextlib.suppress(FileNotFoundError):  # the user's directives may name another
            for event in self._EVENT.finditer(file.read_text(errors="replace")):
                events[event[1]] = event[0]
                if event[1] == self._RELEASED:
                    events.pop(self._HELD, None)
        if self._TERMINATED in events or self._ABORTED in events:
            return "ended"
        if hold := events.get(self._HELD):
            reason = hold.splitlines()[1].strip()
            if self._HELD_ON_PURPOSE.search(hold):
                return Queued(f"held, {reason}")
            raise InputError(f"HTCondor put {self} on hold: {reason}")
        return await super().state()
