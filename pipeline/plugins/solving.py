"""Calling a user's solver on dense problems."""

import copy
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from sparsesweep.common.arrays import Floats, as_real, require_finite
from sparsesweep.common.errors import InputError
from sparsesweep.pipeline.plugins.loading import describe
from sparsesweep.solvers.results import Fit, Outcome, Path


def solve_each(
    function: Callable[..., Any],
    options: Mapping[str, Any],
    A: Floats,
    y: Floats,
    levels: list[int],
    path: Path,
) -> dict[int, str]:
    """Fill `path` from ``function(A, y[t], s, **options)``; return each failed trial's error."""
    found, d, errors = path.estimates, A.shape[1], {}
    found.column[..., :d], found.coef[:], found.size[:] = np.arange(d), 0.0, d
    for t in range(len(y)):
        try:
            for k, s in enumerate(levels):
                # Copies, so that the function may work in place without harm to any other trial.
                own = copy.deepcopy(options) if options else options
                result = function(A.copy(order="K"), y[t].copy(), s, **own)
                if isinstance(result, Fit):
                    found.outcome[t, k] = Outcome[result.outcome.upper()]
                    found.iterations[t, k] = result.iterations
                    result = np.zeros(d) if result.outcome == "diverged" else result.coef
                found.coef[t, k, :d] = _checked(result, d)
        except (Exception, SystemExit) as error:
            errors[t] = describe(error)
    # One check of all the results costs less than one of each.
    for t, k in np.argwhere(~np.isfinite(found.coef).all(axis=2)).tolist():
        try:
            require_finite(found.coef[t, k], "the solver's result")
        except InputError as error:
            errors.setdefault(t, str(error))
            found.coef[t, k] = 0.0
    found.coef[..., :d] /= path.scale
    return errors


def _checked(result: Any, d: int) -> Floats:
    if result is None:
        raise InputError(f"the solver returned None, not {d} coefficients")
    coef = as_real(result, "the solver's result")
    if coef.shape not in ((d,), (d, 1), (1, d)):
        raise InputError(f"the solver returned shape {coef.shape}, not ({d},)")
    return coef.reshape(d)
