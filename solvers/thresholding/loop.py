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
from sparsesweep.solvers.jit import step
from sparsesweep.solvers.matrix import Columns
from sparsesweep.solvers.outcome import Outcome
from sparsesweep.solvers.path import Estimates, Path
from sparsesweep.solvers.support import find_support
from sparsesweep.solvers.thresholding.iterate import Iterate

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
    corr: Floats
    energy: float
    s: int
    tol: float
    max_iter: int
    losses: Floats  #: room for each iteration's loss, or empty


class Rule(Protocol):
    def descend(self, columns: Columns, task: Task, it: Iterate) -> tuple[int, int, int]:
        """Iterate from x = 0. Return the size of the support, the iterations and the outcome."""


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
    columns = matrix.columns(batch.problems * len(levels) * min(passes, max_iter))
    path = Path.blank(batch, levels, int(levels.max(initial=0)))
    problems = read_only(np.ascontiguousarray(batch.y)), batch.corr, batch.energy
    goal = np.zeros((0, 0), np.bool_) if batch.goal is None or history else batch.goal
    losses = np.empty(max_iter if history else 0)
    shared = rule, columns, Iterate.blank(*matrix.A.shape), np.sqrt(matrix.diag)
    shared += np.ascontiguousarray(goal), float(tol), max_iter, losses
    if not history:
        _solve(*shared, *problems, levels, path.estimates)
        return path
    # One run at a time, since room for every run's `max_iter` losses could fill the memory.
    kept: list[list[Floats]] = [[] for _ in range(len(batch))]
    for t, level in np.ndindex(len(batch), len(levels)):
        here = np.s_[t : t + 1, level : level + 1]
        found = Estimates(*(array[here] for array in path.estimates))
        _solve(*shared, *(array[here[0]] for array in problems), levels[here[1]], found)
        kept[t].append(losses[: found.iterations.item()].copy())
    return replace(path, extras={"losses": kept})


@step
def judge(task: Task, it: Iterate, size: int, iteration: int, length: float) -> int:
    """The outcome after `iteration`, whose move had the squared `length`. Records the loss."""
    norm, loss = 0.0, task.energy
    for k in range(size):
        j = it.support[k]
        norm += it.x[j] * it.x[j]
        loss -= it.x[j] * (task.corr[j] + it.gradient[j])
    if len(task.losses):
        task.losses[iteration - 1] = max(loss, 0.0)
    # A run that is cut off while worse than x = 0 has diverged too, only slowly.
    limit = BLOWN_UP if iteration < task.max_iter else 1 + ROUNDING
    if not (loss <= limit * task.energy and length < np.inf):
        return DIVERGED
    return CONVERGED if length <= task.tol * task.tol * norm else RUNNING


def _descend(rule, columns, task, it):  # type: ignore[no-untyped-def]
    return rule.descend(columns, task, it)


@overload(_descend, jit_options={"_nrt": False})
def _compiled_descend(rule, columns, task, it):  # type: ignore[no-untyped-def]
    # Numba cannot cache a kernel that takes a function, but it can choose one by a tuple's class.
    descend = rule.instance_class.descend
    return lambda rule, columns, task, it: descend(rule, columns, task, it)


@step
def _solve(
    rule: Any,
    columns: Columns,
    it: Iterate,
    norms: Floats,
    goal: Bools,
    tol: float,
    max_iter: int,
    losses: Floats,
    y: Floats,
    corr: Floats,
    energy: Floats,
    levels: Ints,
    out: Estimates,
) -> None:
    for t in range(len(energy)):
        for level in range(len(levels)):
            for j in range(corr.shape[1]):
                it.x[j], it.gradient[j] = 0.0, corr[t, j]
            task = Task(y[t], corr[t], energy[t], levels[level], tol, max_iter, losses)
            size, iterations, outcome = _descend(rule, columns, task, it)
            size = 0 if outcome == DIVERGED else size
            column, coef = out.column[t, level], out.coef[t, level]
            for k in range(size):
                column[k], coef[k] = it.support[k], it.x[it.support[k]]
            out.size[t, level] = size
            out.iterations[t, level], out.outcome[t, level] = iterations, outcome
            if len(goal):
                missing = 0
                for wanted in goal[t]:
                    missing += wanted
                for k in range(find_support(column[:size], coef, norms, it.chosen)):
                    missing -= goal[t, it.chosen[k]]
                if missing == 0:
                    break
