"""Showing a run on standard error: a bar on a terminal, and plain lines anywhere else."""

import sys
import threading
import time
from dataclasses import dataclass
from types import TracebackType
from typing import Self

from sparsesweep.pipeline.execution.block import Report
from sparsesweep.pipeline.io.messages import duration, say
from sparsesweep.pipeline.store.manifest import Manifest

_LOG_SECONDS = 10.0
_ERRORS_SHOWN = 20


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


class Progress:
    """Counts the blocks as they end. Failures are shown at once, even if it is not `shown`."""

    def __init__(self, manifest: Manifest, trials: int, *, shown: bool) -> None:
        self.manifest, self.tally, self.workers = manifest, Tally(trials), 0
        self._shown, self._errors, self._bar = shown, 0, None
        self._lock, self._ended = threading.Lock(), threading.Event()
        self._start = time.monotonic()
        self._ticker = threading.Thread(target=self._tick, name="sparsesweep-progress", daemon=True)
        if shown and sys.stderr.isatty():
            from rich import console, progress

            self._bar = progress.Progress(
                progress.BarColumn(bar_width=20),
                progress.TextColumn("{task.description}", markup=False),
                console=console.Console(stderr=True),
                transient=True,
                redirect_stdout=False,
            )
            self._task = self._bar.add_task(self._line(), total=trials)

    def __enter__(self) -> Self:
        if self._bar:
            self._bar.start()
        if self._shown:
            self._ticker.start()
        return self

    def __exit__(
        self, kind: type[BaseException] | None, _: BaseException | None, __: TracebackType | None
    ) -> None:
        self._ended.set()
        if self._shown:
            self._ticker.join()
        if self._bar:
            self._bar.stop()
        tally, seconds = self.tally, time.monotonic() - self._start
        if self._shown:
            skipped = f", {tally.skipped:,} skipped as impossible" if tally.skipped else ""
            rate = f"{tally.done / seconds:,.0f} a second"
            say(f"{tally.done:,} trials done in {duration(seconds)} ({rate}){skipped}")
        if tally.failed:
            say(f"{tally.failed:,} trials failed: `status` lists them; the next run retries them")
        self._shown, self._errors = False, _ERRORS_SHOWN + 1  # a block may still end after this

    def add(self, report: Report) -> None:
        with self._lock:
            tally = self.tally
            tally.blocks += 1
            tally.done += report.done
            tally.skipped += report.skipped
            tally.working += sum(report.seconds.values())
            tally.computing += report.computing
            for cell, error, seed, count in report.failures:
                tally.failed += count
                self._errors += 1
                if self._errors <= _ERRORS_SHOWN:
                    more = f" and {count - 1:,} more" if count > 1 else ""
                    say(f"failed: {self.manifest.describe(cell)} seed={seed}{more}: {error}")
                elif self._errors == _ERRORS_SHOWN + 1:
                    say("further failures are counted and stored, but not shown")

    def _tick(self) -> None:
        while not self._ended.wait(0.2 if self._bar else _LOG_SECONDS):
            if self._bar:
                self._bar.update(self._task, completed=self.tally.ended, description=self._line())
            else:
                say(f"{time.strftime('%H:%M:%S')} {self._line()}")

    def _line(self) -> str:
        tally = self.tally
        parts = [f"{tally.ended:,}/{tally.planned:,} trials"]
        if tally.ended:
            rate = tally.ended / (time.monotonic() - self._start)
            parts += [f"{rate:,.0f}/s", f"{duration((tally.planned - tally.ended) / rate)} left"]
        parts += [f"{tally.failed:,} failed"] * bool(tally.failed)
        return ", ".join([*parts, f"{self.workers} worker{'s' * (self.workers != 1)}"])
