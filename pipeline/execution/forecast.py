"""What a run would do, worked out in a few seconds and without writing anything."""

import math
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from sparsesweep.pipeline.execution.checks import Sample
from sparsesweep.pipeline.execution.driver import check_sizes, start_rounds
from sparsesweep.pipeline.execution.local import LocalScheduler, Resources
from sparsesweep.pipeline.execution.memory import bytes_needed
from sparsesweep.pipeline.execution.plan import BLOCK_SECONDS, REQUEST_SECONDS, by_size, runs_of
from sparsesweep.pipeline.execution.runner import CrashError, Watch
from sparsesweep.pipeline.execution.trust import Timer
from sparsesweep.pipeline.execution.worker import Check, Run, Worker
from sparsesweep.pipeline.model.status import Status
from sparsesweep.pipeline.model.trials import Request, Trials
from sparsesweep.pipeline.store.store import Store
from sparsesweep.pipeline.store.survey import Missing
from sparsesweep.pipeline.trial import Experiment, run_trials

#: For each solver: the trials whose cost is modelled, and the points at which the model is timed.
_MODELLED, _TIMED = 200, 5
#: Seconds: to time one point, to time one entry, and to wait for one call of a plug-in.
_POINT_SECONDS, _ENTRY_SECONDS, _CALL_SECONDS = 0.03, 1.0, 3.0
#: A larger problem is timed on a smaller one of its shape.
_MOST_ENTRIES, _MOST_SECONDS = 2_000_000, 0.3


@dataclass(frozen=True)
class Forecast:
    trials: int  #: in the spec
    to_compute: int
    blocks: int  #: about; their size adapts as the run goes
    disk_bytes: int
    files: int
    memory_bytes: int  #: for the largest trial
    core_seconds: float  #: on this machine, without compiling
    cores: int  #: of this machine, that the run could keep busy
    at_least: bool  #: whether some call was too slow to wait for
    #: If a focus has rounds to go, what `seeds` allows. All the above is then of the next round.
    most_trials: int | None = None


class _Speed(NamedTuple):
    factor: float  #: measured seconds for each modelled one
    samples: Sequence[Sample] = ()  #: which show how well results compress
    at_least: bool = False


def forecast_run(store: Store, run: Run, resources: Resources) -> Forecast:
    """Model the cost of what is missing, and time a few trials of each entry to scale that."""
    experiment, rounds = run.experiment, start_rounds(store)
    missing = store.missing()
    if rounds and not missing.trials and rounds.advance():
        missing = store.missing()
    check_sizes(experiment, missing, local=not resources.connect)
    modelled: dict[str, float] = defaultdict(float)
    samples: dict[str, list[Request]] = defaultdict(list)
    memory = 0
    for label in missing.labels:
        spread, each = _spread(experiment, missing, label)
        entry = experiment.grid.solvers[label].entry
        modelled[entry] += each * sum(_model(experiment, request) for request in spread)
        samples[entry] += spread
        if largest := next(by_size(experiment, missing, label, largest=True), None):
            users_code = experiment.runs_users_code(label)
            memory = max(memory, bytes_needed(experiment, largest.point, users_code=users_code))
    with LocalScheduler(run, resources) as local:
        futures = {k: local.call(_speed, local.worker, v) for k, v in samples.items() if v}
        speeds = {entry: future.result() for entry, future in futures.items()}
    seconds = sum(modelled[entry] * speed.factor for entry, speed in speeds.items())
    seconds += REQUEST_SECONDS * len(missing)
    timed = [sample for speed in speeds.values() for sample in speed.samples]
    store.require_room(missing, timed)
    footprint = store.forecast(missing, timed)
    return Forecast(
        trials=int(store.wanted.sum()),
        to_compute=missing.trials,
        blocks=min(missing.trials, math.ceil(seconds / BLOCK_SECONDS)),
        disk_bytes=round(footprint.bytes),
        files=round(footprint.files),
        memory_bytes=memory,
        core_seconds=seconds,
        cores=max(1, int(min(local.threads, missing.trials, local.worker.memory / (memory or 1)))),
        at_least=any(speed.at_least for speed in speeds.values()),
        most_trials=store.grid.box.trials if rounds and missing.trials else None,
    )


