"""A run's work in one process: the driver on the local scheduler, or a distributed worker.

Each of its threads hands work to a runner and watches it. So a crash or a hang in the user's code
costs one trial, and is known by name.
"""

import contextlib
import math
import socket
import threading
import time
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextvars import Context, copy_context
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

from sparsesweep.common.errors import InputError
from sparsesweep.pipeline.execution.block import Block, Names, Report, run_block, split_off
from sparsesweep.pipeline.execution.memory import bytes_needed
from sparsesweep.pipeline.execution.runner import Call, CrashError, Runner, Work
from sparsesweep.pipeline.io.messages import duration
from sparsesweep.pipeline.model.status import Status
from sparsesweep.pipeline.model.trials import Request, Trials
from sparsesweep.pipeline.store.writer import Writer
from sparsesweep.pipeline.trial import Experiment

#: Seconds that the calls under way get to end in, once the run is stopped.
GRACE = 2.0
#: A call is named after this many seconds, if that is `_SLOW_FACTOR` times as long as its peers.
SLOW_SECONDS = 5.0
_SLOW_FACTOR = 20
#: Seconds to wait for a busy child before starting another, which takes longer.
_CHILD_WAIT = 0.25
_CHILD_BYTES = 100_000_000  # for its interpreter and libraries


class Check(NamedTuple):
    """Work that stores nothing."""

    requests: list[Request]  #: those that it announces to its watch
    work: Work


@dataclass(frozen=True)
class Run:
    """What every worker of a run is given, once."""

    experiment: Experiment
    names: Names
    timeout: float | None
    writer: Writer | None = None  #: None until the store has been prepared
    #: By entry: what a process must pass before it computes that solver.
    checks: dict[str, Check] = field(default_factory=dict)


