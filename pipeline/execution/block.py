"""One block, on a worker: draw its problems, run its solvers, and write its cells."""

import itertools
import time
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from sparsesweep.pipeline.execution.job import Job
from sparsesweep.pipeline.execution.trials import Trials
from sparsesweep.pipeline.model.status import Status
from sparsesweep.pipeline.plugins.loading import describe
from sparsesweep.pipeline.problems.designs import is_fresh
from sparsesweep.pipeline.model.parameters import Point, parameter
from sparsesweep.pipeline.problems.tile import Tile, tile_seeds
from sparsesweep.pipeline.spec.spec import why_skipped
from sparsesweep.pipeline.store.cells import Results, read_attempts, write_cell
from sparsesweep.pipeline.store.chunks import blank
from sparsesweep.pipeline.store.manifest import Cell


class Task(NamedTuple):
    """One cell to compute."""

    cell: Cell
    label: str
    point: Point
    asked: int  #: how many of its seeds the user asked for; all are computed
    estimate: float  #: seconds
    earlier: list[str]  #: the keys of earlier attempts

    @property
    def draws(self) -> tuple[Any, ...]:
        """Equal for tasks with the same seeds and, if these are random, the same matrices."""
        return self.cell[-1], *(v for k, v in self.point.items() if parameter(k).shapes_matrix)


Block = list[Task]


@dataclass
class Report:
    """All that goes back to the driver. Trials are counted only if they were asked for."""

    done: int = 0
    skipped: int = 0
    #: For each cell and error: the first seed that met it, and how many did.
    failures: list[tuple[Cell, str, int, int]] = field(default_factory=list)
    seconds: dict[str, float] = field(default_factory=lambda: defaultdict(float))  #: by solver
    computing: float = 0.0  #: the part of those spent drawing, solving and scoring

    def add(self, other: "Report") -> None:
        self.done += other.done
        self.skipped += other.skipped
        self.failures += other.failures
        self.computing += other.computing
        for label, seconds in other.seconds.items():
            self.seconds[label] += seconds


def run_block(job: Job, block: Block) -> Report:
    """Compute and store a block. Running it twice, or late, does no harm."""
    report = Report()
    for _, same_draws in itertools.groupby(block, lambda task: task.draws):
        start, tasks = time.perf_counter(), list(same_draws)
        results, seconds = compute(job, tasks)
        report.computing += sum(seconds)
        job.carry_on(now=True)
        for task, result in zip(tasks, results, strict=True):
            store(job, task, result, report)
        shared = (time.perf_counter() - start - sum(seconds)) / len(tasks)
        for task, own in zip(tasks, seconds, strict=True):
            report.seconds[task.label] += own + shared
    return report


def record_death(job: Job, task: Task) -> Report:
    """Store a cell as failed, because it kills every worker that runs it."""
    report, results = Report(), resume(job, task)
    error = "KilledWorker: this chunk kept killing its worker (a crash, or too little memory)"
    fail_unfinished(results, range(job.form.seeds), error)
    store(job, task, results, report)
    return report


def resume(job: Job, task: Task) -> Results:
    """A cell with the trials that earlier attempts finished, and no errors yet."""
    if not task.earlier:
        return Results(blank(job.form))
    return Results(read_attempts(job.folder, job.form, task.earlier).arrays)


def store(job: Job, task: Task, results: Results, report: Report) -> None:
    """Write a cell, and count it in `report`."""
    write_cell(job.folder, job.form, task.cell, results, task.earlier)
    counts = np.bincount(results.arrays["status"][: task.asked], minlength=len(Status))
    report.done += int(counts[Status.DONE])
    report.skipped += int(counts[Status.SKIPPED])
    seeds = defaultdict(list)
    for position, error in sorted(results.errors.items()):
        if position < task.asked:
            seeds[error].append(task.cell[-1] * job.form.seeds + position)
    report.failures += [(task.cell, error, found[0], len(found)) for error, found in seeds.items()]


def compute(job: Job, tasks: list[Task]) -> tuple[list[Results], list[float]]:
    """The results of tasks that share their `draws`, and the seconds that each took."""
    results, seconds = [], [0.0] * len(tasks)
    points: dict[Cell, list[tuple[int, Trials]]] = defaultdict(list)
    for k, task in enumerate(tasks):
        if why_skipped(job.grid, task.point):
            results.append(Results({"status": np.full(job.form.seeds, Status.SKIPPED, np.int8)}))
        else:
            results.append(resume(job, task))
            points[task.cell[1:]].append((k, Trials(job, task.label, job.setting(task.point))))
    first = tasks[0].cell[-1] * job.form.seeds
    seed, stop = first, first + job.form.seeds
    while points and seed < stop:
        frame, seeds = None, range(seed, seed + 1)
        for solvers in points.values():
            clock, at = time.perf_counter(), solvers[0][1].at
            try:
                if frame is None or not is_fresh(at):
                    frame = job.frame(at, seed)
                seeds = tile_seeds(at, frame, seed)
                tile = Tile(at, frame, seeds)
            except Exception as error:  # the user's design, or a lack of memory
                for k, _ in solvers:
                    fail_unfinished(
                        results[k], range(seed - first, seeds.stop - first), describe(error)
                    )
                continue
            for k, trials in solvers:
                trials.run(tile, results[k], first)
                start, clock = clock, time.perf_counter()
                seconds[k] += clock - start
        seed = seeds.stop
    return results, seconds


def fail_unfinished(results: Results, positions: range, error: str) -> None:
    """Record `error` for those of the trials at `positions` that are not done."""
    status = results.arrays["status"]
    for position in positions:
        if position < len(status) and status[position] != Status.DONE:
            results.fail(position, error)
