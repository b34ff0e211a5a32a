"""A child process that runs blocks for the local scheduler.

It is a fresh interpreter on two pipes. `multiprocessing` would import the user's script again,
and so start their sweep once more in every child.
"""

import contextlib
import os
import pickle
import subprocess
import sys
from typing import IO, Any

from sparsesweep.common.errors import InputError
from sparsesweep.pipeline.execution.block import Block, Report, record_death, run_block
from sparsesweep.pipeline.execution.job import Job, unpack_job


class _DeathError(OSError):
    pass


class Child:
    """Runs one block at a time, in a process that is started again whenever it dies."""

    def __init__(self, job: Job, packed: bytes) -> None:
        self._job, self._packed = job, packed
        self._process: subprocess.Popen[bytes] | None = None
        self._closed = False

    def start(self) -> None:
        """Return once the process is ready for a block."""
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
            start_new_session=True,  # Ctrl-C is for the driver, which then ends its children
        )
        self._ask(self._packed)

    def __call__(self, block: Block) -> Report:
        with contextlib.suppress(_DeathError):
            answer: Report = self._ask(block)
            return answer
        report = Report()
        for task in block:  # one at a time, to find which of them kills it
            if self._process is None:
                self.start()
            try:
                report.add(self._ask([task]))
            except _DeathError:
                report.add(record_death(self._job, task))
        if self._process is None:
            self.start()
        return report

    def _ask(self, question: Any) -> Any:
        process = self._process
        try:
            if process and process.stdin and process.stdout and not self._closed:
                _send(question, process.stdin)
                answer = pickle.load(process.stdout)
            else:
                raise EOFError
        except (EOFError, OSError, ValueError, pickle.UnpicklingError):
            self._stop()
            ending = InterruptedError if self._closed else _DeathError
            raise ending("the worker process ended") from None
        if isinstance(answer, Exception):
            raise answer
        return answer

    def close(self) -> None:
        self._closed = True
        self._stop()

    def _stop(self) -> None:
        process, self._process = self._process, None
        if process:
            with contextlib.suppress(OSError), process:
                process.kill()


def _send(value: Any, pipe: IO[bytes]) -> None:
    pickle.dump(value, pipe)
    pipe.flush()


def _serve() -> None:
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what a plug-in prints must not get into the pipe
    job = None
    with contextlib.suppress(EOFError, BrokenPipeError):  # the driver has gone
        while True:
            question, answer = pickle.load(sys.stdin.buffer), None
            try:
                if job is None:
                    job = unpack_job(question)
                else:
                    answer = run_block(job, question)
            except (InputError, OSError) as error:
                _send(error, answers)
            else:
                sys.stdout.flush()
                _send(answer, answers)


if __name__ == "__main__":
    _serve()
    os._exit(0)
