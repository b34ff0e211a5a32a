"""Orthogonal matching pursuit, which the other greedy solvers are forms of."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from sparsesweep.common.arrays import Ints
from sparsesweep.common.errors import InputError
from sparsesweep.solvers.api import CAPABILITIES, Indices, general_solver
from sparsesweep.solvers.general import Estimate, Problem, separately
from sparsesweep.solvers.greedy.dense import greedy_path, select, stop_loss
from sparsesweep.solvers.greedy.dictionary import Dictionary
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


@general_solver(cost=greedy_cost, supports=CAPABILITIES, may_diverge=False)
def omp(
    problem: Problem,
    levels: Ints,
    *,
    residual_norm: Norm = 0.0,
    include: Indices = (),
    exclude: Indices = (),
) -> Iterator[Estimate]:
    """Orthogonal matching pursuit: pick the column with the largest |aⱼᵀr|, refit, and repeat.

    Args:
        normalize: Compare unit-norm columns. Otherwise a longer column scores higher.
        residual_norm: Stop before level s once ‖Ax − y‖ is this small.
        include: Columns to pick first, in this order. They count towards s.
        exclude: Columns never to pick.
    """
    A, structure = problem.A, problem.structure
    allowed = np.ones(A.shape[1] // structure.block)
    allowed[[j // structure.block for j in exclude]] = 0
    first = list(dict.fromkeys(j // structure.block for j in include))

    def run(one: Problem, s: int) -> Estimate:
        x, support, outcome = one.zeros(), np.empty(0, np.int64), int(Outcome.CONVERGED)
        rounding = 1e-26 * structure.sizes(one.descent(A.forward(x))).max()
        for k in range(s // structure.block):
            z = A.forward(x)
            if residual_norm and np.sqrt(2 * one.value(z)) <= residual_norm / one.unit:
                break
            sizes = structure.sizes(one.descent(z)) * allowed
            sizes[support // structure.block] = 0
            if k >= len(first) and sizes.max() <= rounding:
                outcome = max(outcome, Outcome.EXHAUSTED)
                break
            group = first[k] if k < len(first) else sizes.argmax()
            support = np.append(support, structure.entries(np.array([group])))
            x, outcome = one.fit(support, start=x)
        return Estimate(x, len(support), outcome, support=support)

    return separately(run, problem, levels)


@omp.fast_path
def _dense(
    batch: Batch,
    levels: Ints,
    *,
    normalize: bool,
    residual_norm: float,
    include: Indices,
    exclude: Indices,
    until: Recovery = NEVER,
) -> Path:
    atoms = Dictionary.of(batch.matrix, batch.problems * int(levels[-1]))
    selection = select(atoms, include, exclude, weight=atoms.diag if normalize else 1 / atoms.scale)
    return greedy_path(batch, levels, atoms, selection, stop_loss(batch, residual_norm), until)[0]
