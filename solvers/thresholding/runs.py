"""What the kernels share: a run from x = 0 for each problem at each level, and when it stops.

A solver's kernel has this form::

    while has_more(runs):
        run = start(runs)
        ...  # iterate until `outcome_after` ends the run
        finish(runs, iterations, outcome)

One loop that called each solver back would make Numba optimise all of its code a second time.
"""

import inspect
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from sparsesweep.common.arrays import Floats, Ints, read_only
from sparsesweep.solvers.api import Solver
from sparsesweep.solvers.linalg.columns import mix
from sparsesweep.solvers.linalg.jit import inlined
from sparsesweep.solvers.linalg.vectors import clear, dot, scale
from sparsesweep.solvers.problem import NEVER, Batch, Recovery
from sparsesweep.solvers.results import (
    CONVERGED,
    DIVERGED,
    RESIDUE,
    ROUNDING_RESIDUE,
    Estimates,
    Outcome,
    Path,
)
from sparsesweep.solvers.support import find_support
from sparsesweep.solvers.thresholding.gram import Gram
from sparsesweep.solvers.thresholding.iterate import Iterate
from sparsesweep.solvers.thresholding.options import BLOWN_UP
from sparsesweep.solvers.thresholding.sparsity import list_non_zeros

#: The outcome of a run that has not ended, and so of one that is cut off.
RUNNING = Outcome.MAX_ITER.value


class Run(NamedTuple):
    """One problem at one level."""

    y: Floats  #: empty if nothing needs it
    energy: float  #: ‖y‖²
    s: int
    tol: float
    max_iter: int
    losses: Floats  #: for each iteration's loss, or empty


class Runs(NamedTuple):
    """Every run that a kernel is to make."""

    gram: Gram
    iterate: Iterate
    y: Floats
    corr: Floats
    energy: Floats
    levels: Ints
    tol: float
    max_iter: int
    losses: Floats
    until: Recovery
    norms: Floats  #: of the working columns
    residue: float
    out: Estimates
    position: Ints  #: of the run in hand, counting every level of every problem


Kernel = Callable[[Runs], None]
#: ``f(matrix, s, *, options)`` gives the kernel for levels up to s, with the solver's own options.
Prepare = Callable[..., Kernel]


def kernel_for(
    solver: Solver[Any], *, passes: int = 100, refits: bool = False
) -> Callable[[Prepare], Prepare]:
    """Decorate what prepares the kernel that is `solver`'s fast path.

    It takes about `passes` products with A. Only one that `refits` by least squares is given y,
    which may have to be copied.
    """

    def register(prepare: Prepare) -> Prepare:
        def solve(
            batch: Batch,
            levels: Ints,
            *,
            tol: float,
            max_iter: int,
            history: bool,
            normalize: bool,
            until: Recovery = NEVER,
            **options: Any,
        ) -> Path:
            batch = batch.scaled(normalize)
            kernel = prepare(batch.matrix, int(levels.max(initial=0)), **options)
            return _solve(kernel, batch, levels, until, tol, max_iter, history, passes, refits)

        shared, own = ([*inspect.signature(f).parameters.values()] for f in (solve, prepare))
        solve.__signature__ = inspect.Signature(shared[:-1] + own[2:])  # type: ignore[attr-defined]
        solver.fast_path(solve)
        return prepare

    return register


