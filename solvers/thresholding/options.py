"""The options that these solvers share, and the rough times from which sweeps size their work."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any, Literal

import numpy as np
import scipy
from pydantic import Field

from sparsesweep.common.arrays import Floats, Ints
from sparsesweep.solvers.api import Cost
from sparsesweep.solvers.problem import GRAM_ENTRIES, Matrix

if TYPE_CHECKING:
    from sparsesweep.solvers.operators import Operator

#: What all of them support.
LINEAR = frozenset({"complex", "operator", "joint", "block"})

Tolerance = Annotated[float, Field(ge=0, lt=1)]
Iterations = Annotated[int, Field(ge=1, le=10**8)]
Step = Annotated[float, Field(gt=0)] | Literal["adaptive", "spectral"]

#: A run has diverged once its loss is this many times ‖y‖².
BLOWN_UP = 1e12
#: Sums of squares within this share of each other differ only by rounding.
ROUNDING = 1e-10
#: Up to this many columns a dense eigenvalue routine is the quicker.
_DENSE = 256


def first_step(step: Step, A: Matrix | Operator) -> float:
    """The squared loss's step at the first iteration. Only an adaptive one changes afterwards."""
    if not isinstance(step, str):
        return float(step)
    longest = float(A.diag.max() if isinstance(A, Matrix) else A.norms.max() ** 2)
    if step == "adaptive" or not longest:
        return 1 / (longest or 1.0)
    return 1 / (
        A.derived(_dense_eigenvalue) if isinstance(A, Matrix) else A.derived(_top_eigenvalue)
    )


def _dense_eigenvalue(matrix: Matrix) -> float:
    if (d := len(matrix.scale)) <= _DENSE:
        return float(np.linalg.eigvalsh(matrix.gram[:, :d])[-1])
    from sparsesweep.solvers.operators import Operator  # slow to import, and seldom needed

    norms = np.sqrt(matrix.squared_norms)
    return _top_eigenvalue(Operator(matrix.A, norms, normalize=matrix.normalize))


def _top_eigenvalue(A: Operator) -> float:
    """λmax of the working columns' Gram matrix."""
    d = A.shape[1]
    if d < 3:  # too few for ARPACK
        return float(np.linalg.eigvalsh(A.adjoint(A.forward(np.eye(d))))[-1])
    # Scaled to order 1, because ARPACK's tolerance has an absolute floor.
    unit, linalg = float(A.norms.max() ** 2), scipy.sparse.linalg
    gram = linalg.LinearOperator(
        (d, d), lambda x: A.adjoint(A.forward(x)) / unit, dtype=complex if A.is_complex else float
    )
    start = np.random.default_rng(0).standard_normal(d)
    return unit * float(linalg.eigsh(gram, k=1, which="LA", v0=start, tol=1e-12)[0][0])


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
