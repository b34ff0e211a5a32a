"""The loop over problems and levels, and the stopping rule, that these solvers share.

A solver's own part is a `Rule`: a named tuple of its settings and work space, with a compiled
method ``descend``. The loop is compiled for one rule at a time, when that rule is first used.
"""

from dataclasses import replace
from typing import Annotated, Any, NamedTuple, Protocol

import numpy as np
from numba.extending import overload
from pydantic import Field

from sparsesweep.solvers.arrays import Bools, Floats, Ints, read_only
from sparsesweep.solvers.batch import Batch
from sparsesweep.solvers.columns import mix
from sparsesweep.solvers.jit import inlined, step
from sparsesweep.solvers.lanes import (
    WIDTH,
    load,
    splat,
    store,
)
from sparsesweep.solvers.outcome import Outcome
from sparsesweep.solvers.path import Estimates, Path
from sparsesweep.solvers.support import find_support
from sparsesweep.solvers.thresholding.gram import Gram
from sparsesweep.solvers.thresholding.iterate import (
    Iterate,
)
from sparsesweep.solvers.thresholding.vectors import (
    dot,
    list_non_zeros,
)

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

    y: Floats
    energy: float
    s: int
    tol: float
    max_iter: int
    losses: Floats  #: room for each iteration's loss, or empty


class _Stop(NamedTuple):
    tol: float
    max_iter: int
    losses: Floats
    goal: Bools  #: as in `Batch`, or empty
    norms: Floats  #: of the working columns


class Rule(Protocol):
    def descend(self, gram: Gram, task: Task, it: Iterate) -> tuple[int, int]:
        """Iterate from x = 0. Return the iterations and the outcome."""


def solve(
    rule: Rule,
    batch: Batch,
    levels: Ints,
    tol: float,
    max_iter: int,
    history: bool,
    *,
    passes: int = 100,
) -> Path:
    """Run `rule`, which takes about `passes` products with A, on each problem at each level."""
    matrix = batch.matrix
    gram = Gram.of(matrix, batch.problems * len(levels) * min(passes, max_iter))
    path = Path.blank(batch, levels, int(levels.max(initial=0)))
    it, norms = Iterate.blank(len(matrix.diag)), np.sqrt(matrix.diag)
    goal = np.zeros((0, 0), np.bool_) if batch.goal is None or history else batch.goal
    goal, losses = np.ascontiguousarray(goal), np.empty(max_iter if history else 0)

    def run(part: Batch, levels: Ints, out: Estimates) -> None:
        y = read_only(np.ascontiguousarray(part.y))
        stop = _Stop(float(tol), max_iter, losses, goal, norms)
        _solve(rule, gram, y, part.corr, part.energy, levels, stop, it, out)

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
    index = gram.index[: list_non_zeros(it.x, gram.index, gram.values)]
    mix(gram.columns, index, gram.values, gram.image)
    loss, rotated_away = 0.0, task.energy
    for i in range(len(task.y)):
        loss += (task.y[i] - gram.image[i]) * (task.y[i] - gram.image[i])
        rotated_away -= task.y[i] * task.y[i]
    return loss + rotated_away if rotated_away > 1e-13 * task.energy else loss


def _descend(rule: Rule, gram: Gram, task: Task, it: Iterate) -> tuple[int, int]:
    return rule.descend(gram, task, it)


@overload(_descend, strict=False)  # type: ignore[untyped-decorator]
def _compiled_descend(self: Any, gram: Any, task: Any, it: Any) -> Any:
    # Numba cannot cache a kernel that takes a function, but it can choose one by a tuple's class.
    return self.instance_class.descend


@step
def _solve(
    rule: Rule,
    gram: Gram,
    y: Floats,
    corr: Floats,
    energy: Floats,
    levels: Ints,
    stop: _Stop,
    it: Iterate,
    out: Estimates,
) -> None:
    for t in range(len(energy)):
        for j in range(corr.shape[1]):
            it.corr[j] = corr[t, j]
        for level in range(len(levels)):
            for j in range(0, len(it.x), WIDTH):
                store(it.x, j, splat(0.0))
                store(it.gradient, j, load(it.corr, j))
            task = Task(y[t], energy[t], levels[level], stop.tol, stop.max_iter, stop.losses)
            out.iterations[t, level], out.outcome[t, level] = _descend(rule, gram, task, it)
            if out.outcome[t, level] == DIVERGED:
                continue
            size = out.size[t, level] = list_non_zeros(it.x, gram.index, gram.values)
            for k in range(size):
                out.column[t, level, k], out.coef[t, level, k] = gram.index[k], gram.values[k]
            if len(stop.goal) and _holds(stop.goal[t], gram.index[:size], gram.values, stop.norms):
                break


@inlined
def _holds(goal: Bools, column: Ints, coef: Floats, norms: Floats) -> bool:
    """Whether the estimate's support holds all of `goal`. Overwrites `column`."""
    missing = 0
    for j in range(len(goal)):
        missing += goal[j]
    for k in range(find_support(column, coef, norms, column)):
        missing -= goal[column[k]]
    return missing == 0