class Worker:
    """Does the work of `threads` threads, within `memory` bytes."""

    def __init__(self, run: Run, threads: int, memory: float, say: Callable[[str], None]) -> None:
        self.run, self.threads, self.memory = run, threads, memory
        self.isolates = True  #: if not, everything runs in this process
        self._say = say
        self._context = copy_context() if run.experiment.plugins else Context()
        self._changed = threading.Condition()
        self._idle: dict[bool, list[Runner]] = {False: [], True: []}  # by `isolated`
        self._busy: list[Runner] = []
        self._checked: dict[Runner | None, set[str]] = {}  # by child, or None for this process
        self._held: list[tuple[Hashable, int]] = []  # each block's matrix, and its bytes
        self._stopped_at, self._next_claim_check = math.inf, 0.0

    @property
    def busy(self) -> bool:
        return bool(self._busy)

    def compute(self, block: Block) -> Report:
        """Compute and store a block."""
        with self._changed:
            crowded = any(not runner.isolated for runner in self._busy)
        # Threads that queue for the interpreter lose time, and would spoil the metric `seconds`.
        timed = self.threads > 1 and "seconds" in self.run.experiment.grid.variables
        queues = timed or (crowded and block.interpreted * self.threads > 0.2)
        # The system may kill a process that runs out of memory.
        isolated = block.isolated or queues or (block.matrix is None and block.memory > self.memory)
        try:
            return self._compute(block, isolated=isolated)
        except CrashError as crash:
            return self._recover(block, crash)
        except InterruptedError:
            return Report(left=block.requests)

    def check(self, check: Check, timeout: float | None, *, in_process: bool = False) -> Any:
        """The result of a check. The process that makes it needs no other for that solver."""
        experiment, (requests, work) = self.run.experiment, check
        users_code = experiment.runs_users_code(requests[0].solver)
        memory = max(bytes_needed(experiment, r.point, users_code=users_code) for r in requests)
        with self._runner(memory, None, isolated=users_code and not in_process) as runner:
            result = self._do(runner, work, requests, timeout, 2 * SLOW_SECONDS)
            self._checked_by(runner).add(experiment.grid.solvers[requests[0].solver].entry)
            return result

    def stop(self) -> None:
        """Have every block store what it has finished, and end within `GRACE` seconds."""
        with self._changed:
            self._stopped_at = min(self._stopped_at, time.monotonic())
            idle = [runner for runners in self._idle.values() for runner in runners]
            self._idle = {False: [], True: []}
            for runner in self._busy:
                runner.watch.stop()
            self._changed.notify_all()
        for runner in idle:
            runner.close()

    def _compute(self, block: Block, *, isolated: bool) -> Report:
        assert self.run.writer
        with self._runner(block.memory, block.matrix, isolated=isolated) as runner:
            patience = max(SLOW_SECONDS, _SLOW_FACTOR * block.seconds / block.trials)
            self._qualify(runner, {request.solver for request in block.requests}, patience)
            work = partial(run_block, block, self.run.writer)
            report: Report = self._do(runner, work, block.requests, self.run.timeout, patience)
            return report

    def _qualify(self, runner: Runner, solvers: set[str], patience: float) -> None:
        """See that a runner's process gives the run's results for `solvers`."""
        checked, timeout = self._checked_by(runner), self.run.timeout
        for entry in {self.run.experiment.grid.solvers[k].entry for k in solvers} - checked:
            if check := self.run.checks.get(entry):
                try:
                    self._do(runner, check.work, check.requests, timeout and 10 * timeout, patience)
                except CrashError as crash:
                    raise CrashError(f"{crash}, on a trial that was computed before") from None
            checked.add(entry)

    def _recover(self, block: Block, crash: CrashError) -> Report:
        """Fail the trial under way, if it is to blame, and hand back the others."""
        suspect, others = split_off(block.requests, crash.call) if crash.call else (None, [])
        if not crash.timed_out:
            # An earlier call may have done the harm, or the system may have killed the process.
            again = replace(block, requests=[suspect] if suspect else block.requests)
            try:
                report = self._compute(again, isolated=True)
            except InterruptedError:
                return Report(left=block.requests)
            except CrashError as second:
                if suspect is None and second.call:
                    return self._recover(block, second)
                crash = second
            else:
                return replace(report, left=report.left + others)
        if suspect is None or crash.call is None:
            raise InputError(f"a worker on {socket.gethostname()} cannot work: {crash}")
        grid, report = self.run.experiment.grid, Report(left=others)
        trials = Trials.blank(grid.variables.values(), 1, grid.level_count)
        trials.arrays["status"][0], trials.errors[suspect.seeds[0]] = Status.FAILED, str(crash)
        assert self.run.writer
        self.run.writer.write([(suspect, trials)])
        report.count(suspect, trials)
        return report

    def _do(
        self,
        runner: Runner,
        work: Work,
        requests: Sequence[Request],
        timeout: float | None,
        patience: float,
    ) -> Any:
        """Watch `work`. A call is named after `patience` seconds, and ended after `timeout`."""
        named = set()

        def look(call: Call | None, age: float) -> None:
            now = time.monotonic()
            if now > self._stopped_at + GRACE:
                raise InterruptedError
            if self.run.writer and now > self._next_claim_check:
                self._next_claim_check = now + 1
                self.run.writer.check()
            if call is None or call.role is None:
                return
            if timeout and runner.isolated and age > timeout:
                message = f"Timeout: the {call.role} did not return within {timeout:g} s"
                raise CrashError(message, call, timed_out=True)
            if not self.run.timeout and age > patience and call not in named:
                named.add(call)
                news = f"one call of the {call.role} has taken {duration(age)}, and may be hung"
                self._say(f"slow: {self.run.names.about(split_off(requests, call)[0], news)}")

        return runner.do(work, look)

    def _checked_by(self, runner: Runner) -> set[str]:
        return self._checked.setdefault(runner if runner.isolated else None, set())

    @contextlib.contextmanager
    def _runner(self, memory: int, matrix: Hashable, *, isolated: bool) -> Iterator[Runner]:
        """A runner, once there is `memory` to spare. One that meets an exception is closed."""
        isolated &= self.isolates
        hold = (
            (object() if isolated or matrix is None else matrix),
            memory + isolated * _CHILD_BYTES,
        )
        with self._changed:
            self._changed.wait_for(lambda: self._has_stopped() or self._fits(hold))
            self._held.append(hold)
            if isolated and any(runner.isolated for runner in self._busy):
                self._changed.wait_for(lambda: self._idle[True], _CHILD_WAIT)
            if self._has_stopped():
                raise InterruptedError
            idle = self._idle[isolated]
            runner = (
                idle.pop()
                if idle
                else Runner(self.run.experiment, self._context, isolated=isolated)
            )
            self._busy.append(runner)
        sound = False
        try:
            yield runner
            sound = True
        finally:
            with self._changed:
                self._busy.remove(runner)
                self._held.remove(hold)
                if kept := sound and not self._has_stopped():
                    self._idle[isolated].append(runner)
                self._changed.notify_all()
            if not kept:
                self._checked.pop(runner, None)
                runner.close()

    def _fits(self, hold: tuple[Hashable, int]) -> bool:
        before, after = sum(dict(self._held).values()), sum(dict([*self._held, hold]).values())
        return not before or after <= max(before, self.memory)

    def _has_stopped(self) -> bool:
        return self._stopped_at < math.inf
