"""The `step` option: a number, or the name of a way to choose one."""

from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from sparsesweep.common.arrays import Floats
from sparsesweep.solvers.problem import Matrix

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
