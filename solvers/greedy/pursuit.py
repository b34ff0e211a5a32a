"""What the greedy solvers share: their options, their cost, and running the loop."""

from collections.abc import Mapping
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from sparsesweep.common.arrays import Floats, Ints
from sparsesweep.common.errors import InputError
from sparsesweep.solvers.api import Indices
from sparsesweep.solvers.greedy.ahead import SLOTS, blank_ahead
from sparsesweep.solvers.greedy.basis import blank_basis
from sparsesweep.solvers.greedy.candidates import blank_candidates
from sparsesweep.solvers.greedy.cholesky import blank_cholesky
from sparsesweep.solvers.greedy.design import Design
from sparsesweep.solvers.greedy.loop import Problems, Rule, pursue
from sparsesweep.solvers.greedy.rotation import is_tall, rotated
from sparsesweep.solvers.greedy.triangle import blank_triangle
from sparsesweep.solvers.problem import Batch
from sparsesweep.solvers.results import Path

Norm = Annotated[float, Field(ge=0)]

_NO_GOAL = np.empty((0, 0), np.bool_)
_NO_STOP, _ONE_TARGET, _NO_COLUMNS = np.empty(0), np.ones(1), np.empty(0, np.int64)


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


def picking_rule(design: Design, weight: Floats | None, include: Indices, exclude: Indices) -> Rule:
    """OMP's rule with this `weight` on each column's correlation, or with None OLS's."""
    allowed = design.diag
    if exclude:
        allowed = allowed.copy()
        allowed[list(exclude)] = 0.0
    first = np.array(include, np.int64) if include else _NO_COLUMNS
    return Rule(weight is None, allowed if weight is None else weight, allowed, first)


def enough_loss(batch: Batch, residual_norm: float) -> Floats:
    """The loss at which each problem stops, in the batch's units."""
    if not residual_norm:
        return _NO_STOP
    with np.errstate(over="ignore"):
        return (residual_norm / (np.ones(len(batch)) if batch.unit is None else batch.unit)) ** 2


def greedy_path(
    batch: Batch,
    levels: Ints,
    design: Design,
    rule: Rule,
    enough: Floats,
    *,
    importance: Floats = _ONE_TARGET,
    grain: Floats | float = 0.0,
) -> tuple[Path, Floats]:
    """The path, and each pick's drop in the loss (problems, steps).

    Each run of ``len(importance)`` rows of the batch is one problem. `grain` is the rounding error
    that its y came with, if that is more than its size shows.
    """
    targets, d = len(importance), len(design.scale)
    m, steps = len(batch) // targets, min(int(levels[-1]), design.rank)
    energy = batch.energy if targets == 1 else batch.energy.reshape(m, targets).sum(axis=1)
    problems = Problems(
        batch.corr,
        batch.energy,
        importance,
        floor=design.rounding * np.sqrt(energy) + grain,
        enough=enough,
        goal=_NO_GOAL,
        unsure=np.full(m, -1, np.int64),
        gains=np.zeros((m, steps)),
    )
    out = Path.blank(batch, levels, steps, nested=True).estimates
    ahead = blank_ahead(design, steps)
    columns = blank_candidates(d, steps, targets + (0 if ahead is None else SLOTS))
    job = rule, problems, levels, columns, blank_triangle(steps, targets)
    if pursue(design, *job, blank_cholesky(d, steps), ahead, None, out):
        careful, y = design, batch.y[np.repeat(problems.unsure >= 0, targets)]
        if is_tall(design):
            careful, y = rotated(design, y)
        pursue(careful, *job, None, None, blank_basis(y, d, steps, targets), out)
    return Path(out, design.scale, nested=True), problems.gains