def _spread(experiment: Experiment, missing: Missing, label: str) -> tuple[list[Request], float]:
    """Some of a solver's missing trials that exist, and how many trials each stands for."""
    runs = runs_of(experiment.grid, missing, label)
    ends = np.cumsum(missing.stop[runs] - missing.start[runs], dtype=np.int64)
    # Steps of the golden ratio cannot fall into step with an axis.
    shares = np.sort(np.arange(1, _MODELLED + 1) * (math.sqrt(5) - 1) / 2 % 1)
    chosen = map(missing.request, runs[np.searchsorted(ends, shares * ends[-1])])
    real = [request for request in chosen if not experiment.why_skipped(request.point)]
    return real, int(ends[-1]) / _MODELLED


def _model(experiment: Experiment, request: Request) -> float:
    """Seconds for a trial. Nothing is known of a plug-in, but that it must read its matrix."""
    if experiment.grid.solvers[request.solver].call:
        return 1e-9 * (experiment.matrix_entries(request.point) + 1e4)
    return experiment.seconds(request.point, request.solver)


def _speed(worker: Worker, samples: list[Request]) -> _Speed:
    experiment = worker.run.experiment
    if not (sets := _to_time(experiment, samples)):
        return _Speed(1.0)
    try:
        check = Check([first for first, *_ in sets], partial(_time, sets))
        speed: _Speed = worker.check(check, _CALL_SECONDS)
    except CrashError as crash:
        seconds = _CALL_SECONDS * experiment.grid.level_count if crash.timed_out else 0.0
        return _Speed(seconds / _model(experiment, sets[0][0]), at_least=True)
    return speed


def _to_time(experiment: Experiment, samples: list[Request]) -> list[list[Request]]:
    """Sets of requests that are run together: many if they may share each seed's matrix."""
    chosen = [samples[int((k + 0.5) / _TIMED * len(samples))] for k in range(_TIMED)]
    if experiment.runs_users_code(chosen[0].solver):
        return [[_shrunk(experiment, request)] for request in chosen]
    quick = (request for request in samples if _model(experiment, request) < _MOST_SECONDS)
    distinct = [*{(r.solver, *r.point.values()): r for r in quick}.values()]
    step = math.ceil(sum(_model(experiment, request) for request in distinct) / _ENTRY_SECONDS)
    if experiment.is_fresh(chosen[0].point) and len(distinct) > _TIMED * step:
        return [distinct[::step]]
    shrunk = (_shrunk(experiment, request) for request in chosen)
    return [[r] for r in shrunk if _model(experiment, r) < 10 * _MOST_SECONDS]


def _shrunk(experiment: Experiment, request: Request) -> Request:
    """The same request, with its sizes halved until a trial is quick, as far as they can be."""
    while (
        experiment.matrix_entries(request.point) > _MOST_ENTRIES
        or _model(experiment, request) > _MOST_SECONDS
    ):
        sizes = request.point.keys() & {"n", "d", "s_star"}
        point = {**request.point, **{k: max(1, request.point[k] // 2) for k in sizes}}
        if point == request.point or experiment.why_skipped(point):
            break
        request = request._replace(point=point)
    return request


def _time(sets: list[list[Request]], experiment: Experiment, watch: Watch) -> _Speed:
    timer, deadline, samples = Timer(watch), math.inf, list[Sample]()
    measured = modelled = 0.0

    def in_time(_: int, seed: int, role: str | None) -> bool:
        nonlocal deadline
        if role:
            deadline = min(deadline, time.perf_counter() + 2 * _ENTRY_SECONDS)
        return not (role and time.perf_counter() > deadline) and timer(k, seed, role)

    for k, requests in enumerate(sets):  # noqa: B007
        modelled += sum(_model(experiment, request) for request in requests)
        # The first round compiles, and draws a fixed matrix.
        for round_, seeds in enumerate([1, 1, 8, 128, 1024]):
            start = time.perf_counter()
            asked = [request._replace(seeds=range(seeds)) for request in requests]
            results = run_trials(experiment, asked, in_time)
            each = (time.perf_counter() - start) / seeds
            if Status.PENDING in results[0].arrays["status"]:
                calls = len(experiment.levels(requests[0].point, requests[0].solver))
                return _Speed((measured + calls * timer.seconds()) / modelled, samples)
            if round_ and each * seeds > _POINT_SECONDS:
                break
        measured += each
        for request, trials in zip(requests, results, strict=True):
            samples.append((request, Trials({name: v[:8] for name, v in trials.arrays.items()})))
        if measured > _ENTRY_SECONDS / 2:
            break
    return _Speed(measured / modelled, samples)
