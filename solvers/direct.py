"""A direct call: check the user's arrays, solve in pieces, and gather the fits."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from sparsesweep.solvers.arrays import as_real, require_finite
from sparsesweep.solvers.batch import Batch
from sparsesweep.solvers.fit import Fit
from sparsesweep.solvers.matrix import Matrix
from sparsesweep.solvers.outcome import Outcome
from sparsesweep.solvers.support import find_support

if TYPE_CHECKING:
    from sparsesweep.solvers.solver import Solver


def solve_directly(
    solver: "Solver[Any]", A: ArrayLike, y: ArrayLike, s: Sequence[int], options: dict[str, Any]
) -> list[Fit]:
    """The fits of `solver` at the levels `s`."""
    A, y = as_real(A, "A"), as_real(y, "y")
    require_finite(A, "A")
    require_finite(y, "y")
    levels, place = np.unique(np.asarray(s, np.int64), return_inverse=True)
    batch = Batch.of(Matrix(A), y.reshape(len(y), -1).T)
    path = solver.solve(batch, levels, **options)
    found, weight = path.estimates, path.scale * np.sqrt(batch.matrix.squared_norms)
    fits = []
    for level in place:
        coef, supports = np.zeros((A.shape[1], len(batch))), []
        for t in range(len(batch)):
            column = found.column[t, 0 if path.nested else level, : found.size[t, level]]
            values, support = found.coef[t, level, : len(column)], column.copy()
            coef[column, t] = values * path.scale[column]
            if not path.nested:
                support = np.sort(support[: find_support(column, values, weight, support)])
            supports.append(support)
        fields: dict[str, Any] = {
            "support": supports,
            "outcome": [Outcome(code).name.lower() for code in found.outcome[:, level]],
            "iterations": found.iterations[:, level],
        } | {name: [row[level] for row in rows] for name, rows in path.extras.items()}
        if y.ndim == 1:
            coef, fields = coef[:, 0], {name: items[0] for name, items in fields.items()}
        fits.append(Fit(coef, **fields))
    return fits
