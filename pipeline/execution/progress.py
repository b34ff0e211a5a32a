"""Showing a run on standard error: a bar on a terminal or in a notebook, and lines in a log."""

import sys
import time
from dataclasses import dataclass
from typing import Self

from sparsesweep.pipeline.execution.block import Failure, Names, Report
from sparsesweep.pipeline.io.messages import duration, say

_LOG_SECONDS, _BAR_SECONDS = 10.0, 0.2
_BAR_WIDTH = 20
_TRIALS_NAMED = 20


@dataclass
class Tally:
    """What one run did, in trials."""

    planned: int = 0
    done: int = 0
    skipped: int = 0
    failed: int = 0
    blocks: int = 0
    working: float = 0.0  #: seconds, summed over workers
    computing: float = 0.0  #: the part of those spent drawing, solving and scoring

    @property
    def ended(self) -> int:
        return self.done + self.skipped + self.failed


class Pace:
    """The rate at which trials end, once every solver that has been seen is under way.

    A solver's first blocks may wait for the compiler. So the measurement starts again when the
    first of them ends, and counts only the blocks that ran mostly after that.
    """

    def __init__(self) -> None:
        self._solvers: set[str] = set()
        self._since, self._trials = time.monotonic(), 0
        self.rate = 0.0  #: trials a second, or 0 if it is not known

    def add(self, report: Report, trials: int) -> None:
        now = time.monotonic()
        if report.computing.keys() - self._solvers:
            self._solvers |= report.computing.keys()
            self._since, self._trials = now, 0
        elif now > self._since and now - report.working / 2 >= self._since:
            self._trials += trials
            self.rate = self._trials / (now - self._since)


class Progress:
    """Counts the blocks as they end. Trouble is shown at once, even if it is not `shown`."""

    def __init__(self, names: Names, *, shown: bool, in_rounds: bool = False) -> None:
        self._left = "left in this round" if in_rounds else "left"
        self.tally, self._names, self._shown = Tally(), names, shown
        self._named, self._bar, self._drawn, self._pace = 0, None, 0, Pace()
        self._in_notebook = type(sys.stderr).__module__.startswith("ipykernel")
        self._start = self._last_shown = time.monotonic()
        if shown and sys.stderr.isatty():
            from rich import console, progress

            self._bar = progress.Progress(
                progress.BarColumn(bar_width=_BAR_WIDTH),
                progress.TextColumn("{task.description}", markup=False),
                console=console.Console(stderr=True),
                transient=True,
                redirect_stdout=False,
            )
            self._task = self._bar.add_task("")

    def __enter__(self) -> Self:
        if self._bar:
            self._bar.start()
        return self

    def __exit__(self, fault: type[BaseException] | None, *_: object) -> None:
        if self._bar:
            self._bar.stop()
        tally, seconds = self.tally, time.monotonic() - self._start
        if self._drawn:
            self._redraw("")
        if self._shown and not fault:  # blocks that were cut short have not been counted
            skipped = f", {tally.skipped:,} skipped as impossible" if tally.skipped else ""
            rate = f"{_rate(tally.done / seconds)} a second"
            self._say(f"{tally.done:,} trials done in {duration(seconds)} ({rate}){skipped}")
        if tally.failed:
            say(f"{tally.failed:,} trials failed: see `status`; the next run retries them")

    def add(self, report: Report) -> None:
        tally, before = self.tally, self.tally.ended
        tally.blocks += 1
        tally.done += report.done
        tally.skipped += report.skipped
        tally.working += report.working
        tally.computing += sum(report.computing.values())
        for failure in report.failures:
            self._fail(failure)
        self._pace.add(report, tally.ended - before)

    def _fail(self, failure: Failure) -> None:
        self.tally.failed += len(failure.request.seeds)
        self._named += 1
        if self._named <= _TRIALS_NAMED:
            self._say(f"failed: {self._names.about(failure.request, failure.error)}")
        elif self._named == _TRIALS_NAMED + 1:
            self._say("further failures are counted and stored, but not shown")

    def show(self, workers: int) -> None:
        """Bring the display up to date, if that is due."""
        pause = _BAR_SECONDS if self._bar or self._in_notebook else _LOG_SECONDS
        if not self._shown or time.monotonic() < self._last_shown + pause:
            return
        self._last_shown, line = time.monotonic(), self._line(workers)
        ended, planned = self.tally.ended, self.tally.planned
        if self._bar:
            self._bar.update(self._task, total=planned, completed=ended, description=line)
        elif self._in_notebook:
            bar = "━" * (_BAR_WIDTH * ended // planned)
            self._redraw(f"{bar:╌<{_BAR_WIDTH}} {line}")
        else:
            say(f"{time.strftime('%H:%M:%S')} {line}")

    def _redraw(self, line: str) -> None:
        """A notebook is no terminal, but it obeys a carriage return."""
        print(f"\r{line:{self._drawn}}", end="" if line else "\r", file=sys.stderr, flush=True)
        self._drawn = len(line)

    def _say(self, message: str) -> None:
        if self._drawn:
            self._redraw("")
        say(message)

    def _line(self, workers: int) -> str:
        tally = self.tally
        parts = [f"{tally.ended:,}/{tally.planned:,} trials"]
        if rate := self._pace.rate:
            left = duration((tally.planned - tally.ended) / rate)
            parts += [f"{_rate(rate)}/s", f"{left} {self._left}"]
        parts += [f"{tally.failed:,} failed"] * bool(tally.failed)
        return ", ".join([*parts, f"{workers} worker{'s' * (workers != 1)}"])


def _rate(per_second: float) -> str:
    return f"{per_second:,.0f}" if per_second >= 10 else f"{per_second:.2g}"
