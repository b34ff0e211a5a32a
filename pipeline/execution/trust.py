"""Before a run trusts or adds to a solver, it recomputes a few stored trials.

That catches what no look at the source can: a data file that changed, or an upgraded package.
`checks` compares trials. This picks them, has them run where that is safe, and acts on the result.
"""

import contextlib
import itertools
import math
import socket
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import partial
from typing import NamedTuple

from sparsesweep.common.errors import InputError
from sparsesweep.pipeline.execution.checks import Sample, disagreement, first_samples, telling
from sparsesweep.pipeline.execution.local import LocalScheduler
from sparsesweep.pipeline.execution.memory import local_memory
from sparsesweep.pipeline.execution.runner import CrashError, Watch
from sparsesweep.pipeline.execution.worker import Check, Worker
from sparsesweep.pipeline.io.messages import say
from sparsesweep.pipeline.model.component import Component
from sparsesweep.pipeline.model.trials import Request, Trials
from sparsesweep.pipeline.store.store import Store
from sparsesweep.pipeline.trial import Experiment

#: Trials recomputed for each entry, and the seconds that all entries may take after a first trial.
_TRIALS, _SECONDS = 8, 0.4
#: The same for each label whose source may have changed: under ``--keep``, or being adopted.
_STRICT_TRIALS, _STRICT_SECONDS = 64, 20.0
#: With nothing stored to protect, a run waits no longer than this for one call of its check.
_FIRST_LOOK_SECONDS = 30.0


class Trust(NamedTuple):
    """What the checks found, for each entry."""

    checks: dict[str, Check]  #: for each process to pass before it contributes
    call_seconds: dict[str, float]  #: of one quick call of each plug-in that a trial needs


class _Verdict(NamedTuple):
    samples: list[Sample]  #: that the solver reproduces
    call_seconds: float = 0.0
    repeatable: bool = True
    difference: str | None = None  #: from the store


class _Inquiry(NamedTuple):
    labels: list[str]  #: those of one entry that it stands for; none if it is about the problems
    check: Check
    stored: bool = True  #: whether it compares with the store


class _ScriptStateError(Exception):
    """A function gives other results in a child than in the script or notebook that defined it."""


def establish(
    store: Store, labels: Iterable[str], first: dict[str, Request], local: LocalScheduler
) -> Trust:
    """Refuse `labels` if their results have changed. Those with none are tried on their `first`."""
    inquiries = list(_inquiries(store, labels, first))
    if not any(inquiry.stored for inquiry in inquiries):
        inquiries += _about_problems(store)

    def verdicts() -> list[_Verdict | None]:
        futures = [local.call(_inquire, local.worker, inquiry) for inquiry in inquiries]
        return [future.result() for future in futures]

    try:
        found = verdicts()
    except _ScriptStateError as error:
        local.keep_in_process(str(error))
        found = verdicts()
    trust = Trust({}, {})
    for inquiry, verdict in zip(inquiries, found, strict=True):
        if verdict and inquiry.labels:
            _decide(store, inquiry, verdict, trust)
        elif verdict and verdict.difference:
            raise InputError(
                f"a plug-in no longer gives the problems or the values that {store} holds: "
                f"{verdict.difference}. Restore it and what it reads, or use a new store"
            )
    return trust


def _decide(store: Store, inquiry: _Inquiry, verdict: _Verdict, trust: Trust) -> None:
    entry = store.grid.solvers[inquiry.labels[0]].entry
    if verdict.difference:
        raise store.refusal(entry, verdict.difference)
    if not verdict.repeatable:
        say(f"{entry} gives different answers to one problem, so its results cannot be checked")
        for label in inquiry.labels:
            store.mark_unrepeatable(label)
    if samples := verdict.samples:
        trust.checks[entry] = Check([samples[0][0]], partial(_qualify, samples[:1]))
    trust.call_seconds[entry] = verdict.call_seconds


def _inquiries(
    store: Store, labels: Iterable[str], first: dict[str, Request]
) -> Iterator[_Inquiry]:
    grid, entries = store.grid, defaultdict(list)
    for label in labels:
        if grid.solvers[label].repeatable:
            entries[grid.solvers[label].entry].append(label)
    for group in entries.values():
        columns, stored = [], False
        for label in group:
            strict = label in store.kept | store.adopted
            count = _STRICT_TRIALS if strict else math.ceil(_TRIALS / len(group))
            samples = telling(grid, store.samples(label, count), count)
            stored |= bool(samples)
            if strict and samples:
                requests = [request for request, _ in samples]
                yield _Inquiry([label], Check(requests, partial(_compare_strictly, samples)))
            else:
                columns.append(samples)
        if samples := list(filter(None, itertools.chain(*itertools.zip_longest(*columns)))):
            yield _Inquiry(group, _comparison(samples, _SECONDS / len(entries)))
        elif not stored and (request := next(filter(None, map(first.get, group)), None)):
            yield _Inquiry(group, Check([request], partial(_first_look, request)), stored=False)


