"""The runs over problems and levels, and the stopping rule, that these solvers share.

A solver's kernel takes its own settings (a rule) and a `Job`, and has this form::

    while has_more(job):
        task = begin(job)
        ...  # iterate until `judge` ends the run
        finish(job, iterations, outcome)

One loop that called each solver back would make Numba optimise all of its code a second time.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Annotated, NamedTuple, TypeVar

import numpy as np
from pydantic import Field

from sparsesweep.common.arrays import Bools, Floats, Ints, read_only
from sparsesweep.solvers.linalg.columns import mix
from sparsesweep.solvers.linalg.jit import inlined
from sparsesweep.solvers.linalg.lanes import WIDTH, load, splat, store
from sparsesweep.solvers.problem import Batch
from sparsesweep.solvers.results import RESIDUE, Estimates, Outcome, Path
from sparsesweep.solvers.support import find_support
from sparsesweep.solvers.thresholding.gram import Gram
from sparsesweep.solvers.thresholding.iterate import Iterate
from sparsesweep.solvers.thresholding.vectors import dot, list_non_zeros

Rule = TypeVar("Rule")
Tolerance = Annotated[float, Field(ge=0, lt=1)]
Iterations = Annotated[int, Field(ge=1, le=10**8)]

#: A run has diverged once its loss is this many times ‖y‖².
BLOWN_UP = 1e12
#: Sums of squares within this share of each other differ only by rounding.
ROUNDING = 1e-10
#: What `judge` says of a run that has not ended, and so the outcome of one that is cut off.
RUNNING = Outcome.MAX_ITER.value
CONVERGED, DIVERGED = Outcome.CONVERGED.value, Outcome.DIVERGED.value


class Task(NamedTuple):
    """One problem at one level, and when to stop."""

    y: Floats  #: empty if nothing needs it
    energy: float
    s: int
    tol: float
    max_iter: int
    losses: Floats  #: room for each iteration's loss, or empty


class Job(NamedTuple):
    """Every run that a kernel is to make."""

    gram: Gram
    it: Iterate
    y: Floats
    corr: Floats
    energy: Floats
    levels: Ints
    tol: float
    max_iter: int
    losses: Floats
    goal: Bools  #: as in `Batch`, or empty
    norms: Floats  #: of the working columns
    out: Estimates
    at: Ints  #: the problem and the level of the run in hand


def solve(
    kernel: Callable[[Rule, Job], None],
    rule: Rule,
    batch: Batch,
    levels: Ints,
    tol: float,
    max_iter: int,
    history: bool,
    *,
    passes: int = 100,
    refits: bool = False,
) -> Path:
    """Run `kernel`, which takes about `passes` products with A, on each problem at each level.

    Only a kernel that `refits` is given y, which may have to be copied.
    """
    matrix = batch.matrix
    gram = Gram.of(matrix, batch.problems * len(levels) * min(passes, max_iter))
    path = Path.blank(batch, levels, int(levels.max(initial=0)))
    it, norms = Iterate.blank(len(matrix.diag)), np.sqrt(matrix.diag)
    goal = np.zeros((0, 0), np.bool_)
    goal, losses = np.ascontiguousarray(goal), np.empty(max_iter if history else 0)

    def run(part: Batch, levels: Ints, out: Estimates) -> None:
        y = read_only(np.ascontiguousarray(part.y if refits or history else part.y[:, :0]))
        stop, at = (float(tol), max_iter, losses, goal, norms), np.zeros(2, np.int64)
        kernel(rule, Job(gram, it, y, part.corr, part.energy, levels, *stop, out, at))

    if not history:
        run(batch, levels, path.estimates)
        return path
    # One run at a time, since room for every run's `max_iter` losses could fill the memory.
    kept: list[list[Floats]] = [[] for _ in range(len(batch))]
    for t, level in np.ndindex(len(batch), len(levels)):
        rows, here = slice(t, t + 1), slice(level, level + 1)
        found = Estimates._make(array[rows, here] for array in path.estimates)
        run(batch[rows], levels[here], found)
        kept[t].append(losses[: found.iterations.item()].copy())
    return replace(path, extras={"losses": kept})


@inlined
def measure(task: Task, it: Iterate) -> tuple[float, float]:
    """‖x‖² and ‖Ax − y‖². The second is right only to within rounding of ‖y‖² and the first."""
    return dot(it.x, it.x), task.energy - dot(it.x, it.corr) - dot(it.x, it.gradient)


@inlined
def judge(gram: Gram, task: Task, it: Iterate, iteration: int, length: float) -> int:
    """The outcome after `iteration`, whose move had the squared `length`. Records the loss."""
    norm, loss = measure(task, it)
    if len(task.losses):
        cancelled = loss < 1e-5 * (task.energy + norm)
        task.losses[iteration - 1] = _loss_by_rows(gram, task, it) if cancelled else loss
    # A run that is cut off while worse than x = 0 has diverged too, only slowly.
    limit = BLOWN_UP if iteration < task.max_iter else 1 + ROUNDING
    if not (abs(loss) <= limit * task.energy and length < np.inf):
        return DIVERGED
    return CONVERGED if length <= task.tol * task.tol * norm else RUNNING


@inlined
def _loss_by_rows(gram: Gram, task: Task, it: Iterate) -> float:
    index = gram.places[: list_non_zeros(it.x, gram.places, gram.values)]
    mix(gram.columns, index, gram.values, gram.image)
    loss, rotated_away = 0.0, task.energy
    for i in range(len(task.y)):
        loss += (task.y[i] - gram.image[i]) * (task.y[i] - gram.image[i])
        rotated_away -= task.y[i] * task.y[i]
    return loss + rotated_away if rotated_away > 1e-13 * task.energy else loss


@inlined
def has_more(job: Job) -> bool:
    return bool(job.at[0] < len(job.energy) and len(job.levels) > 0)


@inlined
def begin(job: Job) -> Task:
    """Set x to 0 for the next run."""
    t, it = job.at[0], job.it
    if job.at[1] == 0:
        for j in range(job.corr.shape[1]):
            it.corr[j] = job.corr[t, j] * job.gram.usable[j]
    for j in range(0, len(it.x), WIDTH):
        store(it.x, j, splat(0.0))
        store(it.gradient, j, load(it.corr, j))
    return Task(job.y[t], job.energy[t], job.levels[job.at[1]], job.tol, job.max_iter, job.losses)


@inlined
def finish(job: Job, iterations: int, outcome: int) -> None:
    """Record x, and go on to the next level, or to the next problem once the goal is met."""
    t, level, out, index, values = job.at[0], job.at[1], job.out, job.gram.places, job.gram.values
    size = 0 if outcome == DIVERGED else list_non_zeros(job.it.x, index, values)
    for k in range(size):
        out.column[t, level, k], out.coef[t, level, k] = index[k], values[k]
    out.size[t, level], out.iterations[t, level], out.outcome[t, level] = size, iterations, outcome
    met = len(job.goal) > 0 and _holds(job.goal[t], index[:size], values, job.norms)
    if met or level + 1 == len(job.levels):
        job.at[0], job.at[1] = t + 1, 0
    else:
        job.at[1] = level + 1


@inlined
def _holds(goal: Bools, column: Ints, coef: Floats, norms: Floats) -> bool:
    """Whether the estimate's support holds all of `goal`. Overwrites `column`."""
    missing = 0
    for j in range(len(goal)):
        missing += goal[j]
    for k in range(find_support(column, coef, norms, RESIDUE, column)):
        missing -= goal[column[k]]
    return missing == 0
