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


def refit_cost(iterations: int | None, multiple: int) -> Cost:
    """For a solver that fits `multiple`·s columns this often, or else about s/`swaps` times."""

    def cost(n: int, d: int, levels: Ints, options: Mapping[str, Any]) -> float:
        fitted = np.minimum(multiple * levels, min(n, d)).astype(np.float64)
        each = 1e-6 + 1e-8 * d + 2e-10 * d * levels + 3e-9 * fitted**2 + 4e-11 * fitted**3
        count = iterations or 4 + levels / (2 * options["swaps"])
        return float(np.sum(np.minimum(count, options["max_iter"]) * each))

    return cost
