"""Asking SLURM about jobs that have no workers. It knows why they wait, and if they are gone."""

import asyncio
import os
import re
import time
from collections import defaultdict
from typing import Any, NamedTuple

from sparsesweep.common.errors import InputError
from sparsesweep.pipeline.cluster.jobs import BatchJob
from sparsesweep.pipeline.cluster.supervisor import Queued, State

#: Seconds between calls of squeue, whose manual asks for as few as will do. They start at the
#: first figure, so that a mistake in a profile shows soon, and double up to the second.
POLL_SECONDS = (5.0, 60.0)


class _Row(NamedTuple):
    """What squeue says of a job."""

    state: str = "PENDING"
    partitions: str = ""
    reason: str = "None"

    @property
    def can_start(self) -> bool:
        # The reason is only the last one that SLURM met, so it says nothing of other partitions.
        # Most that sound final are not: PartitionNodeLimit may mean that nodes are down.
        too_long = self.reason == "PartitionTimeLimit" and "," not in self.partitions
        return not too_long and self.reason != "DependencyNeverSatisfied"


async def _call(program: str, cluster: str | None, *arguments: str) -> str:
    """Run a command of SLURM's on `cluster`, without the variables that would filter its jobs."""
    filters = ("SQUEUE_", "SCANCEL_", "SLURM_CLUSTERS")
    process = await asyncio.create_subprocess_exec(
        program,
        *([f"--clusters={cluster}"] if cluster else []),
        *arguments,
        env={name: value for name, value in os.environ.items() if not name.startswith(filters)},
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.PIPE,
    )
    output, complaint = await process.communicate()
    if process.returncode:
        raise ChildProcessError(complaint.decode(errors="replace").strip())
    return output.decode(errors="replace")


class SlurmQueue:
    """The user's jobs on each cluster. One call of squeue for a cluster serves all its jobs."""

    def __init__(self) -> None:
        self._rows: dict[str | None, dict[str, _Row]] = defaultdict(dict)  # by cluster, then id
        self._interval = POLL_SECONDS[0]
        self._next_poll = time.monotonic() + self._interval

    def add(self, cluster: str | None, job_id: str) -> None:
        self._rows[cluster][job_id] = _Row()

    async def find(self, cluster: str | None, job_id: str) -> _Row | None:
        if time.monotonic() > self._next_poll:
            self._next_poll = float("inf")
            try:
                for each in [name for name, rows in self._rows.items() if rows]:
                    await self._poll(each)
            finally:
                self._interval = min(2 * self._interval, POLL_SECONDS[1])
                self._next_poll = time.monotonic() + self._interval
        return self._rows[cluster].get(job_id)

    async def _poll(self, cluster: str | None) -> None:
        rows = self._rows[cluster]
        asked_for = list(rows)  # the answer may lack a job that is submitted meanwhile
        # By number, since $USER may name somebody else. %F is the id that sbatch gave.
        query = "--noheader", "--all", f"--user={os.getuid()}", "--format=%F|%T|%P|%r"
        try:
            listing = await _call("squeue", cluster, *query)
        except OSError:  # a controller that does not answer says nothing about its jobs
            return
        lines = (line.split("|", 3) for line in listing.splitlines() if line.count("|") >= 3)
        listed = {job_id: _Row(*fields) for job_id, *fields in lines}
        for job_id in asked_for:
            if job_id in listed:
                rows[job_id] = listed[job_id]
            else:
                del rows[job_id]


class SlurmJob(BatchJob):
    def __init__(self, *arguments: Any, queue: SlurmQueue) -> None:
        super().__init__(*arguments)
        self._queue = queue
        self._cluster: str | None = None

    def _accept(self, reply: str) -> None:
        super()._accept(reply)
        # With --clusters, sbatch names the one that it chose. `;` is the form for --parsable.
        if chosen := re.search(rf"{self._job.job_id}(?: on cluster |;)(\S+)", reply):
            self._cluster = chosen[1]
        self._queue.add(self._cluster, self._job.job_id)

    async def state(self) -> State:
        if (marked := await super().state()) == "ended":
            return marked
        if (row := await self._queue.find(self._cluster, self._job.job_id)) is None:
            return "ended"
        if row.state in ("RUNNING", "COMPLETING"):
            return marked
        if not row.can_start:
            raise InputError(f"SLURM cannot start {self} in {row.partitions}: {row.reason}")
        # This holds for a job that has started before, too: it may be suspended or requeued.
        return Queued("" if row.reason == "None" else row.reason)

    async def _cancel(self) -> None:
        await _call("scancel", self._cluster, "--quiet", self._job.job_id)