def _about_problems(store: Store) -> list[_Inquiry]:
    """New solvers must meet the very problems and metrics that the store's others met."""
    if not any(part.call for role, _, part in store.grid.components() if role != "solver"):
        return []
    with contextlib.suppress(InputError):  # there is no store yet
        whole = Store(str(store))
        grid, stand_in = whole.grid, next(iter(store.grid.solvers))
        others = grid.solvers.keys() - store.grid.solvers.keys()
        for label in sorted(others, key=lambda label: (bool(grid.solvers[label].call), label)):
            # The code of a solver that the spec lacks is not at hand, unless it is built in.
            runs = not grid.solvers[label].call and label not in whole.outdated
            names = {k for k, v in grid.variables.items() if runs or not v.solved} | {"status"}
            samples = [
                (request._replace(solver=stand_in), Trials({k: trials.arrays[k] for k in names}))
                for request, trials in telling(grid, whole.samples(label), _TRIALS)
            ]
            if samples:
                solvers = {stand_in: grid.solvers[label]} if runs else store.grid.solvers
                work = partial(_compare_as, solvers, samples)
                return [_Inquiry([], Check([request for request, _ in samples], work))]
    return []


def _comparison(samples: list[Sample], seconds: float) -> Check:
    return Check([request for request, _ in samples], partial(_compare, samples, seconds))


def _inquire(worker: Worker, inquiry: _Inquiry, *, retry: bool = True) -> _Verdict | None:
    """None if the check cannot be made here. The run itself names a trial that crashes or hangs."""
    experiment, timeout, check = worker.run.experiment, worker.run.timeout, inquiry.check
    entries = max(experiment.matrix_entries(request.point) for request in check.requests)
    if 8 * entries > local_memory().most:  # a cluster's workers may have more
        return None
    limit = timeout and 10 * timeout if inquiry.stored else timeout or _FIRST_LOOK_SECONDS
    try:
        there: _Verdict = worker.check(check, limit)
    except CrashError as crash:
        if not inquiry.stored:
            return None
        if crash.timed_out or not retry:
            return _Verdict([], difference=f"a stored trial now ends in {crash}")
        return _inquire(worker, inquiry, retry=False)
    # A function from a script travels without the library settings that the script has made.
    live = _live_calls(experiment, check.requests[0].solver)
    if live and inquiry.labels and worker.isolates and there.repeatable:
        again = _comparison(there.samples, 0.0) if there.samples else check
        here: _Verdict = worker.check(again, None, in_process=True)
        if here.repeatable and bool(here.samples) != bool(there.samples):
            raise _ScriptStateError(
                f"{' or '.join(live)} gives other results in a new process; it may rely on a "
                'setting made in this one. Give it as "file.py:function", with the setting there'
            )
    return there


def _live_calls(experiment: Experiment, solver: str) -> list[str]:
    """The plug-ins of a solver's trials that were given as callables."""
    grid = experiment.grid
    parts = [part for role, label, part in grid.components() if role != "solver" or label == solver]
    plugins = [experiment.plugins.get(part.sha256 or "") for part in parts]
    return [plugin.call for plugin in plugins if plugin and plugin.live]


# What follows runs wherever the user's code may.


def _first_look(request: Request, experiment: Experiment, watch: Watch) -> _Verdict:
    """With nothing stored, a trial is compared with itself."""
    timer = Timer(watch)
    samples, repeatable = first_samples(experiment, request.point, request.solver, timer)
    return _Verdict(samples[:1], timer.seconds(), repeatable)


def _compare(
    samples: list[Sample], seconds: float, experiment: Experiment, watch: Watch
) -> _Verdict:
    difference = disagreement(experiment, samples, timer := Timer(watch), seconds)
    return _Verdict([] if difference else samples[:1], timer.seconds(), difference=difference)


def _compare_strictly(samples: list[Sample], experiment: Experiment, watch: Watch) -> _Verdict:
    """The comparison passes over what rounding decides, and so would pass a random solver."""
    point, _, solver, _ = samples[0][0]
    if not first_samples(experiment, point, solver, watch)[1]:
        return _Verdict([], difference="it now gives different answers to one problem")
    return _compare(samples, _STRICT_SECONDS, experiment, watch)


def _compare_as(
    solvers: dict[str, Component], samples: list[Sample], experiment: Experiment, watch: Watch
) -> _Verdict:
    difference = disagreement(experiment.but(solvers=solvers), samples, watch)
    return _Verdict([], difference=difference)


def _qualify(samples: list[Sample], experiment: Experiment, watch: Watch) -> None:
    if difference := disagreement(experiment, samples, watch, 0.0):
        raise InputError(
            f"{samples[0][0].solver} gives other results in a process on {socket.gethostname()} "
            f"than in this run's check: {difference}. It may read a file, use a package, "
            "or draw numbers on import, that differ there"
        )


class Timer:
    """A watch that notes the quickest call in each role, which is free of compiling."""

    def __init__(self, watch: Watch) -> None:
        self._watch = watch
        self._quickest: dict[str, float] = {}
        self._role: str | None = None
        self._since = 0.0

    def __call__(self, request: int, seed: int, role: str | None) -> bool:
        self._note(role)
        return self._watch(request, seed, role)

    def seconds(self) -> float:
        self._note(None)
        return sum(self._quickest.values())

    def _note(self, role: str | None) -> None:
        now = time.perf_counter()
        if self._role:
            before = self._quickest.get(self._role, math.inf)
            self._quickest[self._role] = min(before, now - self._since)
        self._role, self._since = role, now
