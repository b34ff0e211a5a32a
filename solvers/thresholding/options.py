"""The options that these solvers share, and the rough times from which sweeps size their work."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from sparsesweep.common.arrays import Floats, Ints
from sparsesweep.solvers.api import Cost
from sparsesweep.solvers.problem import GRAM_ENTRIES, Matrix

Tolerance = Annotated[float, Field(ge=0, lt=1)]
Iterations = Annotated[int, Field(ge=1, le=10**8)]
Step = Annotated[float, Field(gt=0)] | Literal["adaptive", "spectral"]

#: Up to this many columns a dense eigenvalue routine is the quicker.
_DENSE = 256


def first_step(step: Step, matrix: Matrix) -> float:
    """The step of the first iteration. Only an adaptive one changes afterwards."""
    if not isinstance(step, str):
        return float(step)
    if not matrix.diag.any():
        return 1.0
    if step == "adaptive":
        return 1 / float(matrix.diag.max())
    return 1 / matrix.derived(_top_eigenvalue)


def _top_eigenvalue(matrix: Matrix) -> float:
    """λmax of the working columns' Gram matrix."""
    A, scale, d = matrix.A, matrix.scale, len(matrix.scale)
    if d <= _DENSE:
        return float(np.linalg.eigvalsh(matrix.gram[:, :d])[-1])
    from scipy.sparse.linalg import LinearOperator, eigsh  # slow to import, and seldom needed

    # Scaled to order 1, because ARPACK's tolerance has an absolute floor.
    unit = float(matrix.diag.max())

    def times(vector: Floats) -> Floats:
        return (A @ (vector * scale)) @ A * (scale / unit)

    start = np.random.default_rng(0).standard_normal(d)
    operator = LinearOperator((d, d), times, dtype=np.float64)
    return unit * float(eigsh(operator, k=1, which="LA", v0=start, tol=1e-12)[0][0])


def gradient_cost(iterations: int) -> Cost:
    """For a solver that takes about this many gradient steps at a level."""

    def cost(n: int, d: int, levels: Ints, options: Mapping[str, Any]) -> float:
        each = 1e-7 + 1e-9 * d + _product(n, d, levels)
        return float(min(iterations, options["max_iter"]) * np.sum(each))

    return cost


def refit_cost(iterations: int | None, multiple: int) -> Cost:
    """For a solver that fits `multiple`·s columns this often, or else about s/`swaps` times."""

    def cost(n: int, d: int, levels: Ints, options: Mapping[str, Any]) -> float:
        fitted = np.minimum(multiple * levels, min(n, d)).astype(np.float64)
        each = 1e-6 + 1e-8 * d + 2 * _product(n, d, levels) + 3e-9 * fitted**2 + 4e-11 * fitted**3
        count = iterations or 4 + levels / (2 * options["swaps"])
        if iterations and n >= d:  # a tall problem is an easy one
            count = 5
        return float(np.sum(np.minimum(count, options["max_iter"]) * each))

    return cost


def _product(n: int, d: int, levels: Ints) -> Floats:
    """Seconds for a product with AᵀA at each level: s of its rows, or else a pass over A."""
    return 1e-10 * d * (levels + (0.0 if d * d <= GRAM_ENTRIES else 3.0 * n))
