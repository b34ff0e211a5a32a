"""Asking SLURM about jobs that have no workers. It knows of ends that leave no other trace."""

import asyncio
import getpass
import re
import time

from sparsesweep.common.errors import InputError

#: SLURM accepts a job with one of these reasons, and then leaves it in the queue for ever.
_HOPELESS = re.compile(
    r"Partition(TimeLimit|NodeLimit|Config)|BadConstraints|Invalid(Account|QOS)"
    r"|DependencyNeverSatisfied|(QOS|Assoc)Max\w*PerJob\w*"
)


class SlurmQueue:
    """One call of squeue serves every job. Calls thin out as the newest job ages."""

    def __init__(self) -> None:
        self._reasons: dict[str, str] = {}  # by id, for the jobs in the queue
        self._asked = self._newest = time.monotonic()
        self._submitted: set[str] = set()  # since the last call began

    def expect(self, job_id: str) -> None:
        self._submitted.add(job_id)
        self._reasons[job_id], self._newest = "", time.monotonic()

    async def holds(self, job_id: str) -> bool:
        """Whether the job is waiting or running. Raise if it will wait for ever."""
        now = time.monotonic()
        if now - self._asked > min(60, max(2, (now - self._newest) / 4)):
            self._asked = float("inf")
            try:
                await self._ask()
            finally:
                self._asked = time.monotonic()
        if _HOPELESS.fullmatch(reason := self._reasons.get(job_id, "")):
            raise InputError(f"SLURM will never start job {job_id}: {reason}")
        return job_id in self._reasons

    async def _ask(self) -> None:
        self._submitted = set()
        command = ["squeue", "--noheader", "--all", "--user", getpass.getuser(), "--format=%i %r"]
        pipe, nowhere = asyncio.subprocess.PIPE, asyncio.subprocess.DEVNULL
        process = await asyncio.create_subprocess_exec(*command, stdout=pipe, stderr=nowhere)
        listing, _ = await process.communicate()
        # A controller that does not answer says nothing about its jobs.
        if process.returncode == 0:
            rows = (line.partition(" ") for line in listing.decode(errors="replace").splitlines())
            self._reasons = dict.fromkeys(self._submitted, "") | {row[0]: row[2] for row in rows}
