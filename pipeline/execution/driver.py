"""The driver: check the solvers, prepare the store, and have the missing trials computed."""

import contextlib
import itertools
import queue
import threading
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Protocol

from sparsesweep.pipeline.execution.block import Block, Names, Report
from sparsesweep.pipeline.execution.local import LocalScheduler, Resources
from sparsesweep.pipeline.execution.memory import local_memory, require_memory
from sparsesweep.pipeline.execution.plan import Plan, by_size
from sparsesweep.pipeline.execution.progress import Progress, Tally
from sparsesweep.pipeline.execution.trust import establish
from sparsesweep.pipeline.execution.worker import Run
from sparsesweep.pipeline.io.messages import say
from sparsesweep.pipeline.model.trials import Request
from sparsesweep.pipeline.spec.spec import Spec
from sparsesweep.pipeline.store.store import Store
from sparsesweep.pipeline.store.survey import Missing
from sparsesweep.pipeline.trial import Experiment

if TYPE_CHECKING:
    from sparsesweep.pipeline.execution.focus import Rounds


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
    """Refuse a problem that cannot fit in memory. Return each solver's smallest."""
    smallest = {}
    for label in missing.labels:
        if largest := next(by_size(experiment, missing, label, largest=True), None):
            if local:
                require_memory(experiment, largest.point, local_memory().most, "this machine")
            smallest[label] = next(by_size(experiment, missing, label, largest=False))
    return smallest


def drive(
    store: Store, run: Run, resources: Resources, labels: list[str], *, retry: bool = True
) -> Tally:
    """Check `labels`, and compute what a claimed store lacks. Failed trials count, if `retry`."""
    experiment, rounds = run.experiment, start_rounds(store)
    missing = store.missing(failed=retry)
    first = check_sizes(experiment, missing, local=not resources.connect)
    if not resources.connect:  # threads of one process cannot differ
        first = {label: v for label, v in first.items() if experiment.runs_users_code(label)}
    with contextlib.ExitStack() as stack:
        for plugin in experiment.plugins.values():
            stack.callback(plugin.note_state)
        local = stack.enter_context(LocalScheduler(run, resources))
        trust = establish(store, labels, first, local)
        missing = store.commit(missing)
        if resources.progress:
            stored = max(0, int(store.wanted.sum()) - missing.trials + missing.additions)
            then = f"; {missing.additions:,} of those lack a metric" * bool(missing.additions)
            then += "; the focus then adds what it needs" * bool(rounds)
            say(f"{store}: {missing.trials:,} trials to compute, {stored:,} already stored{then}")
        work = _work(store, missing, rounds)
        if (first_work := next(work, None)) is None:
            return _concluded(store, rounds, Tally())
        writer = store.writer()
        run = local.worker.run = replace(run, writer=writer, checks=trust.checks)
        scheduler: Scheduler = local
        if resources.connect:
            from sparsesweep.pipeline.execution.remote import RemoteScheduler

            local.stop()
            client = stack.enter_context(resources.connect())
            scheduler = stack.enter_context(RemoteScheduler(run, client))
        with Progress(run.names, shown=resources.progress, in_rounds=bool(rounds)) as progress:
            for missing in itertools.chain([first_work], work):
                progress.tally.planned += missing.trials
                plan = Plan(experiment, missing, writer.stride, trust.call_seconds)
                compute(plan, scheduler, store, progress)
        return _concluded(store, rounds, progress.tally)


def start_rounds(store: Store) -> Rounds | None:
    """The rounds of the run's focus, if it has one."""
    if not store.focus:
        return None
    from sparsesweep.pipeline.execution.focus import Rounds  # which loads xarray

    return Rounds(store, store.focus)


def _work(store: Store, missing: Missing, rounds: Rounds | None) -> Iterator[Missing]:
    """What to compute next, once all before it is stored."""
    while True:
        if missing.trials:
            yield missing
        if store.fold():  # which may find damage that a quick look cannot
            missing = store.missing(failed=False)
        elif rounds and rounds.advance():
            missing = store.commit(store.missing(failed=False))
        else:
            return


def _concluded(store: Store, rounds: Rounds | None, tally: Tally) -> Tally:
    store.conclude()
    for finding in rounds.findings() if rounds else ():
        say(f"focus: {finding}")
    return tally


def compute(plan: Plan, scheduler: Scheduler, store: Store, progress: Progress) -> None:
    """The scheduling loop. A block is cut only when there is room for it, by the latest timings."""
    running: dict[Any, Block] = {}
    ended: queue.SimpleQueue[Any] = queue.SimpleQueue()
    with _folding(store) as folding:
        while True:
            scheduler.tend(plan.seconds_left)
            while len(running) < scheduler.window and (block := plan.take(scheduler.threads or 1)):
                running[future := scheduler.submit(block)] = block
                future.add_done_callback(ended.put)
            if not running:
                return
            for future in _arrivals(ended):
                plan.learn(report := scheduler.report(future, running.pop(future)))
                progress.add(report)
            progress.show(scheduler.threads)
            if folding.done():
                folding.result()  # raises its fault


@contextlib.contextmanager
def _folding(store: Store) -> Iterator[Future[None]]:
    """Fold the store's journal on another thread, since workers must be fed meanwhile."""

    def fold() -> None:
        while not over.wait(1.0):
            store.fold_if_due()

    over = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        folding = pool.submit(fold)
        try:
            yield folding
        finally:
            over.set()
    folding.result()


def _arrivals(ended: queue.SimpleQueue[Any]) -> Iterator[Any]:
    with contextlib.suppress(queue.Empty):
        yield ended.get(timeout=0.2)
        for _ in range(ended.qsize()):
            yield ended.get()
