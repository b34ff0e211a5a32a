"""The oracle: the best fit on a support that is given."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from sparsesweep.common.arrays import Ints
from sparsesweep.common.errors import InputError
from sparsesweep.solvers.api import CAPABILITIES, Indices, general_solver
from sparsesweep.solvers.general import Estimate, Problem
from sparsesweep.solvers.losses import SQUARED


def oracle_cost(n: int, d: int, levels: Ints, options: Mapping[str, Any]) -> float:
    """Rough seconds a problem. It also refuses columns that do not exist."""
    support = options["support"] or ()
    if (highest := max(support, default=0)) >= d:
        raise InputError(f"support names column {highest}, but A has {d} columns")
    return 2e-4 + 1e-10 * n * len(support) ** 2


@general_solver(
    cost=oracle_cost,
    supports=CAPABILITIES,
    needs_level=False,
    needs_support=True,
    may_diverge=False,
)
def oracle(problem: Problem, levels: Ints, *, support: Indices | None = None) -> Iterator[Estimate]:
    """Least squares, or the least `loss`, on the columns `support`. A sweep gives the true ones.

    It shows what a solver would achieve if it found the support. If those columns are dependent,
    it gives the least-squares fit of least norm on unit-norm columns.
    """
    if support is None:
        raise InputError("oracle needs `support`, the columns to fit")
    columns = np.unique(np.array(support, np.int64))
    if problem.loss is SQUARED:  # as snapshots of one problem, they share a factorisation
        every = replace(problem[0], y=problem.y.reshape(-1, problem.y.shape[2]))
        x, outcome = every.fit(columns)
        x, outcomes = x.reshape(*problem.y.shape[:2], -1), [outcome] * len(problem)
    else:
        fits = [problem[t].fit(columns) for t in range(len(problem))]
        x, outcomes = np.stack([x for x, _ in fits]), [outcome for _, outcome in fits]
    yield Estimate(x, 1, outcomes, support=[columns] * len(problem))
