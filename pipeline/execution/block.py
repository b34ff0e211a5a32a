"""A block: the trials that one Dask task computes and stores, and what it reports."""

import itertools
import math
import shlex
import time
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np

from sparsesweep.pipeline.execution.runner import Call, Watch
from sparsesweep.pipeline.model.status import Status
from sparsesweep.pipeline.model.trials import Request, Trials
from sparsesweep.pipeline.store.writer import Writer
from sparsesweep.pipeline.trial import Experiment, run_trials

#: A block is cut short after three times its expected time, and this much more.
_SPARE_SECONDS = 2.0
#: Results are stored once they take so many bytes; or up to the most, if that saves shared work.
BATCH_BYTES, MOST_BATCH_BYTES = 8_000_000, 64_000_000


@dataclass(frozen=True)
class Block:
    """Requests with ranges of seeds. Results do not depend on how trials are cut into blocks."""

    requests: list[Request]
    seconds: float  #: expected
    memory: int  #: bytes, for its largest problem
    matrix: Hashable = None  #: names a fixed matrix, which threads share
    isolated: bool = False  #: whether it may crash, and so needs a process of its own
    interpreted: float = 0.0  #: the share of its time that threads cannot overlap

    @property
    def trials(self) -> int:
        return sum(len(request.seeds) for request in self.requests)


class Failure(NamedTuple):
    request: Request  #: with the seeds that failed
    error: str


@dataclass
class Report:
    """All that goes back to the driver."""

    done: int = 0
    skipped: int = 0
    failures: list[Failure] = field(default_factory=list)
    left: list[Request] = field(default_factory=list)  #: to be handed out again
    #: By solver: the seconds spent drawing, solving and scoring, and the cost model's for the same.
    computing: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    modelled: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    working: float = 0.0  #: seconds, with the writing

    def count(self, request: Request, trials: Trials) -> int:
        """Add the results of a request, and return how many of its trials have ended."""
        status = trials.arrays["status"]
        counts = np.bincount(status, minlength=len(Status)).tolist()
        self.done += counts[Status.DONE]
        self.skipped += counts[Status.SKIPPED]
        seeds = defaultdict(list)
        for seed, error in sorted(trials.errors.items()):
            seeds[error].append(seed)
        self.failures += [Failure(request._replace(seeds=v), k) for k, v in seeds.items()]
        if counts[Status.PENDING]:
            self.left += _runs(request, status == Status.PENDING)
        return int(counts[Status.DONE] + counts[Status.FAILED])


def run_block(block: Block, writer: Writer, experiment: Experiment, watch: Watch) -> Report:
    """Compute and store a block. Running it twice, or late, does no harm.

    If it takes far longer than expected, it stores what it has and hands back the rest.
    """
    start, report, current = time.perf_counter(), Report(), None
    deadline = start + _SPARE_SECONDS + 3 * block.seconds if block.trials > 1 else math.inf

    def in_time(first: int, request: int, seed: int, role: str | None) -> bool:
        nonlocal current
        if (first + request, seed) != current and time.perf_counter() > deadline:
            return False
        current = first + request, seed
        return watch(first + request, seed, role)

    for batch in _batches(block, experiment.grid.trial_bytes):
        requests = block.requests[batch]
        results = run_trials(experiment, requests, partial(in_time, batch.start))
        watch.clear()
        writer.write(zip(requests, results, strict=True))
        for request in requests:
            if ended := report.count(request, trials := results.pop(0)):
                report.computing[request.solver] += trials.seconds
                each = experiment.seconds(request.point, request.solver)
                report.modelled[request.solver] += ended * each
        del trials  # before the next batch takes its memory
    report.working = time.perf_counter() - start
    return report


def _batches(block: Block, trial_bytes: int) -> Iterator[slice]:
    """Runs of requests that are computed and stored together, so a long block takes no more memory.

    Requests for the same seeds share their problems at one point, and fresh matrices at any.
    """
    start, size = 0, 0
    for stop, (last, request) in enumerate(itertools.pairwise(block.requests), 1):
        size += trial_bytes * len(last.seeds)
        shares = request.seeds == last.seeds and (
            block.matrix is None or request.point == last.point
        )
        if size + trial_bytes * len(request.seeds) > (MOST_BATCH_BYTES if shares else BATCH_BYTES):
            yield slice(start, stop)
            start, size = stop, 0
    yield slice(start, None)


def _runs(request: Request, chosen: np.ndarray) -> Iterator[Request]:
    """The `chosen` seeds of a request, as ranges."""
    edges = np.flatnonzero(np.diff(chosen, prepend=False, append=False)).tolist()
    for start, stop in zip(edges[::2], edges[1::2], strict=True):
        yield request._replace(seeds=request.seeds[start:stop])


def split_off(requests: Sequence[Request], call: Call) -> tuple[Request, list[Request]]:
    """The trial that `call` belongs to, and all the others."""
    found = requests[call.request]
    others = [request for request in requests if request is not found]
    others += _runs(found, np.asarray(found.seeds) != call.seed)
    return found._replace(seeds=range(call.seed, call.seed + 1)), others


class Names(NamedTuple):
    """How a run names a trial to its user."""

    store: str
    spec: str | None  #: its file, if it has one
    swept: list[str]  #: the axes that tell the run's points apart

    def about(self, request: Request, news: str) -> str:
        """`news` of the first trial of a request, and then how to replay that."""
        seeds, point = request.seeds, request.point
        name = " ".join([request.solver, *(f"{k}={point[k]}" for k in self.swept)])
        more = f" and {len(seeds) - 1:,} more" if len(seeds) > 1 else ""
        where = {"solver": request.solver, **point, "seed": seeds[0]}
        if self.spec is None:
            keywords = ", ".join(f"{k}={value!r}" for k, value in where.items())
            command = f"replay({self.store!r}, spec, {keywords})"
        else:
            options = [word for k, value in where.items() for word in ("--where", f"{k}={value}")]
            command = shlex.join(
                ["sparsesweep", "replay", self.store, "--spec", self.spec, *options]
            )
        return f"{name} seed={seeds[0]}{more}: {news}\n  {command}"
