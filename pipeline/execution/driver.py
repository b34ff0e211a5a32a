"""The driver: check the solvers, prepare the store, and have the missing trials computed."""

import contextlib
import queue
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import Any, Protocol

from sparsesweep.common.errors import InputError
from sparsesweep.pipeline.execution.block import Block, Names, Report
from sparsesweep.pipeline.execution.checks import Sample
from sparsesweep.pipeline.execution.local import LocalScheduler
from sparsesweep.pipeline.execution.memory import local_memory, require_memory
from sparsesweep.pipeline.execution.plan import Plan, by_size
from sparsesweep.pipeline.execution.progress import Progress, Tally
from sparsesweep.pipeline.execution.runner import CrashError
from sparsesweep.pipeline.execution.trust import Inquiry, Verdict, inquiries
from sparsesweep.pipeline.execution.worker import Run, Worker
from sparsesweep.pipeline.io.messages import say
from sparsesweep.pipeline.model.trials import Request
from sparsesweep.pipeline.spec.spec import Spec
from sparsesweep.pipeline.store.store import Store
from sparsesweep.pipeline.store.survey import Missing
from sparsesweep.pipeline.trial import Experiment

#: With nothing stored to protect, a run does not wait longer than this for one call of its check.
_FIRST_LOOK_SECONDS = 30.0


@dataclass(frozen=True)
class Resources:
    """What to compute on."""

    #: Gives a Client. It is entered only if there is work to do. None is for this machine.
    connect: Callable[[], AbstractContextManager[Any]] | None = None
    workers: int | None = None  #: on this machine; by default, one for each core
    progress: bool = True

    def __post_init__(self) -> None:
        if self.workers is not None and self.workers < 1:
            raise InputError(f"workers must be at least 1, not {self.workers}")


class Scheduler(Protocol):
    threads: int

    @property
    def window(self) -> int:
        """How many blocks to keep submitted."""

    def submit(self, block: Block) -> Any:
        """A future, with `add_done_callback`."""

    def report(self, future: Any, block: Block, /) -> Report: ...

    def tend(self, seconds_left: float) -> None:
        """This is called several times a second."""


def describe_run(store: Store, spec: Spec | None, spec_file: str | None) -> Run:
    """The store's components, with the spec's code."""
    grid, matrix = store.grid, spec.matrix if spec else None
    plugins = spec.plugins if spec else {}
    experiment = Experiment(grid, plugins, store.matrix() if matrix is None else matrix)
    swept = [name for name, values in grid.box.axes.items() if len(values) > 1]
    return Run(experiment, Names(str(store), spec_file, swept), spec.timeout if spec else None)


def check_sizes(experiment: Experiment, missing: Missing, *, local: bool) -> dict[str, Request]:
    """Refuse a problem that is past a limit. Return each solver's smallest."""
    smallest = {}
    for label in missing.labels:
        if largest := next(by_size(experiment, missing, label, largest=True), None):
            if local:
                require_memory(experiment, largest.point, local_memory().most, "this machine")
            experiment.seconds(largest.point, label)  # a solver's own limit
            smallest[label] = next(by_size(experiment, missing, label, largest=False))
    return smallest


def drive(
    store: Store, run: Run, resources: Resources, labels: list[str], *, retry: bool = True
) -> Tally:
    """Check `labels`, and compute what a claimed store lacks. Failed trials count, if `retry`."""
    experiment, missing = run.experiment, store.missing(failed=retry)
    first = check_sizes(experiment, missing, local=not resources.connect)
    if not resources.connect:  # threads of one process cannot differ
        first = {label: v for label, v in first.items() if experiment.runs_users_code(label)}
    with contextlib.ExitStack() as stack:
        for plugin in experiment.plugins.values():
            stack.callback(plugin.note_state)
        local = stack.enter_context(LocalScheduler(run, resources.workers))
        samples, calls = _check(store, local, inquiries(store, labels, first))
        missing = store.commit(missing)
        if resources.progress:
            stored = max(0, store.grid.box.trials - missing.trials)
            say(f"{store}: {missing.trials:,} trials to compute, {stored:,} already stored")
        if not missing.trials and not store.fold():
            return Tally()
        writer = store.writer()
        run = local.worker.run = replace(run, writer=writer, samples=samples)
        scheduler: Scheduler = local
        if resources.connect:
            from sparsesweep.pipeline.execution.remote import RemoteScheduler

            local.stop()
            client = stack.enter_context(resources.connect())
            scheduler = stack.enter_context(RemoteScheduler(run, client))
        with Progress(run.names, shown=resources.progress) as progress:
            missing = missing if missing.trials else store.missing(failed=False)
            while missing.trials:
                progress.tally.planned += missing.trials
                compute(Plan(experiment, missing, writer.stride, calls), scheduler, store, progress)
                if not store.fold():  # which may find damage that a quick look cannot
                    break
                missing = store.missing(failed=False)
        return progress.tally


def compute(plan: Plan, scheduler: Scheduler, store: Store, progress: Progress) -> None:
    """The scheduling loop. A block is cut only when there is room for it, by the latest timings."""
    running: dict[Any, Block] = {}
    ended: queue.SimpleQueue[Any] = queue.SimpleQueue()
    while True:
        scheduler.tend(plan.seconds_left)
        while len(running) < scheduler.window and (block := plan.take(max(1, scheduler.threads))):
            running[future := scheduler.submit(block)] = block
            future.add_done_callback(ended.put)
        if not running:
            return
        for future in _arrivals(ended):
            plan.learn(report := scheduler.report(future, running.pop(future)))
            progress.add(report)
        progress.show(scheduler.threads)
        store.fold_if_due()


def _arrivals(ended: queue.SimpleQueue[Any]) -> Iterator[Any]:
    with contextlib.suppress(queue.Empty):
        yield ended.get(timeout=0.2)
        for _ in range(ended.qsize()):
            yield ended.get()


def _check(
    store: Store, local: LocalScheduler, asked: list[Inquiry]
) -> tuple[dict[str, list[Sample]], dict[str, float]]:
    """Refuse a solver whose results have changed. Give each entry's samples and call time."""
    samples, calls = {}, {}
    futures = [local.call(_inquire, local.worker, inquiry) for inquiry in asked]
    for inquiry, future in zip(asked, futures, strict=True):
        if (verdict := future.result()) is None:
            continue
        entry = store.grid.solvers[inquiry.labels[0]].entry
        if verdict.difference and (verdict.repeatable or inquiry.strict):
            raise store.refusal(inquiry.labels[0] if inquiry.strict else entry, verdict.difference)
        if not verdict.repeatable:
            say(f"{entry} gives different answers to one problem, so its results cannot be checked")
            for label in inquiry.labels:
                store.mark_unrepeatable(label)
        samples[entry], calls[entry] = verdict.samples, verdict.call_seconds
    return samples, calls


def _inquire(worker: Worker, inquiry: Inquiry) -> Verdict | None:
    """None if the check cannot be made here. The run itself names a trial that crashes or hangs."""
    experiment, timeout = worker.run.experiment, worker.run.timeout
    points, most = [request.point for request in inquiry.requests], local_memory().most
    if 8 * max(map(experiment.matrix_entries, points)) > most:  # a cluster's workers may have more
        return None
    limit = timeout and 10 * timeout if inquiry.stored else timeout or _FIRST_LOOK_SECONDS
    try:
        verdict: Verdict = worker.check(inquiry.work, inquiry.requests, limit)
    except CrashError as crash:
        return Verdict([], 0.0, difference=str(crash)) if inquiry.stored else None
    return verdict