def _solve(
    kernel: Kernel,
    batch: Batch,
    levels: Ints,
    until: Recovery,
    tol: float,
    max_iter: int,
    history: bool,
    passes: int,
    refits: bool,
) -> Path:
    matrix, residue = batch.matrix, ROUNDING_RESIDUE if refits else RESIDUE
    gram = Gram.of(matrix, batch.problems * len(levels) * min(passes, max_iter))
    path = Path.blank(batch, levels, int(levels.max(initial=0)), residue=residue)
    iterate, losses = Iterate.blank(len(matrix.diag)), np.empty(max_iter if history else 0)

    def run(part: Batch, levels: Ints, out: Estimates) -> None:
        runs = Runs(
            gram=gram,
            iterate=iterate,
            y=read_only(np.ascontiguousarray(part.y if refits or history else part.y[:, :0])),
            corr=part.corr,
            energy=part.energy,
            levels=levels,
            tol=float(tol),
            max_iter=max_iter,
            losses=losses,
            until=NEVER if history else until,
            norms=np.sqrt(matrix.diag),
            residue=residue,
            out=out,
            position=np.zeros(1, np.int64),
        )
        kernel(runs)

    if not history:
        run(batch, levels, path.estimates)
        return path
    # One run at a time, since every run's `max_iter` losses at once could fill the memory.
    kept: list[list[Floats]] = [[] for _ in range(len(batch))]
    for t, level in np.ndindex(len(batch), len(levels)):
        rows, here = slice(t, t + 1), slice(level, level + 1)
        found = Estimates._make(array[rows, here] for array in path.estimates)
        run(batch[rows], levels[here], found)
        kept[t].append(losses[: found.iterations.item()].copy())
    return replace(path, extras={"losses": kept})


@inlined
def has_more(runs: Runs) -> bool:
    """Whether a run is left."""
    return bool(runs.position[0] < len(runs.energy) * len(runs.levels))


@inlined
def start(runs: Runs) -> Run:
    """Set x to 0 for the next run."""
    (t, level), it = divmod(runs.position[0], len(runs.levels)), runs.iterate
    if level == 0:
        for j in range(runs.corr.shape[1]):
            it.corr[j] = runs.corr[t, j] * runs.gram.usable[j]
    clear(it.x)
    scale(1.0, it.corr, it.gradient)
    return Run(runs.y[t], runs.energy[t], runs.levels[level], runs.tol, runs.max_iter, runs.losses)


@inlined
def loss(run: Run, it: Iterate) -> float:
    """‖Ax − y‖², to within rounding of ‖y‖² and ‖x‖²."""
    return run.energy - dot(it.x, it.corr) - dot(it.x, it.gradient)


@inlined
def outcome_after(gram: Gram, run: Run, it: Iterate, iteration: int, length: float) -> int:
    """The outcome after `iteration`, whose move had the squared `length`. Records the loss."""
    norm, value = dot(it.x, it.x), loss(run, it)
    if len(run.losses):
        cancelled = value < 1e-5 * (run.energy + norm)
        run.losses[iteration - 1] = _loss_by_rows(gram, run, it.x) if cancelled else value
    if not (abs(value) <= BLOWN_UP * run.energy and length < np.inf):
        return DIVERGED
    return CONVERGED if length <= run.tol * run.tol * norm else RUNNING


@inlined
def _loss_by_rows(gram: Gram, run: Run, x: Floats) -> float:
    count = list_non_zeros(x, gram.places, gram.values)
    mix(gram.columns, gram.places[:count], gram.values, gram.image)
    value, rotated_away = 0.0, run.energy
    for i in range(len(run.y)):
        value += (run.y[i] - gram.image[i]) * (run.y[i] - gram.image[i])
        rotated_away -= run.y[i] * run.y[i]
    return value + rotated_away if rotated_away > 1e-13 * run.energy else value


@inlined
def finish(runs: Runs, iterations: int, outcome: int) -> None:
    """Record x, and go on to the next level, or to the next problem if this one is recovered."""
    (t, level), out = divmod(runs.position[0], len(runs.levels)), runs.out
    index, values = runs.gram.places, runs.gram.values
    size = 0 if outcome == DIVERGED else list_non_zeros(runs.iterate.x, index, values)
    for k in range(size):
        out.column[t, level, k], out.coef[t, level, k] = index[k], values[k]
    out.size[t, level], out.iterations[t, level], out.outcome[t, level] = size, iterations, outcome
    runs.position[0] += 1
    if len(runs.until.wanted):
        wanted = runs.until.wanted[t]
        missing = 0
        for j in range(len(wanted)):
            missing += wanted[j]
        for k in range(find_support(index[:size], values, runs.norms, runs.residue, index)):
            missing -= wanted[index[k]]
        if missing == 0:
            runs.position[0] = (t + 1) * len(runs.levels)
