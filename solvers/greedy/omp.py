"""Orthogonal matching pursuit, which the other greedy solvers are forms of."""

from collections.abc import Iterator, Mapping, Set
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from sparsesweep.common.arrays import Ints
from sparsesweep.common.errors import InputError
from sparsesweep.solvers.api import CAPABILITIES, Indices, general_solver
from sparsesweep.solvers.general import Estimate, Problem
from sparsesweep.solvers.greedy.dense import greedy_path, select, stop_loss
from sparsesweep.solvers.greedy.dictionary import Dictionary
from sparsesweep.solvers.greedy.growing import GrowingFit
from sparsesweep.solvers.problem import NEVER, Batch, Recovery
from sparsesweep.solvers.results import Outcome, Path

Norm = Annotated[float, Field(ge=0)]


def greedy_cost(n: int, d: int, levels: Ints, options: Mapping[str, Any]) -> float:
    """Rough seconds a problem. It also refuses columns that do not exist or do not fit."""
    include, exclude = options["include"], options["exclude"]
    if (highest := max((*include, *exclude, 0))) >= d:
        raise InputError(f"column {highest} is included or excluded, but A has {d} columns")
    if both := set(include) & set(exclude):
        raise InputError(f"column {min(both)} is both included and excluded")
    if (count := len(set(include))) > levels[-1]:
        raise InputError(f"include names {count} columns, but s is at most {levels[-1]}")
    steps = min(n, int(levels[-1]))
    return 1e-6 + 2.5e-11 * d * steps * (steps + 50)


def _refuse(asked: Set[str], options: Mapping[str, Any]) -> str | None:
    if "logistic" in asked and options["residual_norm"]:
        return "omp: residual_norm is for the squared loss; with another, give s alone"
    return None


@general_solver(
    cost=greedy_cost, supports=CAPABILITIES, refuse=_refuse, lockstep=True, may_diverge=False
)
def omp(
    problem: Problem,
    levels: Ints,
    *,
    residual_norm: Norm = 0.0,
    include: Indices = (),
    exclude: Indices = (),
) -> Iterator[Estimate]:
    """Orthogonal matching pursuit: pick the column with the largest |aⱼᴴr|, refit, and repeat.

    With snapshots or blocks, it picks the group whose correlations have the largest norm. Another
    `loss` puts its gradient in their place. With `nonnegative`, only positive correlations count
    and the refit keeps x ≥ 0; a pick that this sets to 0 counts towards s, but not as support.

    Args:
        normalize: Compare unit-norm columns. Otherwise a longer column scores higher.
        residual_norm: Stop before level s once ‖Ax − y‖ is this small.
        include: Columns to pick first, in this order. They count towards s.
        exclude: Columns never to pick.
    """
    return pursue(problem, levels, residual_norm, include, exclude, ols=False)


def pursue(
    problem: Problem,
    levels: Ints,
    residual_norm: float,
    include: Indices,
    exclude: Indices,
    *,
    ols: bool,
) -> Iterator[Estimate]:
    """The greedy loop. The problems with the fewest picks take each step together."""
    block, first = problem.structure.block, _included(problem, include, exclude)
    fit = GrowingFit(problem, int(levels[-1]), [j // block for j in exclude], orthogonal=ols)
    running = np.ones(len(problem), np.bool_)
    for s in levels.tolist():
        while True:
            if not residual_norm:
                fit.add_best(np.flatnonzero(running & (fit.count >= block * len(first))), s)
            if not len(short := np.flatnonzero(running & (fit.count + block <= s))):
                break
            k = int(fit.count[short].min()) // block
            due = short[fit.count[short] == k * block]
            if k < len(first):
                fit.add(due, np.full(len(due), first[k]))
                continue
            if residual_norm:
                misfit = np.sqrt(2 * problem.value(problem.A.forward(fit.x())))
                running &= misfit > residual_norm / problem.unit
                due = due[running[due]]
            groups = fit.best(due)
            if (useless := groups < 0).any():
                ended, due, groups = due[useless], due[~useless], groups[~useless]
                fit.outcome[ended[fit.outcome[ended] == Outcome.CONVERGED]] = Outcome.EXHAUSTED
                running[ended] = False
            if len(due):
                fit.add(due, groups)
        yield fit.estimate()


def _included(problem: Problem, include: Indices, exclude: Indices) -> list[int]:
    """The groups of the columns to `include`, less any that depends on those before it."""
    block, groups, rank = problem.structure.block, list[int](), 0
    if both := {j // block for j in include} & {j // block for j in exclude}:
        raise InputError(f"the block at column {min(both) * block} is both included and excluded")
    for group in dict.fromkeys(j // block for j in include):
        index = problem.structure.entries(np.array([*groups, group]))
        norms = problem.A.norms[index, None]
        columns = problem.A.columns(index) / np.where(norms > 0, norms, 1.0)
        if (more := int(np.linalg.matrix_rank(columns))) > rank:
            groups, rank = [*groups, group], more
    return groups


def pursue_dense(
    batch: Batch,
    levels: Ints,
    *,
    normalize: bool,
    residual_norm: float,
    include: Indices,
    exclude: Indices,
    until: Recovery = NEVER,
    ols: bool = False,
) -> Path:
    """The fast path of `pursue`."""
    snapshots = batch.snapshots
    atoms = Dictionary.of(batch.matrix, batch.problems // snapshots * int(levels[-1]))
    weight = None if ols else atoms.diag if normalize else 1 / atoms.scale
    selection = select(atoms, include, exclude, weight=weight)
    stop = stop_loss(batch, residual_norm)
    if snapshots == 1:
        return greedy_path(batch, levels, atoms, selection, stop, until)[0]
    stop, equal = stop[::snapshots].copy(), np.ones(snapshots)
    return greedy_path(batch, levels, atoms, selection, stop, until, importance=equal)[0]


omp.fast_path(pursue_dense, snapshots=True)
