"""A plug-in that shows a solver distorted features, while y stays as it was."""

from typing import Any

import numpy as np

from sparsesweep import solvers
from sparsesweep.common.arrays import Floats


def solve(A: Floats, y: Floats, s: int, method: str, distortion: str) -> Floats:
    """Scale each column by 0.1 to 10 ("scale"), or shift it by a few deviations too ("affine").

    ``literal_omp`` is OMP on the columns as they come, without normalising them.
    """
    rng = np.random.default_rng(0)
    scale = 10 ** (rng.uniform(-1, 1, A.shape[1]) * (distortion != "none"))
    shift = rng.normal(0, 3, A.shape[1]) * (distortion == "affine")
    options: dict[str, Any] = {"normalize": False} if method == "literal_omp" else {}
    fit = getattr(solvers, method.removeprefix("literal_"))((A + shift) * scale, y, s, **options)
    return np.asarray(fit.coef * scale)
