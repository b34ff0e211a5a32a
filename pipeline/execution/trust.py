"""Before a run trusts or adds to a solver, it recomputes a few stored trials.

That catches what no look at the source can: a data file that changed, or an upgraded package.
`compare` and `first_look` run wherever the user's code may run. `Inquiry` picks their trials.
"""

import itertools
import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple

from sparsesweep.pipeline.execution.checks import Sample, disagreement, first_samples, telling
from sparsesweep.pipeline.execution.runner import Watch, Work
from sparsesweep.pipeline.model.trials import Request
from sparsesweep.pipeline.store.store import Store
from sparsesweep.pipeline.trial import Experiment, run_trials

#: Trials recomputed for each entry, and the seconds that all entries may add to their first trials.
_TRIALS, _SECONDS = 8, 0.4
#: The same for each label under ``--keep``, or from a released store.
_KEPT_TRIALS, _KEPT_SECONDS = 64, 20.0


class Verdict(NamedTuple):
    samples: list[Sample]  #: for each worker to reproduce
    call_seconds: float  #: of one quick call of each plug-in
    repeatable: bool = True
    difference: str | None = None  #: from the store


class Inquiry(NamedTuple):
    """One check, which stands for some labels of one entry."""

    labels: list[str]
    requests: list[Request]
    work: Work
    stored: bool  #: whether it compares with the store
    strict: bool = False  #: whether the source may have changed, so that only agreement will do


def inquiries(store: Store, labels: Iterable[str], first: dict[str, Request]) -> list[Inquiry]:
    """The checks of `labels`. One with nothing stored is tried on its `first` request, if any."""
    grid, entries, found = store.grid, defaultdict(list), []
    for label in labels:
        if grid.solvers[label].repeatable:
            entries[grid.solvers[label].entry].append(label)
    for group in entries.values():
        columns = []
        for label in group:
            strict = label in store.kept | store.adopted
            count = _KEPT_TRIALS if strict else math.ceil(_TRIALS / len(group))
            samples = telling(grid, store.samples(label, max(count, _TRIALS // len(group))), count)
            if strict and samples:
                found.append(_comparing([label], samples, _KEPT_SECONDS)._replace(strict=True))
            elif samples:
                columns.append(samples)
        if columns:
            samples = list(filter(None, itertools.chain(*itertools.zip_longest(*columns))))
            found.append(_comparing(group, samples, _SECONDS / len(entries)))
        elif not any(inquiry.labels[0] in group for inquiry in found):
            for request in [first[label] for label in group if label in first][:1]:
                found.append(Inquiry(group, [request], partial(first_look, request), stored=False))
    return found


def _comparing(labels: list[str], samples: list[Sample], seconds: float) -> Inquiry:
    work = partial(compare, samples, seconds=seconds)
    return Inquiry(labels, [request for request, _ in samples], work, stored=True)


def first_look(request: Request, experiment: Experiment, watch: Watch) -> Verdict:
    """With nothing stored, a trial is compared with itself."""
    timer = Timer(watch)
    samples, repeatable = first_samples(experiment, request.point, request.solver, timer)
    return Verdict(samples[:1] if repeatable else [], timer.seconds(), repeatable)


def compare(
    samples: list[Sample], experiment: Experiment, watch: Watch, seconds: float = 0.0
) -> Verdict:
    """Recompute the first sample, and as many more as take `seconds`."""
    timer = Timer(watch)
    if not (difference := disagreement(experiment, samples, timer, seconds)):
        return Verdict(samples[:1], timer.seconds())
    request, repeatable = samples[k := timer.request][0], True
    if experiment.grid.solvers[request.solver].call:
        # A solver's own randomness may show only on some trials.
        (again,) = run_trials(experiment, [request], timer.on(k))
        repeatable = not disagreement(experiment, [(request, again)], timer.on(k), math.inf)
    return Verdict([], timer.seconds(), repeatable, difference)


class Timer:
    """A watch that notes the quickest call in each role, which is free of compiling."""

    def __init__(self, watch: Watch) -> None:
        self.request, self._watch = 0, watch
        self._quickest: dict[str, float] = {}
        self._role: str | None = None
        self._since = 0.0

    def __call__(self, request: int, seed: int, role: str | None) -> bool:
        self.request = request
        self._note(role)
        return self._watch(request, seed, role)

    def on(self, request: int) -> Callable[[int, int, str | None], bool]:
        """The same watch, for work on that one request."""
        return lambda _, seed, role: self(request, seed, role)

    def seconds(self) -> float:
        self._note(None)
        return sum(self._quickest.values())

    def _note(self, role: str | None) -> None:
        now = time.perf_counter()
        if self._role:
            before = self._quickest.get(self._role, math.inf)
            self._quickest[self._role] = min(before, now - self._since)
        self._role, self._since = role, now
