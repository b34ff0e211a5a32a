"""From the sparse paths of a direct call's pieces to its dense fits."""

from typing import Any

import numpy as np

from sparsesweep.common.arrays import Floats, Ints
from sparsesweep.solvers.jit import step
from sparsesweep.solvers.problem import Batch
from sparsesweep.solvers.results import Estimates, Outcome, Path
from sparsesweep.solvers.support import find_support

#: For each field of `Fit` but `coef`, a value for each level and problem, as ``[l][t]``.
Fields = dict[str, Any]

_OUTCOMES = np.array([outcome.name.lower() for outcome in Outcome], object)
_DIVERGED = Outcome.DIVERGED.value
#: The fields that grow with y, and by which power.
_POWER_OF_Y = {"losses": 2, "intercept": 1, "penalty": 1}


def gather(batch: Batch, path: Path, coef: Floats) -> Fields:
    """Write the estimates into the zeros of `coef` (m, L, d), and return the other fields."""
    found = path.estimates
    support, size = np.empty(found.coef.shape, np.int64), np.empty_like(found.size)
    weight = path.scale * np.sqrt(batch.matrix.squared_norms)
    _scatter(found, path.nested, path.scale, weight, coef, support, size)
    if not path.nested:
        support.sort()
    fields: Fields = {
        "support": [_cut(support[:, level], size[:, level]) for level in range(size.shape[1])],
        "outcome": _OUTCOMES[found.outcome.T].tolist(),
        "iterations": found.iterations.T,
    }
    for name, rows in path.extras.items():
        if batch.unit is not None and name in _POWER_OF_Y:
            with np.errstate(over="ignore"):
                pairs = zip(rows, batch.unit ** _POWER_OF_Y[name], strict=True)
                rows = [[value * factor for value in row] for row, factor in pairs]
        fields[name] = rows.T if isinstance(rows, np.ndarray) else list(zip(*rows, strict=True))
    return fields


def _cut(rows: Ints, sizes: Ints) -> list[Ints]:
    """The first `sizes` entries of each row. Usually all have one size, which is faster."""
    counts = sizes.tolist()
    if counts.count(counts[0]) == len(counts):
        return list(rows[:, : counts[0]])
    return [rows[t, :count] for t, count in enumerate(counts)]


@step
def _scatter(
    found: Estimates,
    nested: bool,
    scale: Floats,
    weight: Floats,
    coef: Floats,
    support: Ints,
    size: Ints,
) -> None:
    d = len(scale)
    for t in range(size.shape[0]):
        for level in range(size.shape[1]):
            count = found.size[t, level]
            if found.outcome[t, level] == _DIVERGED:
                count = 0
                for j in range(d):
                    coef[t, level, j] = np.nan
            column, values = found.column[t, 0 if nested else level][:count], found.coef[t, level]
            for k in range(count):
                coef[t, level, column[k]] = values[k] * scale[column[k]]
                support[t, level, k] = column[k]
            if not nested:
                count = find_support(column, values, weight, support[t, level])
            size[t, level] = count
            for k in range(count, support.shape[2]):
                support[t, level, k] = d  # so that the unused places sort last
