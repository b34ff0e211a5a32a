"""Rough times, from which sweeps size their chunks."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from sparsesweep.solvers.arrays import Ints
from sparsesweep.solvers.solver import Cost


def gradient_cost(iterations: int) -> Cost:
    """For a solver that takes about this many gradient steps at a level."""

    def cost(n: int, d: int, levels: Ints, options: Mapping[str, Any]) -> float:
        each = 1e-7 + 1e-9 * d + 1e-10 * d * levels
        return float(min(iterations, options["max_iter"]) * np.sum(each))

    return cost
